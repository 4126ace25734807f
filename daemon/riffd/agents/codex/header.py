"""A rollout's first line, for those who need no more of it."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source

_FIRST_READ_BYTES, _MAX_BYTES = 64 << 10, 16 << 20


class Base(Struct, frozen=True):
    """The start of another rollout, which a resume loads first."""

    thread_id: str
    end_ordinal_exclusive: int
    end_byte_offset: int


class Header(Struct, frozen=True):
    id: str
    timestamp: str = ""
    cwd: str | None = None
    model_provider: str | None = None
    history_mode: str = "legacy"
    history_base: Base | None = None


class _Line(Struct):
    type: str
    payload: Header


_decode = msgspec.json.Decoder(_Line).decode


def first_line(source: Source) -> bytes:
    for size in (_FIRST_READ_BYTES, _MAX_BYTES):
        data = source.read(0, size)
        if (end := data.find(b"\n") + 1) or len(data) < size:
            return data[: end or None]
    return b""


def header_of(source: Source) -> Header | None:
    """None unless the client can read it."""
    try:
        line = _decode(first_line(source))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return line.payload if line.type == "session_meta" else None


def header_at(path: str) -> Header | None:
    with suppress(OSError, RiffdError), open_file(path) as file:
        return header_of(file)
    return None
