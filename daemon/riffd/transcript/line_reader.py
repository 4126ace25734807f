"""Splits bytes into numbered lines as they arrive. A checker's state builds on this."""

from abc import ABC, abstractmethod
from typing import Final, Self

from riffd.base.source import Source, chunks
from riffd.transcript.checker import Checker

MAX_LINE_BYTES: Final = 512 << 20


class LineReader(ABC):
    """An incremental line splitter. Its cost is linear, and its lines do not depend on how the bytes are chunked."""

    def __init__(self) -> None:
        self.size = 0
        self.lines = 0
        """The number of lines so far. During `take_line`, this is the current line's number."""
        self.ended_mid_line = False
        self._line_start = 0
        self._partial: list[bytes] = []

    @classmethod
    def of(cls, source: Source) -> Self:
        """Return a reader that has been fed the whole source and finished."""
        reader = cls()
        for data in chunks(source):
            reader.feed(data)
        reader.finish()
        return reader

    @abstractmethod
    def take_line(self, raw: bytes | memoryview, offset: int) -> None:
        """Process one line. `raw` has no newline, and must not be kept after the call."""

    @abstractmethod
    def skip_line(self, offset: int, size: int) -> None:
        """This is called instead of `take_line` for a line that is too long to hold in memory."""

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
        """Process a partial last line, since the writer has exited. If there was one, do not call `feed` again."""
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
