"""Lists and opens files, and reads a file's new bytes after verifying that the earlier ones are still there."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

import zstandard

from riffd.base.durable import StrPath, opened
from riffd.base.errors import RiffdError
from riffd.base.source import CHUNK_BYTES, Source, chunks

COMPRESSED_SUFFIX = ".zst"
"""The suffix that a client adds to the name of a transcript that it has compressed."""
_EDGE_BYTES = 8192


class FileStamp(NamedTuple):
    """A file's bytes are unchanged while its stamp is. A repair restores the mtime, but nothing restores the ctime."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class OpenFile:
    """A file as it was when it was opened. Bytes that are appended later lie beyond `size`."""

    def __init__(self, path: str, descriptor: int) -> None:
        self.path = path
        self.descriptor = descriptor
        self.status = os.fstat(descriptor)
        self.stamp = FileStamp.of(self.status)

    @cached_property
    def size(self) -> int:
        return self.status.st_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, max(0, min(size, self.size - offset)), offset)

    def now(self) -> "OpenFile":
        return type(self)(self.path, self.descriptor)


class _CompressedFile(OpenFile):
    """Reads a compressed file's decompressed bytes by blocks. Seeking before the current block restarts the stream."""

    def __init__(self, path: str, descriptor: int) -> None:
        super().__init__(path, descriptor)
        self._restart()

    def _restart(self) -> None:
        os.lseek(self.descriptor, 0, os.SEEK_SET)
        packed = io.FileIO(self.descriptor, closefd=False)
        self._reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        self._start, self._block = 0, b""

    def _advance(self) -> bool:
        try:
            block = self._reader.read(CHUNK_BYTES)
        except zstandard.ZstdError as error:
            self._restart()
            raise RiffdError(f"{self.path} cannot be unpacked: {error}") from None
        if block:
            self._start, self._block = self._start + len(self._block), block
        return bool(block)

    @cached_property
    def size(self) -> int:
        while self._advance():
            pass
        return self._start + len(self._block)

    def read(self, offset: int, size: int) -> bytes:
        if offset < self._start:
            self._restart()
        parts, end = [], offset + size
        while True:
            parts.append(self._block[max(0, offset - self._start) : max(0, end - self._start)])
            if end <= self._start + len(self._block) or not self._advance():
                return b"".join(parts)


def is_compressed(path: str) -> bool:
    return path.endswith(f".jsonl{COMPRESSED_SUFFIX}")


@contextmanager
def open_file(path: StrPath) -> Iterator[OpenFile]:
    with opened(path, os.O_RDONLY) as descriptor:
        file = (_CompressedFile if is_compressed(os.fspath(path)) else OpenFile)(os.fspath(path), descriptor)
        if not stat.S_ISREG(file.status.st_mode):
            raise RiffdError(f"{path} is not a regular file")
        yield file


class Tail:
    """A read position in a file. It keeps the file's first bytes and those before the position, to detect a rewrite."""

    def __init__(self) -> None:
        self.offset = 0
        self._stamp: FileStamp | None = None
        self._first = b""
        self._last = b""

    @classmethod
    def at(cls, file: OpenFile, offset: int) -> "Tail":
        tail, edge = cls(), min(offset, _EDGE_BYTES)
        tail.offset, tail._first, tail._last = offset, file.read(0, edge), file.read(offset - edge, edge)
        return tail

    def continues_in(self, file: OpenFile) -> bool:
        """Whether the file is unchanged or only appended to. A file that changed without growing was rewritten."""
        if self._stamp is None or file.stamp.inode != self._stamp.inode:
            return False
        return (file.size > self.offset or file.stamp == self._stamp) and self._edges_match(file)

    def _edges_match(self, source: Source) -> bool:
        first = source.read(0, len(self._first))
        return first == self._first and source.read(self.offset - len(self._last), len(self._last)) == self._last

    def read(self, file: OpenFile) -> Iterator[bytes]:
        self._stamp = file.stamp
        for data in chunks(file, self.offset):
            if self.offset < _EDGE_BYTES:
                self._first += data[: _EDGE_BYTES - self.offset]
            self._last = (self._last + data[-_EDGE_BYTES:])[-_EDGE_BYTES:]
            self.offset += len(data)
            yield data


def walk(folder: StrPath, on_error: Callable[[OSError], None]) -> Iterator[os.DirEntry[str]]:
    """Yield every regular file below a folder. Symlinks are not followed, since they may lead anywhere."""
    folders = [os.fspath(folder)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        yield entry
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(error)


def bytes_in(folder: str) -> int:
    size = 0
    for file in walk(folder, lambda _: None):
        with suppress(OSError):  # The database engine may merge and delete its files at any time.
            size += file.stat().st_size
    return size
