"""The input of Gemini CLI's rules: the replayed log, and what a resume loads from it."""

import codecs
import re
from dataclasses import dataclass
from functools import cached_property

from riffd.agents.gemini import decoding
from riffd.agents.gemini.decoding import FROM_CLIENT, MODEL, PROMPT, SENT, Metadata, Node
from riffd.agents.gemini.log import BadLine, HistoryReset, OperationLog
from riffd.agents.gemini.pairing import Pairing, pair
from riffd.base.source import Source
from riffd.transcript.rules import Extent
from riffd.transcript.salvage import SalvagedRecord, salvage
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory
from riffd.transcript.values import Json, parse

_HEAD_BYTES = 4096
_HEAD_FIELD = re.compile(rb'"(sessionId|projectHash|startTime|lastUpdated|kind)"\s*:\s*"([\w:.+-]*)"')


def looks_like_record(value: Json) -> bool:
    is_operation = any(key in value for key in ("$set", "$patch", "$rewindTo", "projectHash"))
    return is_operation or {"id", "timestamp", "type", "content"} <= value.keys()


def records_hidden_in(line: bytes) -> list[SalvagedRecord]:
    try:
        return [piece for piece in salvage(line, looks_like_record)[0] if looks_like_record(piece.value)]
    except RecursionError:
        return []


@dataclass(frozen=True, slots=True)
class CorruptLine:
    """A line that the client skips, split into its whole records and the remaining fragments."""

    bad: BadLine
    whole: list[SalvagedRecord]
    fragments: list[bytes]


@dataclass
class Conversation:
    log: OperationLog
    source: Source
    path: str | None = None
    live: bool = False
    past: ArchivedHistory = NO_HISTORY

    @cached_property
    def flags(self) -> int:
        """The union of all messages' flags, which lets most rules skip a pass over the messages."""
        found = 0
        for flags in {node.flags for node in self.log.seen.values()}:
            found |= flags
        return found

    @property
    def extent(self) -> Extent:
        is_being_rewritten = self.live and self.log.splitter is not None
        return Extent(self.messages, NO_HISTORY if is_being_rewritten else self.past, self.log.past_limits)

    @cached_property
    def messages(self) -> int:
        return len([node for node in self.log.seen.values() if node.flags & (SENT | PROMPT)])

    @cached_property
    def order(self) -> list[Node]:
        """The current conversation, including the prompts that a resume mistakes for commands."""
        return [node for node in self.log.current.values() if node.flags & (SENT | PROMPT)]

    @cached_property
    def pairing(self) -> Pairing:
        return pair(self.log.current.values())

    def flagged(self, flag: int) -> list[Node]:
        return [node for node in self.log.current.values() if node.flags & flag] if self.flags & flag else []

    def read(self, node: Node) -> Json:
        message: Json = parse(self.source.read(node.offset, node.size))
        if node.patched is not None:
            message["content"] = parse(self.source.read(*node.patched))["content"]
        return message

    @cached_property
    def corrupt_lines(self) -> list[CorruptLine]:
        corrupt_lines = []
        for bad in self.log.bad_lines:
            whole = records_hidden_in(raw := self.source.read(bad.offset, bad.size))
            edges = [0, *(edge for piece in whole for edge in (piece.start, piece.start + piece.size)), len(raw)]
            gaps = (raw[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
            fragments = (gap.removeprefix(codecs.BOM_UTF8).strip(b"\0 \t\r") for gap in gaps)
            corrupt_lines.append(CorruptLine(bad, whole, list(filter(None, fragments))))
        return corrupt_lines

    @cached_property
    def document(self) -> Metadata | None:
        """The fields of a file in the old format, if the client can read it."""
        try:
            return decoding.decode_header(self.source.read(0, self.source.size))
        except (ValueError, RecursionError):
            return None

    @cached_property
    def metadata(self) -> Metadata:
        """The session's metadata, including what can be recovered from a header that the client cannot read."""
        if self.log.splitter is not None and self.document is not None:
            return self.document
        known = self.log.metadata
        if known.session_id and known.project_hash:
            return known
        head = self.source.read(0, _HEAD_BYTES).partition(b'"id"')[0]
        found = {name.decode(): value.decode() for name, value in _HEAD_FIELD.findall(head)}
        return Metadata(
            known.session_id or found.get("sessionId"),
            known.project_hash or found.get("projectHash"),
            known.start_time or found.get("startTime"),
            known.last_updated or found.get("lastUpdated"),
            known.kind or found.get("kind"),
            known.summary,
        )

    @property
    def is_readable(self) -> bool:
        if self.log.splitter is not None:
            return self.document is not None
        return bool(self.log.metadata.session_id and self.log.metadata.project_hash)

    @property
    def is_understood(self) -> bool:
        """Whether riffd knows every message that the client does."""
        if self.log.past_limits or self.log.has_mistyped_record:
            return False
        if self.log.splitter is None:
            return True
        return self.document is not None and len(self.document.messages or ()) == len(self.log.current)

    def dropped_by(self, reset: HistoryReset) -> list[Node]:
        """Return the messages that a reset dropped and nothing restored, except those that a rewind meant to remove."""
        nodes = [self.log.seen[each] for each in reset.dropped]
        if reset.rewind_to is not None and reset.rewind_to not in self.log.seen:
            name = f'"id":"{reset.rewind_to}"'.encode()
            holders = (bad for bad in self.log.bad_lines if name in self.source.read(bad.offset, bad.size))
            end = min((bad.line for bad in holders), default=reset.line)
            nodes = [node for node in nodes if node.line < end]
        return [node for node in nodes if node.flags & (SENT | PROMPT) and node.offset < reset.offset]

    def dropped_before(self, line: int) -> set[str]:
        return {each for reset in self.log.resets if reset.line < line for each in reset.dropped}

    def was_continued_after(self, line: int) -> bool:
        """Whether a client resumed the session after this line, and then got a response."""
        resumed_at = self.log.resumed_at
        answers = (node for node in self.log.seen.values() if node.flags & (MODEL | FROM_CLIENT) == MODEL)
        return resumed_at > line and any(node.line > resumed_at for node in answers)
