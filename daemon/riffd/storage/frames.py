"""The archive's zstd frames: compression, random access to a version, and salvage of a damaged file."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO

import zstandard

from riffd.base.durable import StrPath
from riffd.base.errors import RiffdError
from riffd.base.source import CHUNK_BYTES
from riffd.storage.manifest import Version

SEEK_POINT_BYTES = 4 << 20
_PIECE_BYTES = 256
"""How many bytes at a time go to a decompressor that has no output limit. They expand to 8 MiB at most."""
_CHECKSUM_BYTES = 4


class DamagedArchiveError(RiffdError):
    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"the archived copy {path} {cause}; `riffd verify` checks the whole archive")


def compress(data: bytes) -> bytes:
    """Return one frame with a checksum. The `zstd` command reads any number of concatenated frames."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)


def compress_all(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Like `compress`, but streaming, for more data than fits in memory."""
    frame = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
    yield from map(frame.compress, parts)
    yield frame.flush()


def decompress(frames: bytes) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True).read()


class StoredVersion:
    """A source over an archived version. Reading forwards is fast; reading backwards restarts at a seek point."""

    def __init__(self, file: BinaryIO, version: Version, size: int, seek_point: tuple[int, int]) -> None:
        self.size = size
        self._file = file
        # Healing a version rewrites its frames, so an older seek point may fall inside a frame.
        is_frame = any(seek_point) and os.pread(file.fileno(), 4, seek_point[1]) == zstandard.FRAME_HEADER
        self._seek_points = sorted({(0, 0), *version.seek_points, seek_point if is_frame else (0, 0)})
        self._reader: zstandard.ZstdDecompressionReader | None = None
        self._start = 0
        self._buffer = b""

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        parts = []
        while offset < end:
            if not self._start <= offset < self._start + len(self._buffer):
                self._load(offset)
            parts.append(self._buffer[offset - self._start : end - self._start])
            offset += len(parts[-1])
        return b"".join(parts)

    def _load(self, offset: int) -> None:
        point, frame = self._seek_points[bisect_right(self._seek_points, offset, key=lambda each: each[0]) - 1]
        if self._reader is None or offset < self._start or point > self._start + len(self._buffer):
            self._file.seek(frame, os.SEEK_SET)
            decompressor = zstandard.ZstdDecompressor()
            self._reader = decompressor.stream_reader(self._file, read_across_frames=True, closefd=False)
            self._start, self._buffer = point, b""
        while self._start + len(self._buffer) <= offset:
            self._start += len(self._buffer)
            try:
                self._buffer = self._reader.read(min(CHUNK_BYTES, self.size - self._start))
            except zstandard.ZstdError as error:
                raise DamagedArchiveError(self._file.name, f"is corrupt ({error})") from None
            if not self._buffer:
                raise DamagedArchiveError(self._file.name, "is cut short")


@contextmanager
def open_version(
    path: StrPath, version: Version, size: int | None = None, seek_point: tuple[int, int] = (0, 0)
) -> Iterator[StoredVersion]:
    if not os.path.isfile(path):
        raise DamagedArchiveError(path, "is missing")
    with open(path, "rb", buffering=0) as file:
        yield StoredVersion(file, version, version.size if size is None else size, seek_point)


def unpacked(path: Path) -> Iterator[bytes]:
    """Yield all readable content of a file, ignoring its index. After damage, reading resumes at the next frame."""
    done = 0
    try:
        with path.open("rb") as file:
            reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            while data := reader.read(CHUNK_BYTES):
                done += len(data)
                yield data
    except zstandard.ZstdError:
        with path.open("rb") as file:
            for start, end in pairwise([*_frame_starts(file), os.fstat(file.fileno()).st_size]):
                for data in _salvage_frame(file, start, end):
                    yield data[done:]
                    done = max(0, done - len(data))


def _frame_starts(file: BinaryIO) -> Iterator[int]:
    for offset in range(0, os.fstat(file.fileno()).st_size, CHUNK_BYTES):
        data = os.pread(file.fileno(), CHUNK_BYTES + len(zstandard.FRAME_HEADER) - 1, offset)
        yield from (offset + match.start() for match in re.finditer(re.escape(zstandard.FRAME_HEADER), data))


def _salvage_frame(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    """Yield a frame's content up to its damage. The checksum is fed separately, as a failing piece yields nothing."""
    frame, checksum = zstandard.ZstdDecompressor().decompressobj(), end - _CHECKSUM_BYTES
    file.seek(start)
    with suppress(zstandard.ZstdError):
        for first, last in pairwise(chain(range(start, checksum, _PIECE_BYTES), [checksum, end])):
            if data := frame.decompress(file.read(last - first)):
                yield data


def scan_intact_frames(path: Path, number: int) -> Version:
    """Compute the version that a file's leading intact frames make up, without using an index."""
    hasher, size, stored, seek_points, unused = sha256(), 0, 0, list[tuple[int, int]](), b""
    with path.open("rb") as file, suppress(zstandard.ZstdError):
        while True:
            frame, with_frame, frame_size = zstandard.ZstdDecompressor().decompressobj(), hasher.copy(), 0
            while not frame.eof and (piece := unused or file.read(_PIECE_BYTES)):
                with_frame.update(data := frame.decompress(piece))
                frame_size += len(data)
                unused = frame.unused_data
            if not frame.eof:
                break
            if size - (seek_points[-1][0] if seek_points else 0) >= SEEK_POINT_BYTES:
                seek_points.append((size, stored))
            hasher, size, stored = with_frame, size + frame_size, file.tell() - len(unused)
    return Version(number, size, stored, hasher.hexdigest(), path.stat().st_mtime, seek_points=tuple(seek_points))
