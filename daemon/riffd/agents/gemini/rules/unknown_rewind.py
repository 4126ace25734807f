"""A `$rewindTo` refers to a message that is not in the conversation.

A resume then silently drops everything before that line. The fix brings it back. If the message is in a line that
cannot be read, what the rewind was meant to take stays out.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.rules import _resets
from riffd.transcript.issues import Finding, Risk, Rule
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    return _resets.findings(conversation, "The rewind names no message of the conversation", by_rewind=True)


RULE = Rule(
    "gemini-unknown-rewind",
    31,
    find,
    _resets.SEVERITIES,
    _resets.FIX,
    (Risk.CARRIED_ON,),
    restores_history=True,
    cures=UNPAIRED,
)
