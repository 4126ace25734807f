"""How far the scanner has read each archived version.

The cursors are a log that is appended to, because a live session moves one of them every few seconds. They are stored
after the findings, so a crash can only cause some bytes to be scanned again.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from riffd.base import durable

_SPARE_LINES = 1000


class Cursor(Struct, frozen=True, array_like=True):
    offset: int = 0
    """Where the next scan starts. It is before the end if the last bytes may be the start of a secret."""
    line: int = 1
    """The number of the line at `offset`."""
    lead: int = 0
    """How many bytes before `offset` are read again as context."""
    size: int = 0
    stored: int = 0
    sha256: str = ""
    """The version's size, compressed size and hash when it was last scanned."""
    is_done: bool = False


EntryCursors = dict[int, Cursor]
"""By version number."""


class Cursors:
    def __init__(self, path: Path, basis: str) -> None:
        """Cursors that were stored with another `basis`, such as other rules, are dropped."""
        self._path, self._header = path, f"{basis}\n".encode()
        self.entries: dict[str, EntryCursors] = {}
        self._changed: set[str] = set()
        self._appendable = 0
        """How many more lines may be appended before the log is written anew."""
        decode = msgspec.json.Decoder(tuple[str, EntryCursors]).decode
        with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError, ValueError), path.open("rb") as log:
            if log.readline() == self._header:
                lines = log.readlines()
                self.entries.update(map(decode, lines))
                is_torn = lines and not lines[-1].endswith(b"\n")
                self._appendable = 0 if is_torn else 2 * len(self.entries) + _SPARE_LINES - len(lines)
        self._is_stale = self._appendable <= 0 and path.exists()
        """Whether the log may hold hashes that `entries` lacks, which an erasure would then miss."""

    def put(self, key: str, cursors: EntryCursors) -> None:
        self.entries[key] = cursors
        self._changed.add(key)

    def drop(self, key: str) -> None:
        if self.entries.pop(key, None) is not None:
            self._changed.add(key)
            self._appendable = 0

    def save(self) -> None:
        if not (self._changed or self._is_stale):
            return
        appendable, self._appendable = self._appendable - len(self._changed), 0  # A failed write may leave half a line.
        if appendable > 0 and self._path.exists():
            with durable.opened(self._path, os.O_WRONLY | os.O_APPEND) as log:
                durable.write_all(log, b"".join(map(self._line, self._changed)))
        else:
            durable.write_durably(self._path, [self._header + b"".join(map(self._line, self.entries))])
            appendable = len(self.entries) + _SPARE_LINES
        self._appendable, self._changed, self._is_stale = appendable, set(), False

    def _line(self, key: str) -> bytes:
        return msgspec.json.encode((key, self.entries[key])) + b"\n"
