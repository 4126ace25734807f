"""The last compaction's summary is empty, is an API error, or only says that it is unavailable.

The client keeps the recent prompts and that summary, so the model knows nothing of its own earlier work. The fix
changes the record's type to one that the client skips, which brings that history back. It is unsafe, since the session
was compacted for a reason and may no longer fit.
"""

from collections.abc import Iterator
from itertools import takewhile

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import set_aside
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    rollout = conversation.rollout
    if failed := list(takewhile(rollout.failed_summaries.__contains__, reversed(rollout.compactions))):
        fix = Fix("undo the compaction", tuple(map(set_aside, failed)), Risk.CARRIED_ON)
        yield Finding("", failed[0].line, "The compaction's summary is empty or is an error.", fix)


RULE = Rule("codex-failed-summary", 62, find, (Severity.LOSES_HISTORY,), "Undo the compaction", (Risk.CARRIED_ON,))
