"""Two clients wrote to the session at the same time, each on a branch of its own.

A resume loads one branch and silently leaves out the other. The branches of a rewind never overlap in time, so they are
not issues. riffd never merges: `riffd explain` shows the branches, and `riffd fix --copy --branch` writes one as a new
session.
"""

from collections.abc import Iterator

from riffd.agents.claude.branches import other_branches
from riffd.agents.claude.conversation import Conversation
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for branch in other_branches(conversation):
        if branch.concurrent:
            first = branch.messages[0]
            message = (
                f"A second client wrote a branch of {counted(len(branch.messages), 'message')} that a resume leaves "
                "out. `riffd explain` gives the `riffd fix --copy` command for each branch."
            )
            yield Finding(first.uuid, first.line, message)


RULE = Rule("concurrent-clients", 260, find, (Severity.LOSES_HISTORY,))
