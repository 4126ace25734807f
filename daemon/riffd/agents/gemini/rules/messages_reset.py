"""A `$set` replaces the conversation with a list that has no message.

Older clients did this when they started again on a session's file. A resume then finds no session, and the client
deletes the file, or it silently loses all that came before. To cancel a session's only turn is not an issue.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.rules import _resets
from riffd.transcript.issues import Finding, Risk, Rule
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    return _resets.findings(conversation, "The line empties the conversation", by_rewind=False)


RULE = Rule(
    "gemini-messages-reset",
    30,
    find,
    _resets.SEVERITIES,
    _resets.FIX,
    (Risk.CARRIED_ON,),
    restores_history=True,
    cures=UNPAIRED,
)
