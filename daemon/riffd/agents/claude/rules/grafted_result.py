"""A result for an old call was written last, so a resume starts from there and leaves out every turn since the call.

A question that is answered late does that. Nobody rewound, since the branch has no prompt of its own. The fix links
it to the end of the real conversation, so a resume loads both. If the model has gone on from the late result, it
is a case of `concurrent-clients`.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import Relink
from riffd.agents.claude.forks import ForkCause
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for fork in (fork for fork in conversation.forks if fork.cause is ForkCause.LATE_RESULT):
        node, end = fork.node, fork.skipped[-1]
        message = f"A resume starts from this late result, and so leaves out {counted(fork.messages, 'message')}."
        yield Finding(node.uuid, node.line, message, Fix(f"link it to line {end.line}", (Relink(node, end.uuid),)))


RULE = Rule("grafted-result", 34, find, (Severity.LOSES_HISTORY,), "Link it to the end of the real conversation")
