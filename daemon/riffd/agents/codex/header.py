"""A rollout's first line, for those who need no more of it, and edits of its settings that move few bytes."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from riffd.errors import RiffdError
from riffd.transcript import jsontext
from riffd.transcript.source import Source, Splice, lines
from riffd.transcript.values import JsonPath, decode, encode, parse
from riffd.watch.tailer import open_file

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


def with_values(offset: int, line: bytes, values: dict[JsonPath, object]) -> Splice:
    """A line that gets shorter is filled with spaces, and one that gets longer uses those up first."""
    body = line.rstrip(b"\r\n")
    text = decode(body.rstrip(b" "))
    for place, value in values.items():
        text = jsontext.set_value(text, place, value)
    return Splice(offset, len(body), encode(text).ljust(len(body)))


def change_settings(source: Source, names: tuple[str, ...], change: Callable[[str], str | None]) -> list[Splice]:
    """Pass each setting of these names through `change`, in the header and wherever a turn repeats it."""
    splices = []
    for offset, line in lines(source):
        if any(kind in line for kind in (b'"session_meta"', b'"turn_context"', b'"thread_settings_applied"')):
            with suppress(ValueError, RecursionError):
                changed = ((place, change(value), value) for place, value in _settings_in(parse(line), names))
                if values := {place: new for place, new, old in changed if new not in (None, old)}:
                    splices.append(with_values(offset, line, {**values}))
    return splices


def _settings_in(record: object, names: tuple[str, ...]) -> Iterator[tuple[JsonPath, str]]:
    match record:
        case {"type": "session_meta" | "turn_context", "payload": dict(settings)}:
            holder: JsonPath = ("payload",)
        case {"type": "event_msg", "payload": {"type": "thread_settings_applied", "thread_settings": dict(settings)}}:
            holder = ("payload", "thread_settings")
        case _:
            return
    for name in names:
        if isinstance(value := settings.get(name), str):
            yield (*holder, name), value
        elif isinstance(value, list):
            for index, each in enumerate(value):
                if isinstance(each, str):
                    yield (*holder, name, index), each
