"""A hook's progress records branch from the middle of a turn, and the next prompt follows them.

The running client has the whole turn, but a resume silently leaves out the rest of it. Nobody rewound, since the
part that is left out starts with no prompt. The fix links the progress records to the end of their turn.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import Relink
from riffd.agents.claude.forks import ForkCause
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    for fork in (fork for fork in conversation.forks if fork.cause is ForkCause.PROGRESS):
        node, end = fork.node, fork.skipped[-1]
        message = (
            f"Progress records fork the chain, which leaves out {counted(fork.messages, 'message')} of their turn."
        )
        fix = Fix(
            f"link it to line {end.line}", (Relink(node, end.uuid),), Risk.CARRIED_ON if fork.carried_on else None
        )
        yield Finding(node.uuid, node.line, message, fix)


RULE = Rule(
    "forked-by-progress",
    32,
    find,
    (Severity.LOSES_HISTORY,),
    "Link them to the end of their turn",
    (Risk.CARRIED_ON,),
    cures=UNPAIRED,
)
