"""Detects that a project's folder is gone, and finds its new location where there is evidence for one."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from riffd.base import durable
from riffd.base.app import App
from riffd.base.paths import is_below, moved
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.scope import Scope

_REFRESH_SECONDS = 600
_MAX_FOLDERS_SEARCHED = 20_000


class _Fingerprint(NamedTuple):
    """The properties that a rename preserves. The inode alone is not enough, because inodes are often reused."""

    inode: int
    mtime_ns: int
    child: str
    child_inode: int

    @classmethod
    def of(cls, folder: str) -> "_Fingerprint":
        status, child = os.stat(folder), min(os.listdir(folder), key=lambda name: (name != ".git", name), default="")
        return cls(status.st_ino, status.st_mtime_ns, os.fsencode(child).hex(), os.lstat(f"{folder}/{child}").st_ino)

    def matches(self, folder: str) -> bool:
        with suppress(OSError):
            if (status := os.stat(folder)).st_ino != self.inode:
                return False
            child = os.path.join(os.fsencode(folder), bytes.fromhex(self.child))
            return status.st_mtime_ns == self.mtime_ns or (
                bool(self.child) and os.lstat(child).st_ino == self.child_inode
            )
        return False


class Projects:
    """The methods access the user's own folders, which may be slow, so call them off the event loop."""

    def __init__(self, path: Path, home: str) -> None:
        self._path = path
        self._home = home
        self._seen_at: dict[str, float] = {}
        self._fingerprints: dict[str, _Fingerprint] = {}
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):  # Fingerprints are only hints.
            self._fingerprints = msgspec.json.decode(path.read_bytes(), type=dict[str, _Fingerprint])

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.get(DataFolder).path / "projects.json", app.get(Scope).home)

    def due(self, entries: Iterable[Entry]) -> set[str]:
        projects = {project for entry in entries if (project := entry.summary.project) and project.startswith("/")}
        return {p for p in projects if time.monotonic() - self._seen_at.get(p, float("-inf")) > _REFRESH_SECONDS}

    def remember(self, projects: Iterable[str]) -> None:
        before = dict(self._fingerprints)
        for project in projects:
            self._seen_at[project] = time.monotonic()
            with suppress(OSError, ValueError):
                self._fingerprints[project] = _Fingerprint.of(project)
        if self._fingerprints != before:
            with suppress(OSError):  # A full disk must not cause a failure over a mere hint.
                self._save()

    def keep_only(self, entries: Iterable[Entry]) -> None:
        projects = {entry.summary.project for entry in entries}
        if self._fingerprints.keys() - projects:
            self._fingerprints = {p: fingerprint for p, fingerprint in self._fingerprints.items() if p in projects}
            self._seen_at.clear()
            self._save()

    def _save(self) -> None:
        durable.write_durably(self._path, [msgspec.json.encode(self._fingerprints)], sync=False)

    def new_locations(self, gone: dict[str, list[Entry]]) -> dict[str, str]:
        """Map each missing project to its new folder, if one is found. `gone` holds each project's sessions."""
        renamed = self._renamed([project for project in gone if project in self._fingerprints])
        found = {}
        for project, sessions in gone.items():
            candidates = (
                os.path.realpath(project),
                renamed.get(project),
                *(moved(project, old, new) for old, new in renamed.items()),
                *self._candidates_from_sessions(project, sessions),
            )
            if place := next((c for c in candidates if c and c != project and os.path.isdir(c)), None):
                found[project] = place
        return found

    def _candidates_from_sessions(self, project: str, sessions: Sequence[Entry]) -> Iterator[str | None]:
        for home, agent, last in dict.fromkeys((e.home, e.agent, e.summary.last_directory) for e in sessions):
            yield moved(project, home, self._home) if home else None
            yield agent.projects.main_checkout_of(project)
            # The session was resumed by its id in the new folder. A folder that it only visited has another name.
            yield last if last and os.path.basename(last) == os.path.basename(project) else None

    def _renamed(self, projects: Sequence[str]) -> dict[str, str]:
        """Search three levels deep: beside each missing project, beside the other projects, and in the home folder."""
        if not (wanted := {self._fingerprints[project].inode: project for project in projects}):
            return {}
        above = [_nearest_folder(project) for project in (*projects, *map(os.path.dirname, list(self._fingerprints)))]
        level, found, searched = list(dict.fromkeys([*above, self._home])), dict[str, str](), 0
        for _ in range(3):
            below = []
            for folder in (folder for parent in level for folder in _folders_in(parent)):
                if (project := wanted.get(folder.inode())) and self._fingerprints[project].matches(folder.path):
                    found[project] = folder.path
                if len(found) == len(wanted) or (searched := searched + 1) > _MAX_FOLDERS_SEARCHED:
                    return found
                if not folder.name.startswith(".") and folder.path not in self._fingerprints:
                    below.append(folder.path)
            level = [f for f in below if is_below(f, self._home) or any(a != "/" and is_below(f, a) for a in above)]
        return found


def is_gone(project: str | None) -> bool:
    """A symlink at the old path also counts as gone, because the client uses the real path."""
    if project is None or not project.startswith("/") or "\0" in project:
        return False
    return not os.path.isdir(project) or os.path.realpath(project) != os.path.normpath(project)


def _nearest_folder(path: str) -> str:
    return path if os.path.isdir(path) else _nearest_folder(os.path.dirname(path))


def _folders_in(parent: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(parent) as entries:
        return [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []
