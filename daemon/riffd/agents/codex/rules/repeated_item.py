"""An item, or a whole turn, is written twice.

The API refuses two items with one id. The fix blanks the copies, and the copied events around them.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import blank
from riffd.agents.codex.rules._copies import reused_ids
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if not (copies := {item.span: (item, first) for item, first, is_copy in reused_ids(conversation) if is_copy}):
        return
    seen, repeated = set[int](), set(copies)
    for entry in conversation.entries:
        if (key := hash(conversation.raw(entry.span).strip())) in seen:
            repeated.add(entry.span)
        seen.add(key)
    for _, run in groupby((entry.span for entry in conversation.entries), repeated.__contains__):
        spans = list(run)
        if items := [copies[span] for span in spans if span in copies]:
            item, first = items[0]
            message = f"The item on line {first.span.line} is written again."
            fix = Fix(f"blank {counted(len(spans), 'line')}", tuple(map(blank, spans)))
            severity = Severity.BLOCKS_RESUME if conversation.is_for_openai else Severity.MINOR
            yield Finding(item.subject, item.span.line, message, fix, severity)


_ERROR = re.compile(r"duplicate[ _](item|id)", re.IGNORECASE)
RULE = Rule("codex-repeated-item", 70, find, (Severity.BLOCKS_RESUME, Severity.MINOR), "Blank the copies", cures=_ERROR)
