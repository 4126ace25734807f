"""Finds an API refusal that the client logged."""

import re
from collections import Counter

from riffd.agents.codex.decoding import RIFFD_KEY
from riffd.agents.codex.rollout import Rollout
from riffd.base.source import Source, lines
from riffd.transcript.refusals import TOO_LONG, Refusal
from riffd.transcript.values import parse, string_at

CURED = {"cured": True}
_CURED = f'"{RIFFD_KEY}":{{"cured":true}}'.encode()
_REFUSED = re.compile(r"invalid_request_error|\bstatus:? (400|413|422)\b|\bBad Request|\binput\[\d+\]")
_NOT_THE_TRANSCRIPT = re.compile(
    r"\bstatus:? (40[1-4]|429)\b|api[ _]key|usage limit|quota|billing|model_not_found"
    r"|model is not supported|unsupported[ _](parameter|value)|invalid schema|usage policy",
    re.IGNORECASE,
)
_FULL_CONTEXT = re.compile(rf"context[ _](window|length)|{TOO_LONG.pattern}", re.IGNORECASE)


def final_refusal(source: Source, rollout: Rollout) -> Refusal | None:
    """Return the last refusal after the model's last response. A later error, such as an outage, does not hide it."""
    last, overflows = None, Counter[str]()
    for span in rollout.errors:
        event = parse(source.read(span.offset, span.size))["payload"]
        text = string_at(event, "error", "message") or string_at(event, "message") or ""
        if _NOT_THE_TRANSCRIPT.search(text):
            continue
        if _FULL_CONTEXT.search(text):
            # The client compacts after a full context, so it is stuck only if that did not help. One failure may be
            # logged as two types of event.
            overflows[event["type"]] += 1
            if overflows[event["type"]] > 1 or "compact" in text:
                last = span, text
        elif _REFUSED.search(text):
            last = span, text
    if last is None:
        return None
    span, text = last
    marks = [offset for offset, line in lines(source, rollout.errors[0].offset) if _CURED in line]
    return Refusal(span.line, text, any(mark > span.offset for mark in marks), any(m < span.offset for m in marks))
