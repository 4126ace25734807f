"""Parses a session's lines as they arrive into its header, a node for each record, and the lines that pi skips."""

import re
from typing import NamedTuple

from riffd.agents.pi.nodes import FAILED, HIDDEN, METADATA, Node, id_from, node_of, well_formed_node
from riffd.base.source import Source
from riffd.transcript.line_reader import LineReader
from riffd.transcript.packed_places import ORDER_SHIFT, place_of
from riffd.transcript.salvage import salvage
from riffd.transcript.values import Json, parse, string_at

NEWEST_VERSION = 3

_KNOWN_TYPES = frozenset(
    {"message", "model_change", "thinking_level_change", "compaction", "branch_summary", "session_info", "label"}
    | {"custom", "custom_message", "usage", "context_edit"}
)
_LINK = re.compile(rb'"id":\s*"([\w-]+)",\s*"parentId":\s*"([\w-]+)"')


class HeaderLine(NamedTuple):
    fields: Json
    line: int
    offset: int
    size: int
    is_hidden: bool


class LineSpan(NamedTuple):
    line: int
    offset: int
    size: int


class Session(LineReader):
    def __init__(self) -> None:
        super().__init__()
        self.header: HeaderLine | None = None
        self.version = NEWEST_VERSION
        self.nodes: dict[str, Node] = {}
        """The nodes by id, in the order of the file. If two lines have the same id, the later one counts."""
        self.messages = 0
        self.last: Node | None = None
        """The file's last record, whether or not pi can read its line."""
        self.leaf: Node | None = None
        """The last record that has an id and that pi can read."""
        self.trailing_line_without_id: LineSpan | None = None
        """A line after `leaf` that is JSON but has no id."""
        self.flagged: list[Node] = []
        self.superseded: list[int] = []
        self.salvaged_from: dict[str, int] = {}
        """The unreadable line that first held each record that a repair appended."""
        self.nulls: list[LineSpan] = []
        self.torn_parents: dict[str, str] = {}
        """The parent id for each record id that can still be read in a torn line."""
        self.latest: dict[str, Node] = {}
        """The latest record of each metadata type."""
        self.lines_past_limits: list[tuple[int, str]] = []
        self.unreadable_lines = 0
        self.unknown_records: list[LineSpan] = []
        """The objects whose type pi is not known to write."""
        self.other_header_line: int | None = None
        """The line of the first header that has another session's id."""
        self.anomalies = 0
        """Counts the lines that are not an ordinary continuation of the previous line."""

    def read(self, source: Source, node: Node) -> Json:
        record: Json = parse(source.read(node.offset, node.size))
        return record

    def is_current(self, node: Node) -> bool:
        return self.nodes.get(node.id) is node

    def skip_line(self, offset: int, size: int) -> None:
        self.lines_past_limits.append((self.lines, "too long"))
        self.anomalies += 1

    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        if self.version > 1 and (node := well_formed_node(raw, place_of(self.lines, offset, len(raw)))) is not None:
            return self._add(node)
        if not (line := bytes(raw)).strip():
            return None
        try:
            try:
                value = parse(line)
            except ValueError:
                return self._salvage(line, offset)
            return self._take_value(value, line, offset, 0)
        except RecursionError:
            self.lines_past_limits.append((self.lines, "nested too deeply"))
            self.anomalies += 1

    def _salvage(self, line: bytes, offset: int) -> None:
        self.anomalies += 1
        pieces, _ = salvage(line, self._is_record)
        self.unreadable_lines += 1
        self.torn_parents.update((own.decode(), parent.decode()) for own, parent in _LINK.findall(line))
        for piece in pieces:
            if self._is_record(piece.value):
                self._take_value(
                    piece.value, line[piece.start : piece.start + piece.size], offset + piece.start, HIDDEN
                )

    def _is_record(self, value: Json) -> bool:
        has_link = bool(string_at(value, "id")) and ("parentId" in value or value.get("type") == "session")
        return "type" in value and (has_link or (self.version == 1 and bool(string_at(value, "timestamp"))))

    def _take_value(self, value: object, raw: bytes, offset: int, flags: int) -> None:
        record = value if isinstance(value, dict) else {}
        if record and string_at(record, "type") not in _KNOWN_TYPES and not _is_header(record):
            self.unknown_records.append(LineSpan(self.lines, offset, len(raw)))
        if record.get("type") == "session":
            if self.header is None and _is_header(record):
                self.header = HeaderLine(record, self.lines, offset, len(raw), bool(flags))
                self.version = version if type(version := record.get("version")) is int and version > 1 else 1
            elif self.header is not None and _is_header(record) and record["id"] != self.header.fields["id"]:
                self.other_header_line = self.other_header_line or self.lines
            return
        node = node_of(record, place_of(self.lines, offset, len(raw)))
        node.flags |= flags
        if self.version == 1 and record:  # In version 1, each line is the child of the previous one.
            node.id, node.parent = node.id or id_from(raw), self.last.id if self.last else None
            if node.id in self.nodes:
                node.id = f"{node.id}-{offset}"
        if value is None:
            self.nulls.append(LineSpan(self.lines, offset, len(raw)))
            self.anomalies += 1
        elif not node.id:
            self.trailing_line_without_id = LineSpan(self.lines, offset, len(raw)) if self.version > 1 else None
            self.anomalies += 1
        elif not (flags and node.id in self.nodes):
            self._add(node)

    def _add(self, node: Node) -> None:
        nodes, last = self.nodes, self.last
        node.place |= len(nodes) << ORDER_SHIFT
        if (earlier := nodes.setdefault(node.id, node)) is not node:
            nodes[node.id] = node
            node.place -= (node.order - earlier.order) << ORDER_SHIFT
            self.messages -= earlier.role is not METADATA
            if earlier.flags & HIDDEN:
                self.salvaged_from[node.id] = earlier.line
            else:
                self.superseded.append(earlier.offset)
        if last is not None and node.parent == last.id:
            node.parent = last.id  # Equal values share one object, to save memory.
            if node.call_ids == last.call_ids:
                node.call_ids = last.call_ids
        else:
            self.anomalies += 1
        if node.role is METADATA:
            self.latest[node.type] = node
        else:
            self.messages += 1
        self.last = node
        if node.flags > FAILED:
            self.flagged.append(node)
            self.anomalies += 1
            if node.flags & HIDDEN:
                return
        self.leaf, self.trailing_line_without_id = node, None


def _is_header(record: Json) -> bool:
    return record.get("type") == "session" and string_at(record, "id") is not None
