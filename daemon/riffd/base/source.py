"""Random access to a file's bytes, wherever they are kept."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Protocol

CHUNK_BYTES = 1 << 20


class Source(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...


class BytesSource:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


def chunks(source: Source, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    end = source.size if end is None else end
    while start < end and (data := source.read(start, min(CHUNK_BYTES, end - start))):
        start += len(data)
        yield data


def digest(source: Source, end: int | None = None) -> str:
    hasher = sha256()
    for data in chunks(source, 0, end):
        hasher.update(data)
    return hasher.hexdigest()


def lines(source: Source, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield each line's offset and bytes. Only 0x0A ends a line, and it stays on the line."""
    held: list[bytes] = []
    for data in chunks(source, start):
        position = 0
        while end := data.find(b"\n", position) + 1:
            line = data[position:end]
            if held:
                line = b"".join([*held, line])
                held.clear()
            yield start, line
            start += len(line)
            position = end
        if position < len(data):
            held.append(data[position:])
    if held:
        yield start, b"".join(held)


def is_append(size_before: int, size_after: int, offsets: Iterable[int]) -> bool:
    """Whether edits at these offsets can be applied as one appending write.

    Filling an empty file with more than one chunk, such as a whole transcript, does not count.
    """
    return all(offset == size_before for offset in offsets) and (size_before > 0 or size_after <= CHUNK_BYTES)
