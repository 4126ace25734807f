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
from riffd.transcript.agent import Kind


class Moves:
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
        if is_missing and entry.kind is Kind.TRANSCRIPT:
            self._missing_by_name.setdefault(entry.name, set()).add(entry.key)

    def origin_of(self, file: OpenFile, kind: Kind) -> Entry | None:
        """The entry that a file without one has taken over from. A rename keeps the inode, and a copy the name."""
        keys = [
            self._by_inode.get(file.stamp.inode, ""),
            *(entry.key for entry in self._catalog.copies_at(file.path)),
            *sorted(self._missing_by_name.get(os.path.basename(file.path), ())),
        ]
        candidates = filter(None, map(self._catalog.entries.get, dict.fromkeys(keys)))
        return next((e for e in candidates if e.kind is kind and e.versions and self._has_become(e, file)), None)

    def _has_become(self, entry: Entry, file: OpenFile) -> bool:
        if entry.whole_id and entry.agent.short_ids.whole_id_at(file.path) not in (None, entry.whole_id):
            return False
        if not os.path.lexists(entry.path):
            # Inodes are used again, and many small side files are alike.
            may_be = entry.kind is Kind.TRANSCRIPT or (
                is_shared(file.path) and entry.name == os.path.basename(file.path)
            )
            return is_same_file(entry.path, file.path) or (may_be and _continues(file, entry))
        if self._scope.contains(entry.path) or not self._scope.contains(file.path):
            return False
        is_left_behind = entry.home not in ("", self._scope.home) or (not entry.is_named and _continues(file, entry))
        return is_left_behind and is_same_file(entry.path, file.path)

    def found_elsewhere(self) -> Iterator[tuple[Entry, str]]:
        """The entries whose watched folder has moved, each with its path now. It reads no file if none has."""
        resolve = cache(os.path.realpath)
        for entry in list(self._catalog.entries.values()):
            if not self._scope.may_have_moved(entry.path):
                continue
            folder, name = os.path.split(entry.path)
            if (path := os.path.join(resolve(folder), name)) != entry.path:
                yield entry, path
            if not self._scope.contains(path) and (found := next(self._in_the_same_place(entry), None)) is not None:
                yield entry, found

    def _in_the_same_place(self, entry: Entry) -> Iterator[str]:
        agent = entry.agent
        folder = os.path.basename(agent.projects.project_folder_of(entry.path) or "")
        for watched in self._scope.watched_folders():
            if not os.path.lexists(agent.layout.path_of(name := agent.layout.name_of(entry.path), watched, folder)):
                continue
            if self._catalog.at(path := place_in(agent, name, watched, folder)) is None and self._scope.covers(path):
                try:
                    with open_file(path) as file:
                        has_become = self._has_become(entry, file)
                except (OSError, RiffdError):
                    continue
                if has_become:
                    yield path

    def left_behind(self, main: Entry, new_path: str) -> list[tuple[Entry, str]]:
        """The moved session's side files that are gone from the old place, each with its path in the new one."""
        old, new = (path.removesuffix(".jsonl") for path in (main.path, new_path))
        gone = (side for side in self._catalog.belonging_to(main) if not os.path.lexists(side.path))
        moved = ((side, new + side.path.removeprefix(old)) for side in gone if side.path.startswith(old))
        return [(side, path) for side, path in moved if self._catalog.at(path) is None]


def _continues(file: OpenFile, entry: Entry) -> bool:
    version = entry.current
    return version is not None and version.size <= file.size and digest(file, version.size) == version.sha256
