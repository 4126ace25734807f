"""The rules' view of a rollout: its header, and the part that a resume loads."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from riffd.agents.codex.decoding import (
    BAD_CIPHERTEXT,
    CompactedLine,
    EventLine,
    ItemLine,
    ItemPayload,
    RolloutLine,
    decode_line,
    flaws_of,
    is_sealed,
    pieces_of,
)
from riffd.agents.codex.reading import is_prompt
from riffd.agents.codex.refusals import final_refusal
from riffd.agents.codex.rollout import RecordSpan, Rollout
from riffd.base.source import Source, lines
from riffd.transcript.issues import Risk
from riffd.transcript.refusals import Refusal
from riffd.transcript.rules import Extent
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory
from riffd.transcript.values import Json, JsonPath, parse, string_at, value_at

HISTORY = ("payload", "replacement_history")
_OPENAI_MODEL = re.compile(r"gpt-(?!oss)|o\d|codex-")
_BYTES_THAT_FIT = 1 << 20
"""The rollout size that is assumed to fit in the context. The model gets under half of it, about 100,000 tokens."""


class RecordInfo(Struct, frozen=True, gc=False):
    """The location and envelope of one record. `event` is the event's type if the record is an event."""

    span: RecordSpan
    ordinal: int | None
    timestamp: str
    event: str | None


class Item(Struct, frozen=True, gc=False):
    """One item of the history that is sent to the model."""

    span: RecordSpan
    path: JsonPath
    """The path to the item within its record."""
    kind: str
    id: str | None
    call_id: str | None
    role: str | None
    flaws: int
    is_sealed: bool

    @property
    def is_from_compaction(self) -> bool:
        return len(self.path) > 1

    @property
    def place(self) -> tuple[int, ...]:
        return self.span.offset, *map(int, self.path[2:])

    @property
    def subject(self) -> str:
        return self.id or self.call_id or self.kind


class Conversation:
    def __init__(
        self, rollout: Rollout, source: Source, past: ArchivedHistory = NO_HISTORY, location: Any = None
    ) -> None:
        self.rollout, self.source, self.location = rollout, source, location
        self.extent = Extent(len(rollout.message_ids), past, rollout.lines_past_limits)
        self.compaction = rollout.compactions[-1] if rollout.compactions else None
        self.start = self.compaction or RecordSpan(1, 0, 0)
        self.header_span = rollout.headers[0] if rollout.headers else None

    def raw(self, span: RecordSpan) -> bytes:
        return self.source.read(span.offset, span.size)

    def read(self, span: RecordSpan | None) -> Json:
        record: Json = parse(self.raw(span)) if span else {}
        return record

    def content(self, item: Item) -> Json:
        whole = self._compacted if item.is_from_compaction else self.read(item.span)
        content: Json = value_at(whole, *item.path)
        return content

    @cached_property
    def _compacted(self) -> Json:
        return self.read(self.compaction)

    @cached_property
    def header(self) -> Json:
        return payload if isinstance(payload := self.read(self.header_span).get("payload"), dict) else {}

    @property
    def is_paginated(self) -> bool:
        """Whether the history mode is paginated. Forks and Codex's databases hold offsets only into such files."""
        return self.header.get("history_mode") == "paginated" if self.header else self.rollout.highest_ordinal >= 0

    @property
    def inherits(self) -> bool:
        """Whether a resume loads part of another file first."""
        return self.compaction is None and bool(self.header.get("history_base"))

    @cached_property
    def refusal(self) -> Refusal | None:
        return final_refusal(self.source, self.rollout)

    @cached_property
    def is_for_openai(self) -> bool:
        """Whether the session uses OpenAI's API. Other providers write and accept much that this API refuses."""
        if self.refusal is not None:
            return True
        model = string_at(self.read(self.rollout.context), "payload", "model")
        is_all_foreign = not self.rollout.has_sealed_item and any(item.flaws & BAD_CIPHERTEXT for item in self.items)
        return (model is None or _OPENAI_MODEL.match(model) is not None) and not is_all_foreign

    @property
    def suspect_items(self) -> list[Item]:
        """`items`, or an empty list if the first pass found no anomaly. Computing `items` reads the file again."""
        return [] if self.rollout.is_clean else self.items

    @property
    def api_suspect_items(self) -> list[Item]:
        """The suspect items, or an empty list if the constraints of OpenAI's API do not apply to this session."""
        return self.items if self.suspect_items and self.is_for_openai else []

    def flagged(self, flaws: int) -> list[Item]:
        return [item for item in self.api_suspect_items if item.flaws & flaws]

    @cached_property
    def items(self) -> list[Item]:
        """The items that a resume sends, in order."""
        items = self.written[1]
        for start, end in self.rolled_back:
            items = [item for item in items if not start <= item.place < (end,)]
        return items

    @property
    def entries(self) -> list[RecordInfo]:
        return self.written[0]

    @cached_property
    def written(self) -> tuple[list[RecordInfo], list[Item]]:
        """The records and the items from the last compaction on, including turns that were rolled back."""
        entries: list[RecordInfo] = []
        items: list[Item] = []
        for span, record in self.records(self.start):
            if type(record) is ItemLine:
                items.append(_item(span, ("payload",), record.payload))
            elif type(record) is CompactedLine:
                history = record.payload.replacement_history or ()
                items += (_item(span, (*HISTORY, index), item) for index, item in enumerate(history))
            event = record.payload.type if type(record) is EventLine else None
            entries.append(RecordInfo(span, record.ordinal, record.timestamp, event))
        return entries, items

    @cached_property
    def rolled_back(self) -> list[tuple[tuple[int, ...], int]]:
        """For each rollback, the position of the first prompt that it removes, and the rollback's own offset."""
        rollbacks = [entry.span for entry in self.entries if entry.event == "thread_rolled_back"]
        user_items = (item for item in self.written[1] if rollbacks and item.role == "user")
        prompts, taken = [item.place for item in user_items if is_prompt(self.content(item))], []
        for span in rollbacks:
            turns, end = value_at(self.read(span), "payload", "num_turns"), bisect_left(prompts, (span.offset,))
            if isinstance(turns, int) and (first := max(end - turns, 0)) < end:
                taken.append((prompts[first], span.offset))
                del prompts[first:end]
        return taken

    def records(self, start: RecordSpan) -> Iterator[tuple[RecordSpan, RolloutLine]]:
        """Yield every record that the rollout was fed from `start` on, including records that share a line."""
        for number, (offset, line) in enumerate(lines(self.source, start.offset), start.line):
            if number > self.rollout.lines:
                return
            raw = line.removesuffix(b"\n")
            try:
                yield RecordSpan(number, offset, len(raw)), decode_line(raw)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                if not any(number == past for past, _ in self.rollout.lines_past_limits):
                    yield from ((RecordSpan(number, offset + p.start, p.size), p.record) for p in pieces_of(raw)[0])

    def risk_of_loading(self, start: RecordSpan | None) -> Risk | None:
        """Return a risk if the history may not fit when a resume loads from the compaction `start`.

        None means the whole file.
        """
        inherited = 0 if start else value_at(self.header, "history_base", "end_byte_offset")
        size = self.rollout.size - (start.offset if start else 0) + (inherited if isinstance(inherited, int) else 0)
        return Risk.CARRIED_ON if size > _BYTES_THAT_FIT else None


def _item(span: RecordSpan, path: JsonPath, item: ItemPayload) -> Item:
    return Item(span, path, item.type, item.id, item.call_id, item.role, flaws_of(item), is_sealed(item))
