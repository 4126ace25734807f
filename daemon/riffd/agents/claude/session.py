"""The incremental state of one transcript, which is fed bytes as they arrive."""

import codecs
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

import msgspec

from riffd.agents.claude import decoding
from riffd.agents.claude.decoding import Node, RecordHeader, looks_like_record
from riffd.agents.claude.fast_path import FastPath
from riffd.agents.claude.split_records import OpenRecord
from riffd.base.saved import Saved
from riffd.transcript import line_reader
from riffd.transcript.line_reader import LineReader
from riffd.transcript.packed_places import LINE_SHIFT, OFFSET_SHIFT, ORDER_SHIFT
from riffd.transcript.salvage import SalvagedRecord, salvage
from riffd.transcript.values import Json, has_lone_surrogate, parse


class LineFlaw(StrEnum):
    TORN = "torn"
    GLUED = "glued"
    NUL_FILLED = "NUL-filled"
    UNESCAPED = "broken by raw control characters"
    TOO_LONG = "too long"
    TOO_DEEP = "nested too deeply"


@dataclass(frozen=True, slots=True)
class BadLine:
    line: int
    offset: int
    size: int
    flaw: LineFlaw
    whole: tuple[tuple[int, int], ...] = ()
    """The offset and size of each whole record in the line."""

    @property
    def is_past_limits(self) -> bool:
        return self.flaw in (LineFlaw.TOO_LONG, LineFlaw.TOO_DEEP)


