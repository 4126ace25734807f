"""Cuts bytes into numbered lines as they arrive, for a checker's state to build on."""

from abc import ABC, abstractmethod
from typing import Final, Self

from riffd.base.source import Source, chunks
from riffd.transcript.checker import Checker

MAX_LINE_BYTES: Final = 512 << 20


class LineReader(ABC):
    """Feeding costs the size of what is fed, and any split of the same bytes gives the same lines."""

    def __init__(self) -> None:
        self.size = 0
        self.lines = 0
        """Also the number of the line that is being taken."""
        self.ended_mid_line = False
        self._line_start = 0
        self._partial: list[bytes] = []

    @classmethod
    def of(cls, source: Source) -> Self:
        """Fed the whole of it, and finished."""
        reader = cls()
        for data in chunks(source):
            reader.feed(data)
        reader.finish()
        return reader

    @abstractmethod
    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        """`raw` has no newline, and is not to be kept."""

    @abstractmethod
    def skip_line(self, offset: int, size: int) -> None:
        """In place of `take_line`, for one that is too long to hold."""

    @property
    def has_partial_line(self) -> bool:
        return self._line_start < self.size

    def feed(self, data: bytes) -> None:
        base, view, position = self.size, memoryview(data), 0
        self.size += len(data)
        if self._line_start < base and (position := data.find(b"\n") + 1):
            self._partial.append(data[: position - 1])
            self._take_partial(base + position - 1)
        while end := data.find(b"\n", position) + 1:
            self.lines += 1
            self.take_line(view[position : end - 1], base + position)
            position = end
        if position:
            self._line_start = base + position
        if self.size - self._line_start > MAX_LINE_BYTES:
            self._partial.clear()
        elif position < len(data):
            self._partial.append(data[position:])

    def finish(self) -> None:
        """The writer has gone, so a partial last line is all there will be. If there was one, feed no more."""
        if self.has_partial_line:
            self._take_partial(self.size)
            self._line_start = self.size
            self.ended_mid_line = True

    def _take_partial(self, end: int) -> None:
        self.lines += 1
        is_too_long = end - self._line_start > MAX_LINE_BYTES
        line = b"" if is_too_long else b"".join(self._partial)
        self._partial.clear()
        if is_too_long:
            self.skip_line(self._line_start, end - self._line_start)
        else:
            self.take_line(line, self._line_start)


class LineChecker(Checker):
    """A checker whose state is a `LineReader`."""

    def __init__(self, reader: LineReader) -> None:
        self._reader = reader

    @property
    def is_open_ended(self) -> bool:
        return self._reader.has_partial_line

    @property
    def is_finished(self) -> bool:
        return self._reader.ended_mid_line

    def feed(self, data: bytes) -> None:
        self._reader.feed(data)

    def finish(self) -> None:
        self._reader.finish()
