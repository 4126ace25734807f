"""Reads only a rollout's header, which is its first line."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source

_FIRST_READ_BYTES, _MAX_BYTES = 64 << 10, 16 << 20


class HistoryBase(Struct, frozen=True):
    """A reference to the first part of another rollout, which a resume loads before this one."""

    thread_id: str
    end_ordinal_exclusive: int
    end_byte_offset: int


class SessionHeader(Struct, frozen=True):
    id: str
    timestamp: str = ""
    cwd: str | None = None
    model_provider: str | None = None
    history_mode: str = "legacy"
    history_base: HistoryBase | None = None


class _SessionMetaLine(Struct):
    type: str
    payload: SessionHeader


_decode = msgspec.json.Decoder(_SessionMetaLine).decode


def first_line(source: Source) -> bytes:
    for size in (_FIRST_READ_BYTES, _MAX_BYTES):
        data = source.read(0, size)
        if (end := data.find(b"\n") + 1) or len(data) < size:
            return data[: end or None]
    return b""


def header_of(source: Source) -> SessionHeader | None:
    """Return None if the client cannot read the header."""
    try:
        line = _decode(first_line(source))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return line.payload if line.type == "session_meta" else None


def header_at(path: str) -> SessionHeader | None:
    with suppress(OSError, RiffdError), open_file(path) as file:
        return header_of(file)
    return None
