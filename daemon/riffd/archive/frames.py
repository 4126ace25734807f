"""Reads an archived version at any offset."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

import zstandard

from riffd.archive.entry import Version
from riffd.errors import RiffdError
from riffd.transcript.source import CHUNK_BYTES

MARK_BYTES = 4 << 20
_PIECE_BYTES = 1 << 16


class DamagedArchiveError(RiffdError):
    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"the archived copy {path} {cause}; `riffd verify` checks the whole archive")


def compress(data: bytes) -> bytes:
    """One frame with a checksum. Plain `zstd` reads any number of them in a row."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)


def decompress(frames: bytes) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True).read()


class StoredVersion:
    """A source that is quick to read forwards. Reading backwards starts again from the nearest mark."""

    def __init__(self, file: BinaryIO, version: Version, size: int, extra_mark: tuple[int, int]) -> None:
        self.size = size
        self._file = file
        # A version that was healed has other frames, and a mark from before that points into one.
        is_frame = any(extra_mark) and os.pread(file.fileno(), 4, extra_mark[1]) == zstandard.FRAME_HEADER
        self._marks = sorted({(0, 0), *version.marks, extra_mark if is_frame else (0, 0)})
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
        mark, frame = self._marks[bisect_right(self._marks, offset, key=lambda each: each[0]) - 1]
        if self._reader is None or offset < self._start or mark > self._start + len(self._buffer):
            self._file.seek(frame, os.SEEK_SET)
            decompressor = zstandard.ZstdDecompressor()
            self._reader = decompressor.stream_reader(self._file, read_across_frames=True, closefd=False)
            self._start, self._buffer = mark, b""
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
    path: Path, version: Version, size: int | None = None, extra_mark: tuple[int, int] = (0, 0)
) -> Iterator[StoredVersion]:
    if not path.is_file():
        raise DamagedArchiveError(path, "is missing")
    with path.open("rb", buffering=0) as file:
        yield StoredVersion(file, version, version.size if size is None else size, extra_mark)


def survey(path: Path, number: int) -> Version:
    """The version that a file's leading intact frames make up, worked out without an index."""
    hasher, size, stored, marks, unused = sha256(), 0, 0, list[tuple[int, int]](), b""
    with path.open("rb") as file, suppress(zstandard.ZstdError):
        while True:
            frame, parts = zstandard.ZstdDecompressor().decompressobj(), []
            while not frame.eof and (piece := unused or file.read(_PIECE_BYTES)):
                parts.append(frame.decompress(piece))
                unused = frame.unused_data
            if not frame.eof:
                break
            if size - (marks[-1][0] if marks else 0) >= MARK_BYTES:
                marks.append((size, stored))
            hasher.update(data := b"".join(parts))
            size, stored = size + len(data), file.tell() - len(unused)
    return Version(number, size, stored, hasher.hexdigest(), path.stat().st_mtime, marks=tuple(marks))
