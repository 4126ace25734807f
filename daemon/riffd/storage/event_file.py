"""The latest events, one JSON object per line. Readers only read the files, so they cannot block the daemon.

Events are numbered consecutively, so a reader can tell how many it has missed.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from riffd.base import durable, system

EventLine = dict[str, Any]

FULL_BYTES = 4 << 20
_POLL_SECONDS = 0.1


class EventFile:
    def __init__(self, data_folder: Path) -> None:
        self._current = data_folder / "events.jsonl"
        self._earlier = data_folder / "events-earlier.jsonl"
        self._number: int | None = None

    def append(self, line: EventLine) -> None:
        """Only the data folder's owner may append. A failed append still uses up its number."""
        if self._number is None:
            self._number = self._last_number()
        self._number += 1
        with durable.opened(self._current, os.O_RDWR | os.O_APPEND | os.O_CREAT) as file:
            size = os.fstat(file).st_size
            after_a_torn_line = "\n" if size and os.pread(file, 1, size - 1) != b"\n" else ""
            durable.write_all(file, f"{after_a_torn_line}{json.dumps({'number': self._number, **line})}\n".encode())
        if size >= FULL_BYTES:
            os.replace(self._current, self._earlier)

    def _last_number(self) -> int:
        for path in (self._current, self._earlier):
            with suppress(FileNotFoundError):
                if last := next(filter(None, map(_parsed, reversed(path.read_bytes().splitlines()))), None):
                    return int(last["number"])
        return 0

    def erase(self, is_unwanted: Callable[[EventLine], bool]) -> None:
        """Blank each unwanted line in place, except for its number, so that a reader's position stays valid."""
        for path in (self._earlier, self._current):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                offset = 0
                for raw in file.readlines():
                    if (line := _parsed(raw)) is None or ("event" in line and is_unwanted(line)):
                        blank = b'{"number": %d}' % line["number"] if line else b""
                        os.pwrite(file.fileno(), blank.ljust(len(raw.removesuffix(b"\n"))), offset)
                    offset += len(raw)
                system.flush(file.fileno())

    def read(self) -> Iterator[EventLine | None]:
        """Yield the events oldest first, without ever ending. None means that there are no more for now."""
        finished: os.stat_result | None = None
        while True:
            earlier, current = map(_opened, (self._earlier, self._current))
            if earlier is not None:
                with earlier:
                    if not (finished and _is_same(finished, os.fstat(earlier.fileno()))):
                        yield from filter(None, map(_parsed, earlier))
                    finished = os.fstat(earlier.fileno())
            if current is None:
                yield None
                time.sleep(_POLL_SECONDS)
                continue
            with current:
                yield from self._follow(current)
                finished = os.fstat(current.fileno())

    def _follow(self, file: BinaryIO) -> Iterator[EventLine | None]:
        """Yield the file's events until it is rotated."""
        while True:
            try:
                is_last_round = not os.path.samestat(os.fstat(file.fileno()), self._current.stat())
            except FileNotFoundError:
                is_last_round = True
            while (raw := file.readline()).endswith(b"\n"):
                if line := _parsed(raw):
                    yield line
            if is_last_round:
                return
            file.seek(-len(raw), os.SEEK_CUR)
            yield None
            time.sleep(_POLL_SECONDS)


def _is_same(one: os.stat_result, other: os.stat_result) -> bool:
    """The size is compared too, because a deleted file's inode is soon reused."""
    return os.path.samestat(one, other) and one.st_size == other.st_size


def _opened(path: Path) -> BinaryIO | None:
    try:
        return path.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        return None


def _parsed(raw: bytes) -> EventLine | None:
    with suppress(ValueError, RecursionError):
        if isinstance(line := json.loads(raw), dict) and type(line.get("number")) is int:
            return line
    return None
