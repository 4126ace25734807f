"""Recognises a file that the client has moved, as it does when a session enters a worktree."""

import os

from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.places import owner_of
from riffd.transcript.agent import Kind
from riffd.transcript.source import digest
from riffd.watch.tailer import OpenFile


class Moves:
    """Names and content repeat across folders, so a file has moved only if its old path is gone."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_inode: dict[int, str] = {}
        self._gone_by_name: dict[str, set[str]] = {}
        for entry in catalog.entries.values():
            self.note(entry)

    def note(self, entry: Entry) -> None:
        if entry.stamp is not None:
            self._by_inode[entry.stamp.inode] = entry.key
        if not entry.on_disk:
            self._gone_by_name.setdefault(entry.name, set()).add(entry.key)

    def origin_of(self, file: OpenFile, kind: Kind) -> Entry | None:
        """A rename keeps the inode, and a move to another disk keeps the name."""
        keys = [self._by_inode.get(file.stamp.inode, ""), *self._gone_by_name.get(os.path.basename(file.path), ())]
        for entry in filter(None, map(self._catalog.entries.get, keys)):
            version = entry.current
            if version is None or version.size > file.size or entry.kind is not kind or os.path.lexists(entry.path):
                continue
            # Inodes are reused, and many small side files are alike.
            if _names(entry.path) != _names(file.path) and kind is Kind.SIDE_FILE:
                continue
            if digest(file, version.size) == version.sha256:
                return entry
        return None

    def left_behind(self, main: Entry, new_path: str) -> list[tuple[Entry, str]]:
        """The moved session's side files that are gone from the old place, each with its path in the new one."""
        old, new = (path.removesuffix(".jsonl") for path in (main.path, new_path))
        gone = (side for side in self._catalog.belonging_to(main) if not os.path.lexists(side.path))
        moved = ((side, new + side.path.removeprefix(old)) for side in gone if side.path.startswith(old))
        return [(side, path) for side, path in moved if self._catalog.at(path) is None]


def _names(path: str) -> tuple[str, str]:
    return os.path.basename(owner_of(path) or ""), os.path.basename(path)
