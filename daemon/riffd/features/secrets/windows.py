"""Cuts an archived version into the windows that are scanned, so that no secret is lost where two of them meet."""

from contextlib import suppress
from typing import NamedTuple

from riffd.base.source import BytesSource, Source
from riffd.features.secrets.cursors import Cursor
from riffd.features.secrets.findings import Origin
from riffd.storage.entry import Entry
from riffd.storage.places import is_shared
from riffd.transcript.reading import records_in
from riffd.transcript.records import Block, Record, Result, Text, Thinking
from riffd.transcript.times import parse_time

WINDOW_BYTES = 4 << 20
_OVERLAP_BYTES = 32 << 10
"""More than the longest secret, with its escapes."""
_LEAD_BYTES = 512
"""Enough for the name to which a secret is assigned."""


class Window(NamedTuple):
    data: bytes
    start: int
    """The offset of `data` in the version."""
    owned: range
    """A secret that starts at one of these offsets is this window's to report."""
    following: Cursor


def window_at(entry: Entry, source: Source, cursor: Cursor) -> Window:
    """Windows meet at the end of a line of JSON, which no secret crosses. Anywhere else they overlap."""
    start = cursor.offset - cursor.lead
    data = source.read(start, WINDOW_BYTES)
    end = start + len(data)
    offset = max(cursor.offset, end - _OVERLAP_BYTES)
    lead = min(offset, _LEAD_BYTES) if offset > cursor.offset else cursor.lead
    if not entry.is_plain_text and (last_newline := data.rfind(b"\n", cursor.lead)) >= 0:
        is_near = len(data) - last_newline <= WINDOW_BYTES // 2
        offset, lead = (start + last_newline + 1, 0) if is_near else (offset, lead)
    line, is_last = cursor.line + data.count(b"\n", cursor.lead, offset - start), end >= source.size
    return Window(
        data, start, range(cursor.offset, end if is_last else offset), Cursor(offset, line, lead, is_done=is_last)
    )


def origin_of(entry: Entry, data: bytes, position: int, secret: str) -> tuple[Origin, float | None]:
    """Return who wrote the secret at this position in the data, and when, if its record says so."""
    if entry.is_plain_text:
        return "other" if is_shared(entry.path) else "tool", None
    if not entry.name.endswith(".json"):  # Such a file is one document.
        data = data[data.rfind(b"\n", 0, position) + 1 : data.find(b"\n", position) + 1 or len(data)]
    start, at = secret.partition("\n")[0], None
    with suppress(Exception):  # The secret is reported whatever is wrong with its line.
        for _, record in records_in(entry.agent.records, BytesSource(data)):
            at = time.timestamp() if (time := parse_time(record.timestamp)) else None
            for block in record.blocks:
                if start in (block.thought if isinstance(block, Thinking) else block.text):
                    return _origin(record, block), at
            if record.results and not entry.name.endswith(".json"):
                return "tool", at  # A client stores more of a tool's output than it sends.
    return "other", at


def _origin(record: Record, block: Block) -> Origin:
    if isinstance(block, Result):
        return "tool"
    if isinstance(block, Text) and block.is_typed:
        return "typed"
    return "assistant" if record.role == "assistant" else "other"
