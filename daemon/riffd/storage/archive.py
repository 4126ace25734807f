"""The archive: a folder for each file, holding its index, its versions and the patches of its repairs."""

import hashlib
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import zstandard
from msgspec.structs import force_setattr, replace

from riffd.base import durable
from riffd.base.dictionaries import SharedDict
from riffd.base.errors import RiffdError
from riffd.base.source import Source, chunks
from riffd.storage.data_folder import DamageLog
from riffd.storage.frames import (
    SEEK_POINT_BYTES,
    StoredVersion,
    compress,
    compress_all,
    open_version,
    scan_intact_frames,
)
from riffd.storage.manifest import Manifest, Version
from riffd.storage.version_files import VersionFiles

# The main index is rewritten on every append, too often to fsync. The spare is fsynced when durability matters.
INDEX_NAMES = ("index.json", "index.spare.json")
_VERSION_NAME = re.compile(r"([1-9]\d*)\.zst")
_EMPTY_VERSION = Version(0, 0, 0, "", 0.0)
_M = TypeVar("_M", bound=Manifest)


class Appender:
    """Tracks the read position in a file that has only grown, so that archiving an append reads only the new bytes."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.offset, self.hasher = 0, hashlib.sha256()
        self.version: Version | None = None

    def read(self, file: Source, end: int | None = None) -> Iterator[bytes]:
        for data in chunks(file, self.offset, end):
            self.hasher.update(data)
            self.offset += len(data)
            yield data


class Archive(VersionFiles, Generic[_M]):
    """The archived versions and patches of all files. The constructor writes nothing."""

    def __init__(self, folder: Path, damage: DamageLog, manifest_type: type[_M]) -> None:
        super().__init__(folder)
        self.entries: SharedDict[str, _M] = SharedDict()
        self.without_index: set[str] = set()
        """The folders in which neither index can be read."""
        self.loaded_from_spare: list[_M] = []
        """The entries that were loaded from their spare index, which may be out of date."""
        self._damage = damage
        self._decode = msgspec.json.Decoder(manifest_type).decode
        self._appending: set[str] = set()
        for key in (name for name in (os.listdir(folder) if folder.exists() else ()) if not name.startswith(".")):
            if (entry := self.read_index(key, INDEX_NAMES[0])) is None:
                if (entry := self.read_index(key, INDEX_NAMES[1])) is None:
                    self.without_index.add(key)
                    continue
                self.loaded_from_spare.append(entry)
            self.entries[key] = entry

    def read_index(self, key: str, name: str) -> _M | None:
        try:
            with open(f"{self.folder}/{key}/{name}", "rb", buffering=0) as index:
                entry = self._decode(data := index.readall())
        except (OSError, UnicodeDecodeError, msgspec.DecodeError):
            return None
        return entry if entry.key == key and not durable.fails_checksum(data) else None

    def copies_without_index(self, paths: Iterable[str]) -> dict[str, str]:
        """Map the key of each folder without an index to the path among `paths` that it was created for."""
        return {key: path for path in paths for key in islice(_keys_for(path), 4) if key in self.without_index}

    def new_key(self, path: str, retired: Container[str]) -> str:
        return next(
            key
            for key in _keys_for(path)
            if not any(key in keys for keys in (self.entries, self.without_index, retired))
        )

    def _set(self, entry: _M, **fields: object) -> None:
        for name, value in fields.items():
            force_setattr(entry, name, value)

    def note_verified(self, entry: _M) -> None:
        self._set(entry, verified_at=time.time())

    def count_messages(self, entry: _M, found: Version) -> int:
        """Return the number of messages in a version that was missing from the index."""
        return 0

    def save(self, entry: _M, *, sync: bool = False) -> None:
        """Write the entry's index. Pass `sync` if the entry could not be rebuilt from its file."""
        index = [durable.with_checksum(msgspec.json.encode(entry))]
        main, spare = (f"{self.folder}/{entry.key}/{name}" for name in INDEX_NAMES)
        if sync or not os.path.exists(spare):
            self._make_folder(entry)
            durable.write_durably(spare, index, sync=sync, scratch=self.folder)
        durable.write_durably(main, index, sync=False, scratch=self.folder)

    def _make_folder(self, entry: _M) -> None:
        """Parent folders are never created, so that a deleted data folder is not partly recreated."""
        if not os.path.isdir(folder := f"{self.folder}/{entry.key}"):
            os.mkdir(folder, 0o700)

    def remove(self, key: str) -> None:
        self.without_index.discard(key)
        self.entries.pop(key, None)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder / key)

    def update(self, entry: _M, file: Source, appender: Appender, messages: int) -> Iterator[None]:
        """Archive the new bytes, yielding after each chunk. Any change but an append starts a new version.

        The entry changes only at the end, and the caller saves it.
        """
        if appender.version is None or not self._is_as_written(entry, appender.version):
            self.recover_unlisted(entry)
        if (version := entry.current) and getattr(self._stat(entry, version), "st_size", None) != version.stored:
            version = None
        if version is None or version is not appender.version:
            appender.reset()
            if version is not None and version.size <= file.size:
                for _ in appender.read(file, version.size):
                    yield
            if version is None or appender.hasher.hexdigest() != version.sha256:
                appender.reset()
                version = None
        appender.version = version
        if appender.offset < file.size:
            yield from self._append(entry, file, appender, messages)

    def _stat(self, entry: _M, version: Version) -> os.stat_result | None:
        try:
            return os.stat(self._file_of(entry, version))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _is_as_written(self, entry: _M, version: Version) -> bool:
        status = self._stat(entry, version)
        written_at = max(version.saved_at, entry.verified_at)
        return status is not None and status.st_size == version.stored and status.st_ctime <= written_at

    def _files_of(self, entry: _M) -> dict[int, os.stat_result]:
        try:
            with os.scandir(f"{self.folder}/{entry.key}") as files:
                return {int(name[1]): file.stat() for file in files if (name := _VERSION_NAME.fullmatch(file.name))}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def looks_unmodified(self, entry: _M) -> bool:
        """Compare sizes and timestamps only. This does not detect bit rot."""
        has_no_others = len(self._files_of(entry)) == len(entry.versions)
        return has_no_others and all(self._is_as_written(entry, version) for version in entry.versions)

    def recover_unlisted(self, entry: _M) -> None:
        """Add every intact frame that is missing from the index, which lags after a crash or a rollback."""
        if entry.key in self._appending:
            return
        if not all(self._is_as_written(entry, version) for version in entry.versions):
            self._set(entry, verified_at=0.0)  # The next append would hide the outside modification.
        for number, status in sorted(self._files_of(entry).items()):
            self._set(entry, last_number=max(entry.last_number, number))
            if status.st_size <= ((listed := entry.version(number)) or _EMPTY_VERSION).stored:
                continue
            found = scan_intact_frames(path := self.folder / entry.key / f"{number}.zst", number)
            if found.stored > (listed or _EMPTY_VERSION).stored and (
                not listed or self.starts_with(entry, found, listed.size, listed.sha256)
            ):
                self._list(entry, listed := replace(found, messages=self.count_messages(entry, found)))
            if status.st_size > found.stored == (listed or _EMPTY_VERSION).stored:
                self._truncate_after(entry, path, found)

    def shorten_to_its_file(self, entry: _M, version: Version) -> bool:
        """If the index lists more than the version's file holds, list what it does hold. Return whether it did so.

        A file that holds anything but intact frames and the start of one more is damaged, and is left as it is.
        """
        if (size := getattr(self._stat(entry, version), "st_size", 0)) >= version.stored:
            return False
        path, kept = self.path_of(entry, version), []
        if size:
            found = scan_intact_frames(path, version.number)
            if not found.stored or _has_frame_after(path, found.stored):
                return False
            if found.stored < size:
                shutil.copy(path, path.with_suffix(f".damaged-{time.time_ns():x}"))
                os.truncate(path, found.stored)
            kept = [replace(found, saved_at=version.saved_at, messages=self.count_messages(entry, found))]
        self._set(
            entry, versions=[each for other in entry.versions for each in (kept if other is version else [other])]
        )
        return True

    def _truncate_after(self, entry: _M, path: Path, intact: Version) -> None:
        """Truncate a version's file after its intact frames.

        A crash leaves one partial frame, whose bytes are still in the source file. Any other tail may be the last copy
        of its bytes, so it is set aside first.
        """
        is_in_the_file = os.path.isfile(entry.path) and os.path.getsize(entry.path) > intact.size
        if not is_in_the_file or _has_frame_after(path, intact.stored):
            self.set_aside(path)
        os.truncate(path, intact.stored) if intact.stored else durable.remove(path)

    def set_aside(self, path: Path) -> None:
        shutil.copy(path, aside := path.with_suffix(f".damaged-{time.time_ns():x}"))
        self._damage.note(
            "archive", f"{path} was damaged, and held more than its index says; see {aside}", healed=False
        )

    def _list(self, entry: _M, version: Version) -> None:
        others = (other for other in entry.versions if other.number != version.number)
        self._set(entry, versions=sorted([*others, version], key=lambda each: each.number))
        self._set(entry, last_number=max(entry.last_number, version.number))

    def _append(self, entry: _M, file: Source, appender: Appender, messages: int) -> Iterator[None]:
        """Extend the appender's version, or start a new version if the appender has none."""
        base = appender.version or replace(_EMPTY_VERSION, number=entry.last_number + 1)
        appender.version = None  # Until the copy is complete, the appender is ahead of the archive.
        size, stored, seek_points = base.size, base.stored, list(base.seek_points)
        if not stored:
            self._make_folder(entry)
        with durable.opened(self._file_of(entry, base), os.O_WRONLY | os.O_CREAT | os.O_APPEND) as descriptor:
            self._appending.add(entry.key)
            try:
                for data in appender.read(file):
                    if size - (seek_points[-1][0] if seek_points else 0) >= SEEK_POINT_BYTES:
                        seek_points.append((size, stored))
                    frame = compress(data)
                    durable.write_all(descriptor, frame)
                    size, stored = size + len(data), stored + len(frame)
                    yield
            except BaseException:
                os.ftruncate(descriptor, base.stored)  # A partial frame would make `zstd` fail.
                if not base.stored:
                    durable.remove(self.path_of(entry, base))
                raise
            finally:
                self._appending.discard(entry.key)
        sha256 = appender.hasher.hexdigest()
        appender.version = Version(base.number, size, stored, sha256, time.time(), messages, tuple(seek_points))
        self._list(entry, appender.version)

    def rewrite(self, entry: _M, version: Version, source: Source) -> None:
        """Rebuild a version's file from a source that starts with the version's bytes."""
        path = self.path_of(entry, version)
        if (status := self._stat(entry, version)) is not None and status.st_size > version.stored:
            self.set_aside(path)
        self._make_folder(entry)
        durable.write_durably(path, map(compress, chunks(source, 0, version.size)), scratch=self.folder)
        self._list(
            entry,
            replace(scan_intact_frames(path, version.number), saved_at=version.saved_at, messages=version.messages),
        )
        self.save(entry, sync=True)

    def archive_durably(self, entry: _M, file: Source, sha256: str, messages: int) -> Version:
        """Archive the file, and return a version that is durable and has been read back as exactly these bytes."""
        # If the existing copy is corrupt, a new version is written.
        for copying in (
            self.update(entry, file, Appender(), messages),
            self._append(entry, file, Appender(), messages),
        ):
            deque(copying, maxlen=0)
            if (version := entry.current) is not None and self.starts_with(entry, version, file.size, sha256):
                break
        else:
            raise RiffdError("it changed while its original was being saved")
        durable.flush(self.path_of(entry, version))
        self.save(entry, sync=True)
        durable.flush(self.folder)
        return version

    def is_intact(self, entry: _M, version: Version) -> bool:
        if (status := self._stat(entry, version)) is None or status.st_size < version.stored:
            return False
        return self.starts_with(entry, version, version.size, version.sha256)

    def save_patch(self, entry: _M, change_id: str, parts: Iterable[bytes]) -> None:
        """Store the bytes that a repair inserts. They may quote the conversation, so they cannot go in the journal."""
        durable.write_durably(self.patch_path(entry.key, change_id), compress_all(parts), scratch=self.folder)

    def open_patch(self, entry: _M, change_id: str, size: int) -> AbstractContextManager[StoredVersion]:
        return open_version(self.patch_path(entry.key, change_id), _EMPTY_VERSION, size)

    def patch_ids(self, entry: _M) -> list[str]:
        return [path.stem.removeprefix("patch-") for path in (self.folder / entry.key).glob("patch-*.zst")]

    def drop_patch(self, key: str, change_id: str) -> None:
        durable.remove(self.patch_path(key, change_id))

    def patch_path(self, key: str, change_id: str) -> Path:
        return self.folder / key / f"patch-{change_id}.zst"

    def checkpoint_path(self, key: str, name: str) -> Path:
        return self.folder / key / f"checkpoint-{name}"

    def erase_checkpoints(self, key: str) -> None:
        for path in list((self.folder / key).glob("checkpoint-*")):
            durable.remove(path)

    def drop_version(self, entry: _M, version: Version) -> None:
        self.erase_checkpoints(entry.key)
        self._set(entry, versions=[other for other in entry.versions if other is not version])
        self.save(entry, sync=True)
        durable.remove(self.path_of(entry, version))

    @property
    def stored_bytes(self) -> int:
        return sum(version.stored for entry in self.entries.values() for version in entry.versions)


def _has_frame_after(path: Path, offset: int) -> bool:
    with path.open("rb") as file:
        file.seek(offset + 1)
        return zstandard.FRAME_HEADER in file.read()


def _keys_for(path: str) -> Iterator[str]:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", os.path.basename(path).partition(".")[0])[:48]
    return (f"{name}.{hashlib.sha256(f'{path}{n}'.encode()).hexdigest()[:8]}" for n in count())
