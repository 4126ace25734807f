"""The archive: a folder for each file, holding its index, its versions and the patches of its repairs."""

import hashlib
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count, islice
from pathlib import Path

import msgspec
import zstandard
from msgspec.structs import replace

from riffd import durable
from riffd.archive.entry import Entry, Version
from riffd.archive.frames import (
    MARK_BYTES,
    DamagedArchiveError,
    StoredVersion,
    compress,
    decompress,
    open_version,
    survey,
)
from riffd.damage_log import DamageLog
from riffd.errors import RiffdError
from riffd.transcript.source import Source, chunks
from riffd.transcript.summary import Summary
from riffd.watch.layout import Kind
from riffd.watch.tailer import OpenFile, Tail

# The first is rewritten with every append, too often to flush. The second is flushed when it matters.
INDEX_NAMES = ("index.json", "index.spare.json")
_VERSION_NAME = re.compile(r"([1-9]\d*)\.zst")
_NOTHING = Version(0, 0, 0, "", 0.0)
_decode_entry = msgspec.json.Decoder(Entry).decode


class Appender:
    """Keeps the place in a growing file, so that an append costs its own size."""

    def __init__(self) -> None:
        self.tail = Tail()
        self.hasher = hashlib.sha256()
        self.version: Version | None = None

    def read(self, file: OpenFile, end: int | None = None) -> Iterator[bytes]:
        for data in self.tail.read(file, end):
            self.hasher.update(data)
            yield data

    def reset(self) -> None:
        self.tail, self.hasher, self.version = Tail(), hashlib.sha256(), None


