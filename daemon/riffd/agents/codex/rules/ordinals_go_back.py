"""The ordinals of a paginated file go backwards, so the client hides a turn.

The model gets everything, but the client hides the turn. The fix numbers the records from that point again. A gap, one
repeated ordinal and an exact copy of an earlier line hide nothing.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import EventLine
from riffd.agents.codex.edits import SetValue
from riffd.agents.codex.rollout import RecordSpan
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.rollout.first_ordinal_regression is None or not conversation.is_paginated:
        return
    seen, highest, hidden, edits = set[int](), -1, None, []
    for span, record in conversation.records(RecordSpan(1, 0, 0)):
        if record.ordinal is None or (key := hash(conversation.raw(span).strip())) in seen:
            continue
        seen.add(key)
        if record.ordinal < highest and type(record) is EventLine and record.payload.type == "item_completed":
            hidden = hidden or span
        if record.ordinal <= highest and span >= conversation.rollout.first_ordinal_regression:
            edits.append(SetValue(span, ("ordinal",), highest := highest + 1))
        highest = max(highest, record.ordinal)
    if hidden is not None:
        message = "The ordinals go backwards, so the client hides what follows."
        yield Finding("", edits[0].span.line, message, Fix("renumber the later records", tuple(edits)))


RULE = Rule("codex-ordinals-go-back", 90, find, (Severity.MINOR,), "Renumber the later records")