class Session(LineReader, Saved):
    size: int
    lines: int
    replaced: list[tuple[Node, Node]]
    """Pairs of a record and the later record with the same uuid that replaced it."""
    bad_lines: list[BadLine]
    fragments: list[int]
    """The offsets of the records in which a repair kept a torn line."""
    roots: int
    """The number of records whose parent is not an earlier record."""
    has_bom: bool
    leaf_hint: str | None
    boundary: Node | None
    deferred_calls: set[str]
    metadata: dict[str, tuple[int, int]]
    """The offset and size of the last metadata record of each type."""
    messages: int
    sidechain_messages: int
    latest_time: str
    latest_message_time: str
    strays: int
    """The number of JSON objects that are not of any kind that the client is known to write."""
    unknown_records: list[tuple[int, int, int]]
    """The line, offset and size of each record that is neither a node nor known metadata."""
    fast_path: FastPath

    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[str, Node] = {}
        self.replaced, self.bad_lines, self.fragments, self.unknown_records = [], [], [], []
        self.roots = self.messages = self.sidechain_messages = self.strays = 0
        self.has_bom, self.leaf_hint, self.boundary, self.latest_time = False, None, None, ""
        self.deferred_calls, self.metadata, self.fast_path = set(), {}, FastPath()
        self.last_context: tuple[Node, object, object, object, object, object] | None = None
        """The last message with the fields that a summary takes from it, so that a summary need not read it."""
        self.latest_message_time = ""
        self._open: OpenRecord | None = None
        self._decode: Callable[[bytes | memoryview], RecordHeader] = decoding.decode_header

    def after_loading(self) -> None:
        """`saving.load` has already restored the nodes when this runs."""
        self._line_start = self.size
        self.boundary = self.boundary and self.nodes.get(self.boundary.uuid)
        self.fast_path.note_calls(chain(self.nodes.values(), (earlier for earlier, _ in self.replaced)))

    @property
    def is_between_records(self) -> bool:
        return not (self.has_partial_line or self.ended_mid_line or self._open)

    @property
    def is_subagent(self) -> bool:
        return 0 < self.messages == self.sidechain_messages

    @property
    def has_line_past_limits(self) -> bool:
        return any(bad.is_past_limits for bad in self.bad_lines)

    def skip_line(self, offset: int, size: int) -> None:
        self._set_open(None)
        self._add_bad_line(BadLine(self.lines, offset, size, LineFlaw.TOO_LONG))

    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        try:
            record = self._decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._take_unusual(bytes(raw), offset)
        else:
            self._take_record(record, offset, len(raw), 0)

    def _take_unusual(self, raw: bytes, offset: int) -> None:
        if offset == 0 and raw.startswith(codecs.BOM_UTF8):
            self.has_bom = True
            self.fast_path.disturb()
            raw, offset = raw[3:], 3
        if self._open is not None and self._join(self._open, raw):
            return
        if not raw.strip():
            return
        try:
            try:
                value = parse(raw)
            except ValueError:
                value = None
            if isinstance(value, dict):
                self._stop_joining_at([value])
                self._take_parsed(value, offset, len(raw), 0)
            else:
                self._take_broken(raw, offset)
        except RecursionError:
            self._add_bad_line(BadLine(self.lines, offset, len(raw), LineFlaw.TOO_DEEP))

    def _take_broken(self, raw: bytes, offset: int) -> None:
        """Record the line as unreadable. That is reversed if a later line completes its record."""
        pieces, torn = salvage(raw, looks_like_record)
        self._stop_joining_at([piece.value for piece in pieces])
        if not pieces and raw.startswith(b"{" if self._open is None else b'{"parentUuid"'):
            self._set_open(opened := OpenRecord(self.lines, offset, len(self.bad_lines)))
            if self._join(opened, raw):
                return
        self._take_pieces(raw, offset, pieces, torn)
        end = sum(piece.size for piece in pieces)
        if pieces and pieces[-1].start + pieces[-1].size == end and raw.startswith(b'{"parentUuid"', end):
            self._set_open(
                opened := OpenRecord(self.lines, offset + end, len(self.bad_lines) - 1, self.bad_lines[-1].whole)
            )
            self._join(opened, raw[end:])

    def _join(self, opened: OpenRecord, raw: bytes) -> bool:
        """Add the line to the open record. If that completes the record, process it and return True."""
        opened.add(raw)
        is_too_long = opened.size > line_reader.MAX_LINE_BYTES
        if is_too_long or opened.is_closed:
            self._set_open(None)
        if is_too_long or not opened.is_closed or (value := opened.record()) is None:
            return False
        del self.bad_lines[opened.bad_lines_before :]
        span = (opened.offset, opened.size)
        start = (whole := (*opened.preceding, span))[0][0]
        self._add_bad_line(BadLine(opened.line, start, sum(span) - start, LineFlaw.UNESCAPED, whole))
        last_line, self.lines = self.lines, opened.line
        self._take_parsed(value, *span, decoding.SALVAGED)
        self.lines = last_line
        return True

    def _stop_joining_at(self, values: list[Json]) -> None:
        if any("uuid" in value or looks_like_record(value) for value in values):
            self._set_open(None)

    def _set_open(self, opened: OpenRecord | None) -> None:
        """While a record is open, every line takes the slow path, because even `{}` can be a part of that record."""
        self._open = opened
        self._decode = decoding.decode_header if opened is None else _force_slow_path

    def _take_pieces(self, raw: bytes, offset: int, pieces: list[SalvagedRecord], torn: bool) -> None:
        flaw = LineFlaw.TORN if torn else LineFlaw.NUL_FILLED if b"\0" in raw else LineFlaw.GLUED
        whole = tuple((offset + piece.start, piece.size) for piece in pieces)
        self._add_bad_line(BadLine(self.lines, offset, len(raw), flaw, whole))
        for start, size in whole:
            self._take_parsed(parse(raw[start - offset :][:size]), start, size, decoding.SALVAGED)

    def _add_bad_line(self, bad: BadLine) -> None:
        self.bad_lines.append(bad)
        self.fast_path.disturb()

    def _take_parsed(self, value: Json, offset: int, size: int, flags: int) -> None:
        if has_lone_surrogate([value.get(key) for key in decoding.SENT_FIELDS]):
            flags |= decoding.LONE_SURROGATE
        self._take_record(decoding.coerce_header(value), offset, size, flags)

    def _take_record(self, record: RecordHeader, offset: int, size: int, flags: int) -> None:
        if record.uuid is None or record.type is None:
            return self._take_metadata(record, offset, size)
        parent = record.parent_uuid
        if parent is msgspec.UNSET:
            parent = None
            self.strays += 1
        # Shared strings keep a node small, which matters in a transcript of a million records.
        if parent is not None and (known := self.nodes.get(parent)) is not None:
            parent = known.uuid
        else:
            self.roots += 1
        if record.is_sidechain:
            flags |= decoding.SIDECHAIN
        place = len(self.nodes) << ORDER_SHIFT | self.lines << LINE_SHIFT | offset << OFFSET_SHIFT | size
        node = Node(place, record.uuid, parent, sys.intern(record.type), flags)
        if is_message := record.type == "assistant" or record.type == "user":
            self._read_message(node, record)
        elif record.subtype == "compact_boundary":
            node.flags |= decoding.BOUNDARY
        elif (attachment := record.attachment) is not None and attachment.type == "hook_deferred_tool":
            self.deferred_calls.add(attachment.tool_use_id or "")
        # The upper bound excludes timestamps such as "unknown" and the year 9999.
        if (time := record.timestamp) is not None and self.latest_message_time < time < "3":
            if is_message:
                self.latest_message_time = time
            if self.latest_time < time:
                self.latest_time = time
        if (earlier := self.nodes.setdefault(node.uuid, node)) is not node:
            return self._replace(earlier, node)
        if is_message:
            self.messages += 1
            self.last_context = node, record.session_id, record.cwd, record.version, record.slug, record.git_branch
            self.sidechain_messages += flags & decoding.SIDECHAIN
        elif node.flags & decoding.BOUNDARY:
            self.boundary, self.leaf_hint = node, None
        return self.fast_path.follow(node)

    @staticmethod
    def _read_message(node: Node, record: RecordHeader) -> None:
        if record.is_meta:
            node.flags |= decoding.META
        if record.is_compact_summary:
            node.flags |= decoding.SUMMARY
        if record.is_api_error_message:
            node.flags |= decoding.API_ERROR
        if record.riffd is not None and "made" in record.riffd:
            node.flags |= decoding.MADE_BY_RIFFD
        if record.message is not None:
            decoding.read_blocks(node, record.message)

    def _replace(self, earlier: Node, later: Node) -> None:
        self.fast_path.disturb()
        if later.flags & decoding.SALVAGED:
            return  # Clients cannot read a salvaged record, so the earlier line stays in effect.
        later.place -= (later.order - earlier.order) << ORDER_SHIFT
        self.nodes[later.uuid] = later
        self.replaced.append((earlier, later))
        if earlier is self.boundary:
            self.boundary = later

    def _take_metadata(self, record: RecordHeader, offset: int, size: int) -> None:
        if record.type in decoding.METADATA_TYPES:
            self.metadata[record.type] = (offset, size)
            if record.type == "last-prompt" and record.leaf_uuid is not None:
                self.leaf_hint = record.leaf_uuid
                if record.leaf_uuid in self.nodes:
                    self.fast_path.follow_leaf(record.leaf_uuid)
        elif record.type == decoding.FRAGMENT_TYPE:
            self.fragments.append(offset)
        else:
            self.strays += 1
            self.unknown_records.append((self.lines, offset, size))


def _force_slow_path(_: bytes | memoryview) -> RecordHeader:
    raise msgspec.DecodeError
