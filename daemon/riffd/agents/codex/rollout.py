"""Follows a rollout as it grows. Of a healthy line it keeps next to nothing, since files reach many gigabytes.

It judges nothing: it counts its doubts, and only for those does a check read the loaded part again.
"""

import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from riffd.agents.codex.decoding import (
    OUTPUT_OF,
    OUTPUTS,
    SET_ASIDE,
    CompactedLine,
    ContextLine,
    EventLine,
    HeaderLine,
    ItemLine,
    Line,
    Payload,
    decode_line,
    flaws_of,
    is_sealed,
    pieces_of,
    unknown_type_of,
)
from riffd.transcript.formats import object_in
from riffd.transcript.linewise import LineReader
from riffd.transcript.values import string_at

SPOKEN = frozenset({"message", "reasoning", "agent_message", "web_search_call", *OUTPUT_OF, *OUTPUTS})
"""The items that riffd counts as messages, unless they are instructions."""
INSTRUCTING = ("developer", "system")
_KNOWN_ITEMS = SPOKEN | {
    *("additional_tools", "configuration_update", "tool_search_call", "tool_search_output", "image_generation_call"),
    *("compaction", "compaction_trigger", "context_compaction", "ghost_snapshot", "other"),
}
_KNOWN_RECORDS = frozenset(
    {"session_meta", "response_item", "event_msg", "compacted", "turn_context", "world_state", "token_usage_record"}
    | {"inter_agent_communication_metadata", SET_ASIDE}
)
_BARE_HEADER = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"id"\s*:\s*"[\w-]{36}"\s*,\s*"timestamp"\s*:')
_TURN_EVENTS = frozenset({"task_started", "user_message", "item_completed"})
_NOTABLE_EVENTS = frozenset({"task_complete", "error", "thread_rolled_back", "thread_name_updated"})


class Span(NamedTuple):
    """A record, or a line without its newline."""

    line: int
    offset: int
    size: int


class BadLine(NamedTuple):
    span: Span
    records: list[Span]
    is_torn: bool
    misshapen: list[Span]
    holds_history: bool

    @property
    def is_crowded(self) -> bool:
        """It holds a record, and something else."""
        return bool(self.records) and self.records != [self.span]


