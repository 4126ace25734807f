"""Edits to a transcript as data: byte ranges to replace, and a view of the result."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from riffd.base.source import CHUNK_BYTES, Source, chunks, is_append


def bounded_lines(source: Source, limit: int) -> Iterator[tuple[range, bytes | None]]:
    """Yield each line's span and bytes. A line longer than `limit` is never held in memory, and its bytes are None."""
    start, end, held = 0, 0, list[bytes]()
    for data in chunks(source):
        position = 0
        while position < len(data):
            stop = data.find(b"\n", position) + 1 or len(data)
            held.append(data[position:stop])
            end, position = end + stop - position, stop
            if end - start > limit:
                held.clear()
            if data.endswith(b"\n", 0, stop):
                yield range(start, end), b"".join(held) or None
                start, held = end, []
    if start < end:
        yield range(start, end), b"".join(held) or None


class Excerpt:
    """A range of a source's bytes that is read lazily, since it may be a whole transcript."""

    def __init__(self, source: Source, span: range) -> None:
        self._source = source
        self._span = span

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, part: slice) -> "Excerpt":
        return Excerpt(self._source, self._span[part])

    def __bytes__(self) -> bytes:
        return self._source.read(self._span.start, len(self._span))


_Piece = range | bytes | Excerpt


class Splice(NamedTuple):
    """Put `data` in place of the `size` bytes at `offset`."""

    offset: int
    size: int
    data: bytes | Excerpt


class Patched:
    """A view of a source with splices applied. The unchanged bytes are not copied."""

    def __init__(self, base: Source, splices: Sequence[Splice] = ()) -> None:
        self.base = base
        self.splices = tuple(splices)
        self._pieces = _apply_splices([range(base.size)], self.splices)
        self._starts = [0, *accumulate(map(len, self._pieces))]
        self.size = self._starts[-1]

    def read(self, offset: int, size: int) -> bytes:
        parts = []
        end = min(offset + size, self.size)
        index = bisect_right(self._starts, offset) - 1
        while offset < end:
            start = self._starts[index]
            piece = self._pieces[index][offset - start : end - start]
            parts.append(self.base.read(piece.start, len(piece)) if isinstance(piece, range) else bytes(piece))
            offset += len(piece)
            index += 1
        return b"".join(parts)

    def then(self, splices: Sequence[Splice]) -> "Patched":
        """Apply more splices, given in this source's offsets, and express all of them against the base."""
        merged, position, inserted = [], 0, list[bytes]()
        for piece in [*_apply_splices(self._pieces, splices), range(self.base.size, self.base.size)]:
            if not isinstance(piece, range):
                inserted.append(bytes(piece))
                continue
            if inserted or piece.start > position:
                merged.append(Splice(position, piece.start - position, b"".join(inserted)))
            position, inserted = piece.stop, []
        return Patched(self.base, merged)

    def inserted(self) -> Iterator[bytes]:
        """Yield the bytes that the splices insert, in pieces of bounded size."""
        for _, _, data in self.splices:
            yield from (bytes(data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES))

    @property
    def only_appends(self) -> bool:
        return is_append(self.base.size, self.size, (splice.offset for splice in self.splices))


def overwritten(pieces: Iterable[bytes], splices: Iterable[Splice]) -> Iterator[bytes]:
    """Apply splices to a stream that cannot seek. They must be in order, and must not change any length."""
    remaining, start = iter(splices), 0
    splice = next(remaining, None)
    for piece in pieces:
        result, end = bytearray(piece), start + len(piece)
        while splice is not None and splice.offset < end:
            first, last = max(start, splice.offset), min(end, splice.offset + splice.size)
            result[first - start : last - start] = bytes(splice.data[first - splice.offset : last - splice.offset])
            if splice.offset + splice.size > end:
                break
            splice = next(remaining, None)
        yield bytes(result)
        start = end


def _apply_splices(pieces: Iterable[_Piece], splices: Sequence[Splice]) -> list[_Piece]:
    """Apply splices, which are in order and do not overlap, to the concatenation of `pieces`."""
    remaining = list(pieces)[::-1]

    def take(size: int) -> list[_Piece]:
        taken = []
        while size > 0 and remaining:
            piece = remaining.pop()
            if len(piece) > size:
                remaining.append(piece[size:])
            taken.append(piece[:size])
            size -= len(piece)
        return taken

    result: list[_Piece] = []
    position = 0
    for splice in splices:
        result += take(splice.offset - position)
        take(splice.size)
        result.append(splice.data)
        position = splice.offset + splice.size
    return [piece for piece in [*result, *reversed(remaining)] if piece]
