"""Recognises a file that has moved: alone, with its project folder, or with the whole home."""

import os
from collections.abc import Iterator
from functools import cache

from riffd.errors import RiffdError
from riffd.paths import is_below
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.places import is_same_file
from riffd.sessions.scope import Scope, place_in
from riffd.transcript.agent import Kind
from riffd.transcript.source import digest
from riffd.watch.tailer import OpenFile, open_file


class Moves:
    def __init__(self, catalog: Catalog, scope: Scope) -> None:
        self._catalog = catalog
        self._scope = scope
        self._by_inode: dict[int, str] = {}
        for entry in catalog.entries.values():
            self.note(entry)

    def note(self, entry: Entry) -> None:
        if entry.stamp is not None:
            self._by_inode[entry.stamp.inode] = entry.key

    def origin_of(self, file: OpenFile, kind: Kind) -> Entry | None:
        """The entry that a file without one has taken over from. A rename keeps the inode, and a copy the name."""
        renamed = self._catalog.entries.get(self._by_inode.get(file.stamp.inode, ""))
        candidates = [renamed] if renamed and kind is Kind.TRANSCRIPT else []
        candidates += sorted(self._catalog.named_like(file.path), key=lambda entry: entry is not renamed)
        return next((e for e in candidates if e.kind is kind and e.versions and self._has_become(e, file)), None)

    def _has_become(self, entry: Entry, file: OpenFile) -> bool:
        is_same = is_same_file(entry.path, file.path)
        if not os.path.lexists(entry.path):
            # Names repeat across projects, and so does the content of a small file. Inodes are used again.
            is_renamed = entry.kind is Kind.TRANSCRIPT or (entry.stamp and entry.stamp.inode == file.stamp.inode)
            return is_same or (bool(is_renamed) and _continues(file, entry))
        if not is_same or self._scope.contains(entry.path) or not self._scope.contains(file.path):
            return False
        return self.is_of_another_home(entry) or (not entry.is_named and _continues(file, entry))

    def is_of_another_home(self, entry: Entry) -> bool:
        return entry.home not in ("", self._scope.home)

    def found_elsewhere(self) -> Iterator[tuple[Entry, str]]:
        """The entries whose watched folder has moved, each with its path now. It reads no file if none has."""
        resolve = cache(os.path.realpath)
        for entry in list(self._catalog.entries.values()):
            is_inside = self._scope.contains(entry.path)
            if is_inside and not any(is_below(entry.path, link) for link in self._scope.links):
                continue
            folder, name = os.path.split(entry.path)
            if (path := os.path.join(resolve(folder), name)) != entry.path:
                yield entry, path
            elif not is_inside and (found := next(self._in_the_same_place(entry), None)) is not None:
                yield entry, found

    def _in_the_same_place(self, entry: Entry) -> Iterator[str]:
        agent = entry.agent
        folder = os.path.basename(agent.project_folder_of(entry.path) or "")
        for watched in self._scope.watched_folders():
            if not os.path.lexists(agent.path_of(name := agent.name_of(entry.path), watched, folder)):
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