class Rollout(LineReader):
    def __init__(self) -> None:
        super().__init__()
        self.records = 0
        """Of the types that prove a rollout."""
        self.first: Span | None = None
        self.first_ordinal: int | None = None
        self.last: Line | None = None
        self.last_line = 0
        self.headers: list[Span] = []
        self.leading_headers = 0
        """How many of the headers come before the first message."""
        self.is_first_format = False
        """Its header and its items have no envelope, as Codex's first versions wrote them."""
        self.unknown_types: dict[str, int] = {}
        """The first line of each type of record or item that no tested client writes."""
        self.compactions: list[Span] = []
        self.context: Span | None = None
        self.renaming: Span | None = None
        self.errors: list[Span] = []
        """Since the model last spoke."""
        self.bad_lines: list[BadLine] = []
        self.bad_encodings: list[Span] = []
        self.lines_past_limits: list[tuple[int, str]] = []
        self.highest_ordinal = -1
        self.first_step_back: Span | None = None
        self.has_sealed_item = self.shows_a_turn = False
        self.message_ids, self.message_times = array("q"), array("q")
        """Hashes, to tell which of its messages another version has. A repair changes at most one of the two."""
        self._message_spans = array("q")
        self.may_skip_items = False
        """Whether a resume may leave out an item since the last compaction."""
        self.doubts = 0
        self.open_calls: set[str | None] = set()
        self._doubts_before_compaction = 0
        self._ids: set[int] = set()
        self._is_ascii = False

    @property
    def is_plain(self) -> bool:
        """Whether nothing since the last compaction is out of the ordinary."""
        return self.doubts == self._doubts_before_compaction and not self.open_calls

    @property
    def message_spans(self) -> Iterator[Span]:
        fields = iter(self._message_spans)
        return map(Span, fields, fields, fields)

    def feed(self, data: bytes) -> None:
        self._is_ascii = data.isascii()
        super().feed(data)

    def skip_line(self, offset: int, size: int) -> None:
        self.lines_past_limits.append((self.lines, "too long"))

    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        # The decoder does not look at the text that it skips. A line in bytes may have come in several pieces.
        if not self._is_ascii or type(raw) is bytes:
            try:
                str(raw, "utf-8")
            except UnicodeDecodeError:
                self.bad_encodings.append(Span(self.lines, offset, len(raw)))
        try:
            record = decode_line(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._take_odd_line(bytes(raw), offset)
        else:
            self._take(record, offset, len(raw))

    def _take(self, record: Line, offset: int, size: int) -> None:
        if self.last is None:
            self.first, self.first_ordinal = Span(self.lines, offset, size), record.ordinal
        self.last, self.last_line = record, self.lines
        self.records += 1
        if (ordinal := record.ordinal) == self.highest_ordinal + 1:
            self.highest_ordinal = ordinal
        elif ordinal is not None:
            self._take_odd_ordinal(ordinal, Span(self.lines, offset, size))
        if type(record) is EventLine:
            if not self.shows_a_turn:
                self.shows_a_turn = record.payload.type in _TURN_EVENTS
            if record.payload.type in _NOTABLE_EVENTS:
                self._take_event(record, offset, size)
        elif type(record) is ItemLine:
            item = record.payload
            key = self._take_item(item)
            if item.type in SPOKEN and item.role not in INSTRUCTING:
                self.message_ids.append(key or hash((record.timestamp, size)))
                self.message_times.append(hash(record.timestamp))
                self._message_spans.extend((self.lines, offset, size))
                if self.errors and is_from_model(item.type, item.role):
                    self.errors.clear()
        elif type(record) is ContextLine:
            self.context = Span(self.lines, offset, size)
        elif type(record) is CompactedLine:
            self._take_compaction(record, Span(self.lines, offset, size))
        elif type(record) is HeaderLine:
            self.headers.append(Span(self.lines, offset, size))
            self.leading_headers += not self.message_ids
            self.doubts += len(self.headers) > 1

    def _take_item(self, item: Payload) -> int:
        kind, key = item.type, hash(item.id or "")
        if kind not in _KNOWN_ITEMS:
            self.unknown_types.setdefault(kind, self.lines)
        if flaws_of(item) or key in self._ids:
            self.may_skip_items = True
            self.doubts += 1
        if key:
            self._ids.add(key)
        if kind in OUTPUT_OF:
            self.open_calls.add(item.call_id)
        elif kind in OUTPUTS:
            self.may_skip_items |= item.call_id not in self.open_calls
            self.doubts += item.call_id not in self.open_calls
            self.open_calls.discard(item.call_id)
        elif not self.has_sealed_item:
            self.has_sealed_item = is_sealed(item)
        return key

    def _take_event(self, record: EventLine, offset: int, size: int) -> None:
        kind = record.payload.type
        if kind == "thread_name_updated":
            self.renaming = Span(self.lines, offset, size)
        elif kind == "thread_rolled_back":
            self.may_skip_items = True
            self.errors.clear()
            self.doubts += 1
        elif kind == "error" or len(record.payload.error) > len("null"):
            self.errors.append(Span(self.lines, offset, size))
            self.doubts += 1
        elif self.open_calls:
            self.doubts += 1
            self.open_calls.clear()

    def _take_compaction(self, record: CompactedLine, span: Span) -> None:
        self.compactions.append(span)
        self._doubts_before_compaction, self.may_skip_items = self.doubts, False
        self._ids.clear()
        self.open_calls.clear()
        self.errors.clear()
        self.doubts += record.payload.replacement_history == []
        for item in record.payload.replacement_history or ():
            self._take_item(item)

    def _take_odd_ordinal(self, ordinal: int, span: Span) -> None:
        self.doubts += self.highest_ordinal >= 0
        if ordinal < self.highest_ordinal:
            self.first_step_back = self.first_step_back or span
        self.highest_ordinal = max(self.highest_ordinal, ordinal)

    def _take_bare_item(self, raw: bytes) -> None:
        item = object_in(raw)
        if string_at(item, "type") in SPOKEN and item.get("role") not in INSTRUCTING:
            self.message_ids.append(key := hash(raw.strip()))
            self.message_times.append(key)

    def _take_odd_line(self, raw: bytes, offset: int) -> None:
        if not raw.strip():
            return
        if self.lines == 1 and _BARE_HEADER.match(raw):
            self.is_first_format = "payload" not in object_in(raw)
        if self.is_first_format:
            self._take_bare_item(raw)
            return
        try:
            pieces, is_torn = pieces_of(raw)
        except RecursionError:
            self.lines_past_limits.append((self.lines, "nested too deeply"))
            return
        spans = [Span(self.lines, offset + piece.start, piece.size) for piece in pieces]
        for piece, span in zip(pieces, spans, strict=True):
            last = self.last, self.last_line
            self._take(piece.record, span.offset, span.size)
            if (kind := unknown_type_of(piece.record)) is not None:
                if kind not in _KNOWN_RECORDS:
                    self.unknown_types.setdefault(kind, self.lines)
                # The client skips it, also when it looks for the last ordinal.
                self.records -= 1
                self.last, self.last_line = last if last[0] else (self.last, self.last_line)
        misshapen = [span for piece, span in zip(pieces, spans, strict=True) if piece.is_misshapen]
        if spans != [whole := Span(self.lines, offset, len(raw))] or misshapen:
            holds_history = any(isinstance(piece.record, ItemLine | CompactedLine) for piece in pieces)
            self.bad_lines.append(BadLine(whole, spans, is_torn, misshapen, holds_history))
            self.may_skip_items = True
            self.doubts += 1


def is_from_model(kind: str, role: str | None) -> bool:
    return role == "assistant" or kind == "reasoning" or kind.endswith("_call")
