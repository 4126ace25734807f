"""Reads the items that a resume of a Codex rollout sends, including those that a fork inherits.

An encrypted summary cannot be read, so the history that it replaced is used in its place.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from heapq import merge

from riffd.agents.codex.conversion.items import items_of
from riffd.agents.codex.decoding import RIFFD_KEY
from riffd.agents.codex.forks import end_by_ordinal, has_plausible_offset
from riffd.agents.codex.header import header_of
from riffd.agents.codex.refusals import final_refusal
from riffd.agents.codex.rollout import RecordSpan, Rollout
from riffd.base.source import Source, lines
from riffd.transcript.conversation import (
    Bases,
    Checked,
    Decoded,
    Item,
    Kind,
    Omission,
    Said,
    StoredMessage,
    decode_json,
    objects_in,
)
from riffd.transcript.splices import Patched, Splice
from riffd.transcript.values import Json, string_at, value_at

_ENCRYPTED = ("compaction", "context_compaction")
_HEAD_BYTES = 160
_OUTPUT_TYPE = b'_call_output"'


def read(transcript: Checked, bases: Bases) -> Iterator[StoredMessage]:
    turns_to_skip = 0
    for each in _history(transcript, bases):
        if isinstance(each, int):
            turns_to_skip += each
        elif not turns_to_skip or each.decode().items == [Omission.ENCRYPTED_SUMMARY]:
            yield each
        elif any(isinstance(item, Said) and item.kind is Kind.PROMPT for item in each.decode().items):
            turns_to_skip -= 1


def final_errors(transcript: Checked) -> list[str]:
    rollout, source = transcript.checker.rollout, transcript.source
    if (refusal := final_refusal(source, rollout)) is not None and refusal.is_cured:
        return []
    events = (value_at(_record(source, span), "payload") for span in reversed(rollout.errors))
    return [string_at(event, "error", "message") or string_at(event, "message") or "" for event in events]


def _history(transcript: Checked, bases: Bases) -> Iterator[StoredMessage | int]:
    """Yield the items newest first, and for each rollback the number of turns that it took back."""
    base, seen = None, set[str]()
    is_restated = False
    """Whether the items back to the previous compaction were given again by a later one that riffd wrote."""
    while True:
        rollout: Rollout = transcript.checker.rollout
        source = transcript.source
        if rollout.is_first_format or not rollout.records:
            yield from _first_format(source)
            return
        compactions, rollbacks = set(rollout.compactions), set(rollout.rollbacks)
        for span in reversed(list(merge(rollout.message_spans, rollout.compactions, rollout.rollbacks))):
            if span in compactions:
                record = _record(source, span)
                history = objects_in(value_at(record, "payload", "replacement_history"))
                encrypted = [index for index, item in enumerate(history) if item.get("type") in _ENCRYPTED]
                if not is_restated:
                    yield from _replacement(record, encrypted[-1] + 1 if encrypted else 0, base)
                if not encrypted:
                    if value_at(record, "payload", "replacement_history") is None:
                        yield from _prompts_before(source, rollout, span, base)
                    return
                if not (is_restated := RIFFD_KEY in record):
                    yield _constant([Omission.ENCRYPTED_SUMMARY])
            elif is_restated:
                continue
            elif span in rollbacks:
                turns = value_at(_record(source, span), "payload", "num_turns")
                yield max(turns, 0) if isinstance(turns, int) else 0
            else:
                is_output = _OUTPUT_TYPE in source.read(span.offset, _HEAD_BYTES)
                yield StoredMessage(partial(_item_line, source, span), is_output, False, base)
        if (header := header_of(source)) is None or (inherited := header.history_base) is None:
            return
        if (base := inherited.thread_id) in seen or (parent := bases.open(base)) is None:
            yield _constant([Omission.MISSING_BASE])
            return
        seen.add(base)
        end = (
            inherited.end_byte_offset if has_plausible_offset(parent, inherited) else end_by_ordinal(parent, inherited)
        )
        transcript = bases.repaired(parent if end is None else Patched(parent, [Splice(end, parent.size - end, b"")]))


def _record(source: Source, span: RecordSpan) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(record := decode_json(source.read(span.offset, span.size)), dict):
            return record
    return {}


def _constant(items: list[Item]) -> StoredMessage:
    return StoredMessage(partial(Decoded, items), may_be_summary=True)


def _decoded(item: Json, timestamp: str | None, summary: str = "") -> Decoded:
    return Decoded(items_of(item, summary), timestamp, string_at(item, "call_id") or string_at(item, "id") or timestamp)


def _item_line(source: Source, span: RecordSpan) -> Decoded:
    record = _record(source, span)
    return _decoded(record.get("payload") or record, string_at(record, "timestamp"))


def _replacement(record: Json, start: int, base: str | None) -> Iterator[StoredMessage]:
    """Yield a compaction's history from index `start` on. Early clients stored only the summary."""
    summary, time = string_at(record, "payload", "message") or "", string_at(record, "timestamp")
    if (history := value_at(record, "payload", "replacement_history")) is None:
        yield _constant([Said(Kind.SUMMARY, summary)])
    for item in reversed(objects_in(history)[start:]):
        yield StoredMessage(partial(_decoded, item, time, summary), False, bool(summary), base)


def _prompts_before(source: Source, rollout: Rollout, end: RecordSpan, base: str | None) -> Iterator[StoredMessage]:
    """For a compaction that stored no history, the client keeps the prompts from before it."""

    def prompts_in(span: RecordSpan) -> Decoded:
        decoded = _item_line(source, span)
        return decoded._replace(items=[i for i in decoded.items if isinstance(i, Said) and i.kind is Kind.PROMPT])

    for span in reversed([span for span in rollout.message_spans if span < end]):
        yield StoredMessage(partial(prompts_in, span), base=base)


def _first_format(source: Source) -> Iterator[StoredMessage]:
    """Each line is a bare item, or, in the very first clients, the file is one document with a list of items."""
    if source.read(0, _HEAD_BYTES).partition(b"\n")[0].strip() == b"{":
        for item in reversed(objects_in(_record(source, RecordSpan(1, 0, source.size)).get("items"))):
            yield StoredMessage(partial(_decoded, item, None))
        return
    spans = [RecordSpan(number, offset, len(line)) for number, (offset, line) in enumerate(lines(source), 1)]
    for span in reversed(spans):
        yield StoredMessage(partial(_item_line, source, span))
