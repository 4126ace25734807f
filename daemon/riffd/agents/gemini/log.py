"""Replays a transcript's operations as the client does, and records those that dropped the history by accident."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile

from msgspec import DecodeError, Raw, ValidationError

from riffd.agents.gemini import decoding
from riffd.agents.gemini.decoding import (
    ACKNOWLEDGES,
    ERROR,
    FROM_CLIENT,
    MODEL,
    PROMPT,
    SENT,
    LogLine,
    Message,
    Metadata,
    Node,
    Patch,
    decode_leniently,
)
from riffd.agents.gemini.document import DocumentSplitter, opens_document
from riffd.transcript.line_reader import LineReader
from riffd.transcript.values import parse

_METADATA = ("session_id", "project_hash", "start_time", "last_updated", "kind", "summary")
_MESSAGE_TYPES = frozenset({"user", "gemini", "info", "error", "warning"})
_PATCH_KEYS = frozenset({"id", "content", "toolCalls", "updates", "removeIds", "orderIds"})


@dataclass(frozen=True, slots=True)
class BadLine:
    line: int
    offset: int
    size: int
    after: str | None
    """The last message of the conversation at that point."""


@dataclass(frozen=True, slots=True)
class HistoryReset:
    """An operation that emptied the conversation, although the user did not ask for that."""

    line: int
    offset: int
    dropped: list[str] = field(repr=False)
    rewind_to: str | None = None


class OperationLog(LineReader):
    def __init__(self) -> None:
        super().__init__()
        self.current: dict[str, Node] = {}
        """The messages that a resume loads, in order."""
        self.seen: dict[str, Node] = {}
        """Every message that was ever written, in order of first appearance."""
        self.metadata = Metadata()
        self.splitter: DocumentSplitter | None = None
        """This is set only for a file in the old format, which is one JSON document."""
        self.bad_lines: list[BadLine] = []
        self.resets: list[HistoryReset] = []
        self.past_limits: list[tuple[int, str]] = []
        self.has_mistyped_record = False
        """Whether a record has fields of types that no client writes, so that its effect is unknown."""
        self.headers: list[tuple[int, int, int]] = []
        """The line, offset and size of each record that has a session id."""
        self.unknown_records: list[tuple[int, int, int]] = []
        """The line, offset and size of each message of an unknown type, and of each unknown operation."""
        self.session_ids: dict[str, int] = {}
        """The first line that gives each session id."""
        self.resumed_at = 0
        """The line at which a client last resumed the session."""
        self.errors: list[str] = []
        """The ids of the errors since the model last responded, or since the user last took a response back.

        A resume removes them from `current`, although their cause remains.
        """
        self.failed_prompts = 0
        """How many prompts the client has taken back since then, as it does when a request fails for any reason."""
        self.is_compressing = False
        self.anomalies = 0
        """Counts the lines that an ordinary, healthy turn does not write."""
        self._restarted_at = -1

    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        if self.splitter is not None:
            if found := self.splitter.take(bytes(raw), offset, self.lines):
                self._take_nested_message(found[2], found[0], found[1])
            return
        try:
            record = decoding.decode_line(raw)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            if (retried := self._retry_decoding(bytes(raw), offset)) is None:
                return
            record, raw = retried
        if record.rewind_to is not None:
            self._rewind(record.rewind_to, offset)
        elif record.patch is not None:
            self._patch(record.patch, bytes(raw), offset)
        elif record.id is not None:
            self._put(record, self.lines, offset, len(raw))
        elif (metadata := record.metadata) is not None:
            self.is_compressing = False
            # Every second line only sets the date, and a line this short has no room for another field.
            if len(raw) <= 52 and metadata.last_updated is not None:
                self.metadata.last_updated = metadata.last_updated
            else:
                self._set(metadata, bytes(raw), offset)
        elif record.session_id is not None:
            self._take_header(bytes(raw), offset)
        else:
            self.unknown_records.append((self.lines, offset, len(raw)))

    def skip_line(self, offset: int, size: int) -> None:
        self.past_limits.append((self.lines, "too long"))
        self.anomalies += 1

    def _retry_decoding(self, raw: bytes, offset: int) -> tuple[LogLine, bytes] | None:
        if not raw.strip():
            return None
        self.anomalies += 1
        if not (self.seen or self.bad_lines or self.metadata.session_id) and opens_document(raw):
            self.splitter = DocumentSplitter()
            return None
        try:
            with suppress(DecodeError):
                return decoding.decode_line(sanitised := decoding.sanitised(raw)), sanitised
            self.has_mistyped_record |= isinstance(parse(raw), dict)
        except RecursionError:
            self.past_limits.append((self.lines, "nested too deeply"))
        except ValueError:
            after = next((node.id for node in reversed(self.current.values()) if node.flags & (SENT | PROMPT)), None)
            self.bad_lines.append(BadLine(self.lines, offset, len(raw), after))
            self.is_compressing = False
        return None

    def _put(self, message: Message, line: int, offset: int, size: int) -> None:
        node = decoding.node_of(message, line, offset, size)
        if message.type not in _MESSAGE_TYPES:
            self.unknown_records.append((line, offset, size))
        if (earlier := self.seen.get(node.id)) is not None:
            node.line = earlier.line
        elif node.flags & ERROR:
            self.errors.append(node.id)
        elif (self.errors or self.failed_prompts) and (_is_response(node) or node.flags & ACKNOWLEDGES):
            self._forget_failures()
        if node.flags >= ACKNOWLEDGES:
            self.is_compressing |= bool(node.flags & ACKNOWLEDGES)
            self.anomalies += 1
        self.current[node.id] = self.seen[node.id] = node

    def _forget_failures(self) -> None:
        self.errors, self.failed_prompts = [], 0

    def _take_nested_message(self, raw: bytes, offset: int, line: int) -> None:
        try:
            if (message := decode_leniently(decoding.decode_message, raw)).id is not None:
                self._put(message, line, offset, len(raw))
        except ValidationError:
            self.has_mistyped_record = True
        except (DecodeError, RecursionError):
            pass

    def _take_header(self, raw: bytes, offset: int) -> None:
        self.headers.append((self.lines, offset, len(raw)))
        if (header := decoding.decode_header(raw)).project_hash is not None:
            self._merge_metadata(header)
            self._restarted_at = self.lines if self.current else -1
            for inner, start in _spans(header.messages, raw, offset):
                self._take_nested_message(inner, start, self.lines)

    def _merge_metadata(self, metadata: Metadata) -> None:
        if metadata.session_id is not None:
            self.session_ids.setdefault(metadata.session_id, self.lines)
        for name in _METADATA:
            if (value := getattr(metadata, name)) is not None:
                setattr(self.metadata, name, value)

    def _set(self, metadata: Metadata, raw: bytes, offset: int) -> None:
        self._merge_metadata(metadata)
        if metadata.session_id is not None:
            self.resumed_at = self.lines
        if metadata.messages is None:
            return
        self.anomalies += 1
        before, self.current = self.current, {}
        for inner, start in _spans(metadata.messages, raw, offset):
            self._take_nested_message(inner, start, self.lines)
        if not any(node.flags & (SENT | PROMPT) for node in self.current.values()):
            # Cancelling the only turn also empties the conversation, and that is not damage.
            prompts = sum(bool(node.flags & PROMPT) for node in before.values())
            if prompts > 1 or any(node.line < self._restarted_at for node in before.values()):
                self.resets.append(HistoryReset(self.lines, offset, list(before)))

    def _rewind(self, target: str, offset: int) -> None:
        if target in self.current:
            dropped = [self.current.pop(each) for each in list(dropwhile(target.__ne__, self.current))]
            if any(map(_is_response, dropped)):
                self._forget_failures()
            elif dropped[0].flags & PROMPT:
                self.failed_prompts += 1
                self.anomalies += 1
        else:
            self.resets.append(HistoryReset(self.lines, offset, list(self.current), target))
            self.current = {}
            self.anomalies += 1

    def _patch(self, patch: Patch, raw: bytes, offset: int) -> None:
        self.is_compressing = False
        self.anomalies += 1
        if not _PATCH_KEYS.issuperset(
            decode_leniently(decoding.decode_fields, bytes(decoding.decode_patching(raw).patch))
        ):
            self.unknown_records.append((self.lines, offset, len(raw)))
        own = [] if patch.id is None else _spans([decoding.decode_patching(raw).patch], raw, offset)
        for inner, start in (*own, *_spans(patch.updates, raw, offset)):
            try:
                update = decode_leniently(decoding.decode_message, inner)
            except DecodeError:
                self.has_mistyped_record = True
                continue
            if (node := self.current.get(update.id or "")) is not None and update.content is not None:
                decoding.apply_content(node, update.content)
                node.patched = (start, len(inner))
        for each in patch.remove_ids or ():
            removed = self.current.pop(each, None) if isinstance(each, str) else None
            if removed is not None and removed.flags & SENT and _is_response(removed):
                self._forget_failures()
        listed = dict.fromkeys(each for each in patch.order_ids or () if isinstance(each, str))
        self.current.update({each: self.current.pop(each) for each in listed if each in self.current})


def _is_response(node: Node) -> bool:
    return node.flags & (MODEL | FROM_CLIENT) == MODEL


def _spans(values: list[Raw] | None, line: bytes, offset: int) -> Iterator[tuple[bytes, int]]:
    """Yield the bytes of each of these values of a line, and their offset in the file."""
    position = 0
    for value in map(bytes, values or ()):
        position = line.find(value, position)
        yield value, offset + position
        position += len(value)
