"""Two clients continued the session, each on a branch of its own, and a resume loads only one.

The evidence is a record of one branch in the middle of the other's turn, or a branch that begins with a rename, which
going back with `/tree` and naming the session also leaves. Two clients that simply took turns cannot be told from
`/tree` at all, and are not reported. The fix links one branch to the end of the other. `riffd fix --copy --branch`
writes either as a session of its own instead.
"""

from collections.abc import Iterator

from riffd.agents.pi.branches import first_after_fork, is_concurrent, side_branches
from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for branch in side_branches(conversation):
        first = first_after_fork(conversation, branch)
        if first and conversation.place[first.id] > conversation.start and is_concurrent(conversation, branch):
            relink = SetField(first, ("parentId",), branch.nodes[-1].id)
            fix = Fix("link the conversation to the end of that branch", (relink,), Risk.MAY_BE_REWIND)
            left_out = counted(len(branch.messages), "message")
            message = f"A resume leaves out {left_out} on another branch, which looks like a second client's."
            yield Finding(
                branch.nodes[0].id, branch.nodes[0].line, message, fix if conversation.can_relink(first) else None
            )


RULE = Rule(
    "pi-concurrent-clients",
    110,
    find,
    (Severity.LOSES_HISTORY,),
    "Link one branch to the end of the other",
    (Risk.MAY_BE_REWIND,),
    restores_history=True,
)
