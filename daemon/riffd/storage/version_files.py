"""Reads the archived versions of a file. It needs only the file's manifest, so another process can use it too."""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from riffd.base.source import chunks
from riffd.storage.frames import DamagedArchiveError, StoredVersion, open_version
from riffd.storage.manifest import Manifest, Version


class VersionFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path_of(self, entry: Manifest, version: Version) -> Path:
        return Path(self._file_of(entry, version))

    def _file_of(self, entry: Manifest, version: Version) -> str:
        """Return the path as a string, because constructing a `Path` costs more than opening the file."""
        return f"{self.folder}/{entry.key}/{version.number}.zst"

    def open(
        self, entry: Manifest, version: Version, size: int | None = None, seek_point: tuple[int, int] = (0, 0)
    ) -> AbstractContextManager[StoredVersion]:
        return open_version(self._file_of(entry, version), version, size, seek_point)

    def starts_with(self, entry: Manifest, version: Version, size: int, sha256: str) -> bool:
        """Whether the version starts with `size` bytes that have this hash."""
        return deque(self.checking(entry, version, size, sha256), maxlen=1)[0]

    def checking(self, entry: Manifest, version: Version, size: int, sha256: str) -> Iterator[bool]:
        """Run the check of `starts_with` incrementally, yielding after each chunk. The last value is the result."""
        hasher = hashlib.sha256()
        with suppress(DamagedArchiveError), self.open(entry, version, size) as stored:
            for data in chunks(stored):
                hasher.update(data)
                yield False
        yield hasher.hexdigest() == sha256
