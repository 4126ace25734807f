"""The incremental state of a rollout. It keeps almost nothing per healthy line, since files reach many gigabytes.

This module reports no issues. It only counts anomalies, in `doubts`, and a check reads the loaded part again only if
there are any.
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
    ItemPayload,
    RolloutLine,
    decode_line,
    flaws_of,
    has_failed_summary,
    is_sealed,
    pieces_of,
    unknown_type_of,
)
from riffd.transcript.formats import object_in
from riffd.transcript.line_reader import LineReader
from riffd.transcript.values import string_at

MESSAGE_TYPES = frozenset({"message", "reasoning", "agent_message", "web_search_call", *OUTPUT_OF, *OUTPUTS})
"""The items that riffd counts as messages, unless they are instructions."""
INSTRUCTION_ROLES = ("developer", "system")
_KNOWN_ITEMS = MESSAGE_TYPES | {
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


class RecordSpan(NamedTuple):
    """The location of a record, or of a line without its newline."""

    line: int
    offset: int
    size: int


class BadLine(NamedTuple):
    span: RecordSpan
    records: list[RecordSpan]
    is_torn: bool
    misshapen: list[RecordSpan]
    holds_history: bool

    @property
    def has_extra_content(self) -> bool:
        """Whether the line holds a whole record together with something else."""
        return bool(self.records) and self.records != [self.span]


class Rollout(LineReader):
    def __init__(self) -> None:
        super().__init__()
        self.records = 0
        """The number of records whose type identifies the file as a rollout."""
        self.first: RecordSpan | None = None
        self.first_ordinal: int | None = None
        self.last: RolloutLine | None = None
        self.last_line = 0
        self.headers: list[RecordSpan] = []
        self.leading_headers = 0
        """How many of the headers come before the first message."""
        self.is_first_format = False
        """Whether the header and the items have no envelope, as in Codex's first versions."""
        self.unknown_types: dict[str, int] = {}
        """The first line of each type of record or item that no tested client writes."""
        self.compactions: list[RecordSpan] = []
        self.failed_summaries: set[RecordSpan] = set()
        self.rollbacks: list[RecordSpan] = []
        self.context: RecordSpan | None = None
        self.last_rename: RecordSpan | None = None
        self.errors: list[RecordSpan] = []
        """The errors logged since the model's last output."""
        self.bad_lines: list[BadLine] = []
        self.bad_encodings: list[RecordSpan] = []
        self.lines_past_limits: list[tuple[int, str]] = []
        self.highest_ordinal = -1
        self.first_ordinal_regression: RecordSpan | None = None
        self.has_sealed_item = self.has_turn_events = False
        self.message_ids, self.message_times = array("q"), array("q")
        """Hashes that identify each message in another version of the file. A repair changes at most one of the two."""
        self._message_spans = array("q")
        self.may_skip_items = False
        """Whether a resume may leave out an item since the last compaction."""
        self.anomalies = 0
        self.open_calls: set[str | None] = set()
        self._anomalies_before_compaction = 0
        self._ids: set[int] = set()
        self._is_ascii = False

    @property
    def is_clean(self) -> bool:
        """Whether there is no anomaly and no unanswered call since the last compaction."""
        return self.anomalies == self._anomalies_before_compaction and not self.open_calls

    @property
    def message_spans(self) -> Iterator[RecordSpan]:
        fields = iter(self._message_spans)
        return map(RecordSpan, fields, fields, fields)

    @property
    def last_message(self) -> RecordSpan | None:
        return RecordSpan(*self._message_spans[-3:]) if self._message_spans else None

    def feed(self, data: bytes) -> None:
        self._is_ascii = data.isascii()
        super().feed(data)

    def skip_line(self, offset: int, size: int) -> None:
        self.lines_past_limits.append((self.lines, "too long"))

    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        # The decoder does not validate the text that it skips. A line of type `bytes` may span several chunks, so
        # `_is_ascii` does not cover it.
        if not self._is_ascii or type(raw) is bytes:
            try:
                str(raw, "utf-8")
            except UnicodeDecodeError:
                self.bad_encodings.append(RecordSpan(self.lines, offset, len(raw)))
        try:
            record = decode_line(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._take_irregular_line(bytes(raw), offset)
        else:
            self._take(record, offset, len(raw))

    def _take(self, record: RolloutLine, offset: int, size: int) -> None:
        if self.last is None:
            self.first, self.first_ordinal = RecordSpan(self.lines, offset, size), record.ordinal
        self.last, self.last_line = record, self.lines
        self.records += 1
        if (ordinal := record.ordinal) == self.highest_ordinal + 1:
            self.highest_ordinal = ordinal
        elif ordinal is not None:
            self._take_irregular_ordinal(ordinal, RecordSpan(self.lines, offset, size))
        if type(record) is EventLine:
            if not self.has_turn_events:
                self.has_turn_events = record.payload.type in _TURN_EVENTS
            if record.payload.type in _NOTABLE_EVENTS:
                self._take_event(record, offset, size)
        elif type(record) is ItemLine:
            item = record.payload
            key = self._take_item(item)
            if item.type in MESSAGE_TYPES and item.role not in INSTRUCTION_ROLES:
                self.message_ids.append(key or hash((record.timestamp, size)))
                self.message_times.append(hash(record.timestamp))
                self._message_spans.extend((self.lines, offset, size))
                if self.errors and is_from_model(item.type, item.role):
                    self.errors.clear()
        elif type(record) is ContextLine:
            self.context = RecordSpan(self.lines, offset, size)
        elif type(record) is CompactedLine:
            self._take_compaction(record, RecordSpan(self.lines, offset, size))
        elif type(record) is HeaderLine:
            self.headers.append(RecordSpan(self.lines, offset, size))
            self.leading_headers += not self.message_ids
            self.anomalies += len(self.headers) > 1

    def _take_item(self, item: ItemPayload) -> int:
        kind, key = item.type, hash(item.id or "")
        if kind not in _KNOWN_ITEMS:
            self.unknown_types.setdefault(kind, self.lines)
        if flaws_of(item) or key in self._ids:
            self.may_skip_items = True
            self.anomalies += 1
        if key:
            self._ids.add(key)
        if kind in OUTPUT_OF:
            self.open_calls.add(item.call_id)
        elif kind in OUTPUTS:
            self.may_skip_items |= item.call_id not in self.open_calls
            self.anomalies += item.call_id not in self.open_calls
            self.open_calls.discard(item.call_id)
        elif not self.has_sealed_item:
            self.has_sealed_item = is_sealed(item)
        return key

    def _take_event(self, record: EventLine, offset: int, size: int) -> None:
        kind = record.payload.type
        if kind == "thread_name_updated":
            self.last_rename = RecordSpan(self.lines, offset, size)
        elif kind == "thread_rolled_back":
            self.rollbacks.append(RecordSpan(self.lines, offset, size))
            self.may_skip_items = True
            self.errors.clear()
            self.anomalies += 1
        elif kind == "error" or len(record.payload.error) > len("null"):
            self.errors.append(RecordSpan(self.lines, offset, size))
            self.anomalies += 1
        elif self.open_calls:
            self.anomalies += 1
            self.open_calls.clear()

    def _take_compaction(self, record: CompactedLine, span: RecordSpan) -> None:
        self.compactions.append(span)
        self._anomalies_before_compaction, self.may_skip_items = self.anomalies, False
        self._ids.clear()
        self.open_calls.clear()
        self.errors.clear()
        self.anomalies += record.payload.replacement_history == []
        if has_failed_summary(record):
            self.failed_summaries.add(span)
            self.anomalies += 1
        for item in record.payload.replacement_history or ():
            self._take_item(item)

    def _take_irregular_ordinal(self, ordinal: int, span: RecordSpan) -> None:
        self.anomalies += self.highest_ordinal >= 0
        if ordinal < self.highest_ordinal:
            self.first_ordinal_regression = self.first_ordinal_regression or span
        self.highest_ordinal = max(self.highest_ordinal, ordinal)

    def _take_bare_item(self, raw: bytes) -> None:
        item = object_in(raw)
        if string_at(item, "type") in MESSAGE_TYPES and item.get("role") not in INSTRUCTION_ROLES:
            self.message_ids.append(key := hash(raw.strip()))
            self.message_times.append(key)

    def _take_irregular_line(self, raw: bytes, offset: int) -> None:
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
        spans = [RecordSpan(self.lines, offset + piece.start, piece.size) for piece in pieces]
        for piece, span in zip(pieces, spans, strict=True):
            last = self.last, self.last_line
            self._take(piece.record, span.offset, span.size)
            if (kind := unknown_type_of(piece.record)) is not None:
                if kind not in _KNOWN_RECORDS:
                    self.unknown_types.setdefault(kind, self.lines)
                # The client skips an unknown record, even when it looks for the last ordinal.
                self.records -= 1
                self.last, self.last_line = last if last[0] else (self.last, self.last_line)
        misshapen = [span for piece, span in zip(pieces, spans, strict=True) if piece.is_misshapen]
        if spans != [whole := RecordSpan(self.lines, offset, len(raw))] or misshapen:
            holds_history = any(isinstance(piece.record, ItemLine | CompactedLine) for piece in pieces)
            self.bad_lines.append(BadLine(whole, spans, is_torn, misshapen, holds_history))
            self.may_skip_items = True
            self.anomalies += 1


def is_from_model(kind: str, role: str | None) -> bool:
    return role == "assistant" or kind == "reasoning" or kind.endswith("_call")
