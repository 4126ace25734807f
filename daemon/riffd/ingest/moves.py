"""Recognises a file that has moved: alone, with its project folder, or with the whole home."""

import os
from collections.abc import Iterator
from functools import cache

from riffd.base.errors import RiffdError
from riffd.base.files import OpenFile, open_file
from riffd.base.source import digest
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.places import is_same_file, is_shared
from riffd.storage.scope import Scope, place_in
from riffd.transcript.agent import FileKind


class MoveDetector:
    def __init__(self, catalog: Catalog, scope: Scope) -> None:
        self._catalog = catalog
        self._scope = scope
        self._by_inode: dict[int, str] = {}
        self._missing_by_name: dict[str, set[str]] = {}
        for entry in catalog.entries.values():
            self.note(entry, is_missing=not entry.on_disk)

    def note(self, entry: Entry, *, is_missing: bool = False) -> None:
        if entry.stamp is not None:
            self._by_inode[entry.stamp.inode] = entry.key
        if is_missing and entry.kind is FileKind.TRANSCRIPT:
            self._missing_by_name.setdefault(entry.name, set()).add(entry.key)

    def origin_of(self, file: OpenFile, kind: FileKind) -> Entry | None:
        """Return the entry from which a new file has moved. A rename keeps the inode, and a copy keeps the name."""
        keys = [
            self._by_inode.get(file.stamp.inode, ""),
            *(entry.key for entry in self._catalog.copies_at(file.path)),
            *sorted(self._missing_by_name.get(os.path.basename(file.path), ())),
        ]
        candidates = filter(None, map(self._catalog.entries.get, dict.fromkeys(keys)))
        return next((e for e in candidates if e.kind is kind and e.versions and self._has_moved_to(e, file)), None)

    def _has_moved_to(self, entry: Entry, file: OpenFile) -> bool:
        if entry.whole_id and entry.agent.short_ids.whole_id_at(file.path) not in (None, entry.whole_id):
            return False
        if not os.path.lexists(entry.path):
            # Inodes are reused, and many small side files have the same content.
            may_be = entry.kind is FileKind.TRANSCRIPT or (
                is_shared(file.path) and entry.name == os.path.basename(file.path)
            )
            return is_same_file(entry.path, file.path) or (may_be and _continues(file, entry))
        if self._scope.contains(entry.path) or not self._scope.contains(file.path):
            return False
        is_left_behind = entry.home not in ("", self._scope.home) or (not entry.is_named and _continues(file, entry))
        return is_left_behind and is_same_file(entry.path, file.path)

    def relocated_entries(self) -> Iterator[tuple[Entry, str]]:
        """Yield each entry whose watched folder has moved, with its new path. No file is read if none has moved."""
        resolve = cache(os.path.realpath)
        for entry in self._catalog.entries.values():
            if not self._scope.may_have_moved(entry.path):
                continue
            folder, name = os.path.split(entry.path)
            if (path := os.path.join(resolve(folder), name)) != entry.path:
                yield entry, path
            if not self._scope.contains(path) and (found := next(self._same_relative_paths(entry), None)) is not None:
                yield entry, found

    def _same_relative_paths(self, entry: Entry) -> Iterator[str]:
        agent = entry.agent
        folder = os.path.basename(agent.projects.project_folder_of(entry.path) or "")
        for watched in self._scope.watched_folders():
            if not os.path.lexists(agent.layout.path_of(name := agent.layout.name_of(entry.path), watched, folder)):
                continue
            if self._catalog.at(path := place_in(agent, name, watched, folder)) is None and self._scope.covers(path):
                try:
                    with open_file(path) as file:
                        has_moved = self._has_moved_to(entry, file)
                except (OSError, RiffdError):
                    continue
                if has_moved:
                    yield path

    def left_behind(self, main: Entry, new_path: str) -> list[tuple[Entry, str]]:
        """Return the moved session's side files that are gone from the old location, each with its new path."""
        old, new = (path.removesuffix(".jsonl") for path in (main.path, new_path))
        gone = (side for side in self._catalog.belonging_to(main) if not os.path.lexists(side.path))
        moved = ((side, new + side.path.removeprefix(old)) for side in gone if side.path.startswith(old))
        return [(side, path) for side, path in moved if self._catalog.at(path) is None]


def _continues(file: OpenFile, entry: Entry) -> bool:
    version = entry.current
    return version is not None and version.size <= file.size and digest(file, version.size) == version.sha256
