"""Replays a transcript's operations as the client does, and notes what they buried on the way."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile

from msgspec import DecodeError, Raw, ValidationError

from riffd.agents.gemini import decoding
from riffd.agents.gemini.decoding import ACKNOWLEDGES, PROMPT, SENT, Line, Message, Metadata, Node, Patch, leniently
from riffd.agents.gemini.document import Splitter, opens_document
from riffd.transcript.linewise import LineReader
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
class Burial:
    """An operation that emptied the conversation, though nobody asked for that."""

    line: int
    offset: int
    buried: list[str] = field(repr=False)
    rewind_to: str | None = None


class Log(LineReader):
    def __init__(self) -> None:
        super().__init__()
        self.current: dict[str, Node] = {}
        """What a resume loads, in its order."""
        self.seen: dict[str, Node] = {}
        """Every message that was ever written, by its first line."""
        self.metadata = Metadata()
        self.splitter: Splitter | None = None
        """Only for the old format."""
        self.bad_lines: list[BadLine] = []
        self.burials: list[Burial] = []
        self.past_limits: list[tuple[int, str]] = []
        self.has_odd_record = False
        """One whose fields have types that no client writes, so its effect is unknown."""
        self.headers: list[tuple[int, int, int]] = []
        """The line, offset and size of each record that has a session id."""
        self.unknown_records: list[tuple[int, int, int]] = []
        """The same for each message of an unknown type, and each unknown operation."""
        self.session_ids: dict[str, int] = {}
        """The line that first gives each."""
        self.resumed_at = 0
        """The line at which a client last resumed it."""
        self.is_compressing = False
        self.upsets = 0
        """Counts what a healthy turn does not write."""
        self._restarted_at = -1

    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        if self.splitter is not None:
            if found := self.splitter.take(bytes(raw), offset, self.lines):
                self._take_inner(found[2], found[0], found[1])
            return
        try:
            record = decoding.decode_line(raw)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            if (retried := self._retry(bytes(raw), offset)) is None:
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
            if len(raw) <= 52 and metadata.last_updated is not None:  # Every other line, and nothing more fits.
                self.metadata.last_updated = metadata.last_updated
            else:
                self._set(metadata, bytes(raw), offset)
        elif record.session_id is not None:
            self._take_header(bytes(raw), offset)
        else:
            self.unknown_records.append((self.lines, offset, len(raw)))

    def skip_line(self, offset: int, size: int) -> None:
        self.past_limits.append((self.lines, "too long"))
        self.upsets += 1

    def _retry(self, raw: bytes, offset: int) -> tuple[Line, bytes] | None:
        if not raw.strip():
            return None
        self.upsets += 1
        if not (self.seen or self.bad_lines or self.metadata.session_id) and opens_document(raw):
            self.splitter = Splitter()
            return None
        try:
            with suppress(DecodeError):
                return decoding.decode_line(mended := decoding.mended(raw)), mended
            self.has_odd_record |= isinstance(parse(raw), dict)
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
        if node.flags >= ACKNOWLEDGES:
            self.is_compressing |= bool(node.flags & ACKNOWLEDGES)
            self.upsets += 1
        self.current[node.id] = self.seen[node.id] = node

    def _take_inner(self, raw: bytes, offset: int, line: int) -> None:
        try:
            if (message := leniently(decoding.decode_message, raw)).id is not None:
                self._put(message, line, offset, len(raw))
        except ValidationError:
            self.has_odd_record = True
        except (DecodeError, RecursionError):
            pass

    def _take_header(self, raw: bytes, offset: int) -> None:
        self.headers.append((self.lines, offset, len(raw)))
        if (header := decoding.decode_header(raw)).project_hash is not None:
            self._note(header)
            self._restarted_at = self.lines if self.current else -1
            for inner, start in _spans(header.messages, raw, offset):
                self._take_inner(inner, start, self.lines)

    def _note(self, metadata: Metadata) -> None:
        if metadata.session_id is not None:
            self.session_ids.setdefault(metadata.session_id, self.lines)
        for name in _METADATA:
            if (value := getattr(metadata, name)) is not None:
                setattr(self.metadata, name, value)

    def _set(self, metadata: Metadata, raw: bytes, offset: int) -> None:
        self._note(metadata)
        if metadata.session_id is not None:
            self.resumed_at = self.lines
        if metadata.messages is None:
            return
        self.upsets += 1
        before, self.current = self.current, {}
        for inner, start in _spans(metadata.messages, raw, offset):
            self._take_inner(inner, start, self.lines)
        if not any(node.flags & (SENT | PROMPT) for node in self.current.values()):
            # To cancel the only turn empties it too.
            prompts = sum(bool(node.flags & PROMPT) for node in before.values())
            if prompts > 1 or any(node.line < self._restarted_at for node in before.values()):
                self.burials.append(Burial(self.lines, offset, list(before)))

    def _rewind(self, target: str, offset: int) -> None:
        if target in self.current:
            for each in list(dropwhile(target.__ne__, self.current)):
                del self.current[each]
        else:
            self.burials.append(Burial(self.lines, offset, list(self.current), target))
            self.current = {}
            self.upsets += 1

    def _patch(self, patch: Patch, raw: bytes, offset: int) -> None:
        self.is_compressing = False
        self.upsets += 1
        if not _PATCH_KEYS.issuperset(leniently(decoding.decode_fields, bytes(decoding.decode_patching(raw).patch))):
            self.unknown_records.append((self.lines, offset, len(raw)))
        own = [] if patch.id is None else _spans([decoding.decode_patching(raw).patch], raw, offset)
        for inner, start in (*own, *_spans(patch.updates, raw, offset)):
            try:
                update = leniently(decoding.decode_message, inner)
            except DecodeError:
                self.has_odd_record = True
                continue
            if (node := self.current.get(update.id or "")) is not None and update.content is not None:
                decoding.note_content(node, update.content)
                node.patched = (start, len(inner))
        for each in patch.remove_ids or ():
            if isinstance(each, str):
                self.current.pop(each, None)
        listed = dict.fromkeys(each for each in patch.order_ids or () if isinstance(each, str))
        self.current.update({each: self.current.pop(each) for each in listed if each in self.current})


def _spans(values: list[Raw] | None, line: bytes, offset: int) -> Iterator[tuple[bytes, int]]:
    """The bytes of each of a line's values, and their place in the file."""
    position = 0
    for value in map(bytes, values or ()):
        position = line.find(value, position)
        yield value, offset + position
        position += len(value)