class Archive:
    """Opening it only reads. `summarise` describes a version that the index has lost."""

    def __init__(self, folder: Path, damage: DamageLog, summarise: Callable[[Source], Summary]) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}
        self.without_index: set[str] = set()
        """Folders of which neither index can be read."""
        self.on_spare: list[Entry] = []
        """Entries that were loaded from their spare index, which may be behind."""
        self._damage = damage
        self._summarise = summarise
        self._by_path: dict[str, Entry] = {}
        self._appending: set[str] = set()
        for key in (name for name in os.listdir(folder) if not name.startswith(".")):
            if (entry := self.read_index(key, INDEX_NAMES[0])) is None:
                if (entry := self.read_index(key, INDEX_NAMES[1])) is None:
                    self.without_index.add(key)
                    continue
                entry.checked_with = ""
                self.on_spare.append(entry)
            self.entries[key] = self._by_path[entry.path] = entry

    def read_index(self, key: str, name: str) -> Entry | None:
        try:
            with open(f"{self.folder}/{key}/{name}", "rb", buffering=0) as index:
                entry = _decode_entry(data := index.readall())
        except (OSError, UnicodeDecodeError, msgspec.DecodeError):
            return None
        return entry if entry.key == key and not durable.fails_checksum(data) else None

    def at(self, path: str) -> Entry | None:
        return self._by_path.get(path)

    def sessions(self) -> list[Entry]:
        return [entry for entry in list(self.entries.values()) if entry.is_session]

    def belonging_to(self, main: Entry) -> list[Entry]:
        """A session's subagents and side files."""
        return [entry for entry in list(self.entries.values()) if entry is not main and entry.owner == main.path]

    def copies_without_index(self, paths: Iterable[str]) -> dict[str, str]:
        """Which of these files each folder without an index was made for."""
        return {key: path for path in paths for key in islice(_keys_for(path), 4) if key in self.without_index}

    def add(self, path: str, kind: Kind, retired_keys: Container[str] = (), key: str | None = None) -> Entry:
        taken = (self.entries, self.without_index, retired_keys)
        key = key or next(key for key in _keys_for(path) if not any(key in keys for keys in taken))
        self.without_index.discard(key)
        entry = self.entries[key] = self._by_path[path] = Entry(key, path, kind, verified_at=time.time())
        return entry

    def move(self, entry: Entry, path: str) -> None:
        del self._by_path[entry.path]
        entry.path, self._by_path[path] = path, entry

    def save(self, entry: Entry, *, sync: bool = False) -> None:
        """`sync` is for an entry that could not be made again from its file."""
        index = [durable.with_checksum(msgspec.json.encode(entry))]
        main, spare = (f"{self.folder}/{entry.key}/{name}" for name in INDEX_NAMES)
        if sync or not os.path.exists(spare):
            self._make_folder(entry)
            durable.write_durably(spare, index, sync=sync, scratch=self.folder)
        durable.write_durably(main, index, sync=False, scratch=self.folder)

    def _make_folder(self, entry: Entry) -> None:
        """Never its parents: a data folder that was deleted is not to come back in part."""
        (self.folder / entry.key).mkdir(0o700, exist_ok=True)

    def remove(self, key: str) -> None:
        self.without_index.discard(key)
        if (entry := self.entries.pop(key, None)) is not None:
            self._by_path.pop(entry.path, None)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder / key)

    def path_of(self, entry: Entry, version: Version) -> Path:
        return self.folder / f"{entry.key}/{version.number}.zst"

    def open(
        self, entry: Entry, version: Version, size: int | None = None, extra_mark: tuple[int, int] = (0, 0)
    ) -> AbstractContextManager[StoredVersion]:
        return open_version(self.path_of(entry, version), version, size, extra_mark)

    def update(self, entry: Entry, file: OpenFile, appender: Appender) -> Iterator[None]:
        """Copy what is new, pausing after each chunk. A file that has not just grown gets a new version.

        The entry changes only at the end, and the caller saves it.
        """
        if appender.version is None or not self._is_as_written(entry, appender.version):
            self.recover_unlisted(entry)
        version = entry.current if self._can_extend(entry, entry.current) else None
        if version is None or version is not appender.version or not appender.tail.continues_in(file):
            appender.reset()
            if version is not None and version.size <= file.size:
                for _ in appender.read(file, version.size):
                    yield
            if version is None or appender.hasher.hexdigest() != version.sha256:
                appender.reset()
                version = None
        appender.version = version
        if appender.tail.offset < file.size:
            yield from self._append(entry, file, appender)

    def _stat(self, entry: Entry, version: Version) -> os.stat_result | None:
        try:
            return os.stat(f"{self.folder}/{entry.key}/{version.number}.zst")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _can_extend(self, entry: Entry, version: Version | None) -> bool:
        return (
            version is not None
            and (status := self._stat(entry, version)) is not None
            and status.st_size == version.stored
        )

    def _is_as_written(self, entry: Entry, version: Version) -> bool:
        status = self._stat(entry, version)
        written_at = max(version.saved_at, entry.verified_at)
        return status is not None and status.st_size == version.stored and status.st_ctime <= written_at

    def _files_of(self, entry: Entry) -> dict[int, os.stat_result]:
        try:
            with os.scandir(f"{self.folder}/{entry.key}") as files:
                return {int(name[1]): file.stat() for file in files if (name := _VERSION_NAME.fullmatch(file.name))}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def looks_untouched(self, entry: Entry) -> bool:
        """From sizes and times alone, so it misses a disk that rots."""
        return all(self._is_as_written(entry, v) for v in entry.versions) and len(self._files_of(entry)) == len(
            entry.versions
        )

    def recover_unlisted(self, entry: Entry) -> None:
        """Take up every intact frame that the index does not know of: it is behind after a crash or a rollback."""
        if entry.key in self._appending:
            return
        if not all(self._is_as_written(entry, version) for version in entry.versions):
            entry.verified_at = 0.0  # An append is about to hide that something else has been at it.
        for number, status in sorted(self._files_of(entry).items()):
            entry.last_number = max(entry.last_number, number)
            if status.st_size <= ((listed := entry.version(number)) or _NOTHING).stored:
                continue
            found = survey(path := self.folder / entry.key / f"{number}.zst", number)
            if found.stored > (listed or _NOTHING).stored and (
                not listed or self.holds(entry, found, listed.size, listed.sha256)
            ):
                with self.open(entry, found) as stored:
                    summary = self._summarise(stored) if entry.kind is Kind.TRANSCRIPT else Summary()
                self._list(entry, listed := replace(found, messages=summary.messages))
                if listed is entry.current:
                    entry.summary, entry.checked_with = summary, ""
            if status.st_size > found.stored == (listed or _NOTHING).stored:
                self._cut_off(path, found.stored)

    def _cut_off(self, path: Path, stored: int) -> None:
        """A crash leaves part of one frame. More than that is damage, and may hold intact frames."""
        with path.open("rb") as file:
            file.seek(stored)
            if zstandard.FRAME_HEADER in file.read()[1:]:
                self.set_aside(path)
        os.truncate(path, stored) if stored else durable.remove(path)

    def set_aside(self, path: Path) -> None:
        shutil.copy(path, aside := path.with_suffix(f".damaged-{time.time_ns():x}"))
        self._damage.note(
            "archive", f"{path} was damaged, and held more than its index says; see {aside}", healed=False
        )

    @staticmethod
    def _list(entry: Entry, version: Version) -> None:
        others = (other for other in entry.versions if other.number != version.number)
        entry.versions = sorted([*others, version], key=lambda each: each.number)
        entry.last_number = max(entry.last_number, version.number)

    def _append(self, entry: Entry, file: OpenFile, appender: Appender) -> Iterator[None]:
        """Extend the appender's version, or start a new one if it has none."""
        base = appender.version or replace(_NOTHING, number=entry.last_number + 1)
        appender.version = None  # Until the copy is complete, the appender is ahead of the archive.
        size, stored, marks = base.size, base.stored, list(base.marks)
        if not stored:
            self._make_folder(entry)
        with durable.opened(self.path_of(entry, base), os.O_WRONLY | os.O_CREAT | os.O_APPEND) as descriptor:
            self._appending.add(entry.key)
            try:
                for data in appender.read(file):
                    if size - (marks[-1][0] if marks else 0) >= MARK_BYTES:
                        marks.append((size, stored))
                    frame = compress(data)
                    durable.write_all(descriptor, frame)
                    size, stored = size + len(data), stored + len(frame)
                    yield
            except BaseException:
                os.ftruncate(descriptor, base.stored)  # Half a frame would make `zstd` stumble.
                if not base.stored:
                    durable.remove(self.path_of(entry, base))
                raise
            finally:
                self._appending.discard(entry.key)
        sha256, messages = appender.hasher.hexdigest(), entry.summary.messages
        appender.version = Version(base.number, size, stored, sha256, time.time(), messages, tuple(marks))
        self._list(entry, appender.version)

    def rewrite(self, entry: Entry, version: Version, source: Source) -> None:
        """Make a version's file anew, from a source that starts with its bytes."""
        path = self.path_of(entry, version)
        if (status := self._stat(entry, version)) is not None and status.st_size > version.stored:
            self.set_aside(path)
        self._make_folder(entry)
        durable.write_durably(path, map(compress, chunks(source, 0, version.size)), scratch=self.folder)
        self._list(entry, replace(survey(path, version.number), saved_at=version.saved_at, messages=version.messages))
        self.save(entry, sync=True)

    def secure(self, entry: Entry, file: OpenFile, sha256: str) -> Version:
        """Return a version that is on the disk and has been read back as exactly these bytes."""
        # A copy that has rotted is followed by a fresh one.
        for copying in (self.update(entry, file, Appender()), self._append(entry, file, Appender())):
            deque(copying, maxlen=0)
            if (version := entry.current) is not None and self.holds(entry, version, file.size, sha256):
                break
        else:
            raise RiffdError("it changed while its original was being saved")
        durable.flush(self.path_of(entry, version))
        self.save(entry, sync=True)
        durable.flush(self.folder)
        return version

    def holds(self, entry: Entry, version: Version, size: int, sha256: str) -> bool:
        """Whether the version starts with `size` bytes that have this hash."""
        return deque(self.checking(entry, version, size, sha256), maxlen=1)[0]

    def checking(self, entry: Entry, version: Version, size: int, sha256: str) -> Iterator[bool]:
        """`holds`, with a pause after each chunk. The last value is the answer."""
        hasher = hashlib.sha256()
        with suppress(DamagedArchiveError), self.open(entry, version, size) as stored:
            for data in chunks(stored):
                hasher.update(data)
                yield False
        yield hasher.hexdigest() == sha256

    def is_intact(self, entry: Entry, version: Version) -> bool:
        if (status := self._stat(entry, version)) is None or status.st_size < version.stored:
            return False
        return self.holds(entry, version, version.size, version.sha256)

    def save_patch(self, entry: Entry, change_id: str, data: bytes) -> None:
        """Keep the bytes that a repair writes. They may quote the conversation, so the journal cannot."""
        durable.write_durably(self._patch_path(entry.key, change_id), [compress(data)], scratch=self.folder)

    def patch(self, entry: Entry, change_id: str) -> bytes:
        path = self._patch_path(entry.key, change_id)
        try:
            return decompress(path.read_bytes())
        except (FileNotFoundError, zstandard.ZstdError):
            raise DamagedArchiveError(path, "is missing or corrupt") from None

    def patch_ids(self, entry: Entry) -> list[str]:
        return [path.stem.removeprefix("patch-") for path in (self.folder / entry.key).glob("patch-*.zst")]

    def drop_patch(self, key: str, change_id: str) -> None:
        durable.remove(self._patch_path(key, change_id))

    def _patch_path(self, key: str, change_id: str) -> Path:
        return self.folder / key / f"patch-{change_id}.zst"

    def drop_version(self, entry: Entry, version: Version) -> None:
        entry.versions = [other for other in entry.versions if other is not version]
        self.save(entry, sync=True)
        durable.remove(self.path_of(entry, version))

    @property
    def stored_bytes(self) -> int:
        return sum(version.stored for entry in list(self.entries.values()) for version in entry.versions)


def _keys_for(path: str) -> Iterator[str]:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", os.path.basename(path).partition(".")[0])[:48]
    return (f"{name}.{hashlib.sha256(f'{path}{n}'.encode()).hexdigest()[:8]}" for n in count())
