"""How much of the disk riffd uses, how much is free, and the reserve that lets it erase when nothing is."""

import os
import shutil
import stat
from contextlib import suppress
from typing import NamedTuple

from riffd.base import durable
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version

_LOW_BYTES, _LOW_SHARE = 1_000_000_000, 0.1
_FULL_SHARE_OF_LOW = 1 / 16
_RESERVE_BYTES = 256 << 10
_ALWAYS_MEASURED_BYTES = 4 << 20
"""A transcript of this size has checkpoints, which come and go while its versions stay the same."""


class Space(NamedTuple):
    free: int
    low_mark: int

    @property
    def is_low(self) -> bool:
        """Caches stop growing."""
        return self.free < self.low_mark

    @property
    def is_full(self) -> bool:
        """Caches are deleted, to leave the rest to transcripts and their archive."""
        return self.free < self.low_mark * _FULL_SHARE_OF_LOW


class Disk:
    """The file system of the data folder."""

    def __init__(self, data: DataFolder, catalog: Catalog) -> None:
        self._folder, self._catalog = data.path, catalog
        self._reserve = data.path / "reserve"
        self._measured: dict[str, tuple[list[Version], int]] = {}

    def space(self) -> Space:
        total, _, free = shutil.disk_usage(self._folder)
        return Space(free, min(_LOW_BYTES, int(total * _LOW_SHARE)) if total else 0)

    def keep_reserve(self) -> None:
        """An erasure is journalled before it deletes anything, and so needs some room even on a full disk."""
        if not self._reserve.exists() and (space := self.space()).free > space.low_mark + 2 * _RESERVE_BYTES:
            with suppress(OSError):  # The bytes are random, so that a compressing file system reserves them too.
                durable.write_durably(self._reserve, [os.urandom(_RESERVE_BYTES)], sync=False)

    def release_reserve(self) -> None:
        durable.remove(self._reserve)

    def usage(self) -> tuple[dict[str, int], list[tuple[Entry, int]]]:
        """Return the size of each file and folder in the data folder, and of each entry. Call it off the event loop."""
        measured = {entry.key: (entry, self._measure(entry)) for entry in self._catalog.entries.values()}
        self._measured = {key: result for key, (_, result) in measured.items()}
        entries = [(entry, size) for entry, (_, size) in measured.values()]
        archive, unlisted = self._catalog.folder, list(self._catalog.without_index)
        sizes = {name: _allocated(self._folder / name) for name in os.listdir(self._folder) if name != archive.name}
        sizes[archive.name] = sum(size for _, size in entries) + sum(_allocated(archive / key) for key in unlisted)
        return sizes, entries

    def _measure(self, entry: Entry) -> tuple[list[Version], int]:
        """The archive replaces an entry's list of versions with each change, including each repair."""
        known, versions = self._measured.get(entry.key), entry.versions
        if known and known[0] is versions and not (versions and versions[-1].size >= _ALWAYS_MEASURED_BYTES):
            return known
        return versions, _allocated(f"{self._catalog.folder}/{entry.key}")


def _allocated(path: durable.StrPath) -> int:
    size = 0
    try:
        size = (status := os.lstat(path)).st_blocks * 512
        for name in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():
            size += _allocated(f"{path}/{name}")
    except OSError:  # The database engine may merge and delete its files at any time.
        return size
    return size
