"""The files that riffd covers: the watched folders and the folders linked into them, minus excluded projects."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Self

from riffd.agents import AGENTS, agent_of
from riffd.base import paths
from riffd.base.app import App
from riffd.base.durable import StrPath
from riffd.base.files import walk
from riffd.base.paths import is_below, moved
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.places import kind_of, split_place
from riffd.transcript.agent import Agent, FileKind

if TYPE_CHECKING:
    from riffd.storage.exclusion import Exclusion


def _links_in(folder: str) -> Iterator[tuple[str, str]]:
    """Yield each project folder that is a symlink, with its target."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from ((each.path, os.path.realpath(each)) for each in entries if each.is_symlink() and each.is_dir())


def _is_in(path: str, folders: Iterable[str]) -> bool:
    return any(map(is_below, repeat(path), folders))


class Scope:
    """Every path that its methods take or return has its symlinks resolved."""

    def __init__(
        self,
        folders: Iterable[StrPath],
        exclude: Iterable[str] = (),
        disabled: Collection[str] = (),
        catalog: Catalog | None = None,
    ) -> None:
        self.disabled = disabled
        """The agents whose files are out of scope in any folder."""
        self._given = [os.path.abspath(folder) for folder in folders]
        self._own = {agent.name: list(map(os.fspath, agent.layout.folders())) for agent in AGENTS}
        self._usual = [folder for folders in self._own.values() for folder in folders]
        self._exclude, self._catalog = list(exclude), catalog
        self.home = paths.home()
        self.folders: list[str] = []
        """The watched folders, then the project folders that are linked into them. The list is updated in place."""
        self.side_folders: list[str] = []
        self.links: dict[str, str] = {}
        self._roots: dict[str, str] = {}
        self._linked_as: dict[str, str] = {}
        self._reserved: set[str] = set()
        """The other agents' default folders, in which the fallback agent must not claim any file."""
        self.refresh()

    @classmethod
    def build(cls, app: App) -> Self:
        settings = app.settings
        return cls(settings.watch, settings.exclude, settings.agents.disabled, app.get(Catalog))

    @cached_property
    def exclusion(self) -> "Exclusion":
        """The import is deferred, because it is needed only if something is excluded."""
        from riffd.storage.exclusion import Exclusion

        return Exclusion(self._exclude, self._spellings, self._catalog)

    def save_exclusions(self) -> None:
        if self.has_exclusions:
            self.exclusion.save()

    @property
    def is_stale(self) -> bool:
        """Whether a watched folder now resolves to a different path."""
        return any(os.path.realpath(given) != root for given, root in self._roots.items())

    def refresh(self) -> bool:
        """Resolve the symlinks again, and return whether any has changed."""
        before = (self._roots, self.links, self.side_folders)
        self._roots = {given: os.path.realpath(given) for given in self._given}
        roots = list(dict.fromkeys(self._roots.values()))
        self._reserved = set(map(os.path.realpath, self._usual)) - set(
            map(os.path.realpath, self._own[AGENTS[-1].name])
        )
        self.links = {link: target for root in roots for link, target in sorted(_links_in(root))}
        # A link to a parent folder is ignored, because it could bring in a whole home folder.
        outside = (
            (target, link)
            for link, target in reversed(self.links.items())
            if not any(is_below(target, root) or is_below(root, target) for root in roots)
        )
        self._linked_as = dict(outside)
        self.folders[:] = [*roots, *sorted(self._linked_as)]
        beside = (
            os.path.realpath(side) for a in AGENTS for given in self._given for side in a.layout.side_folders(given)
        )
        self.side_folders = [side for side in dict.fromkeys(beside) if not _is_in(side, self.folders)]
        return before != (self._roots, self.links, self.side_folders)

    def as_linked(self, path: str) -> str:
        """Return the path by which the agent reaches a file of a linked project folder."""
        target = next((target for target in self._linked_as if is_below(path, target)), None)
        return path if target is None else self._linked_as[target] + path[len(target) :]

    @property
    def has_exclusions(self) -> bool:
        return bool(self._exclude)

    def excludes(self, path: str, project: str | None = None) -> bool:
        return self.has_exclusions and self.exclusion.excludes(path, project)

    def _spellings(self, path: str) -> set[str]:
        linked = self.as_linked(path)
        return {path, linked, *filter(None, (moved(linked, root, given) for given, root in self._roots.items()))}

    def excludes_project(self, agent: Agent, directory: str) -> bool:
        """Whether a project is excluded by its working directory, or by an entry that names its project folder."""
        if not self.has_exclusions:
            return False
        folder = agent.projects.project_folder_for(directory)
        paths = [each for root in self._roots.values() if folder for each in self._spellings(f"{root}/{folder}/")]
        is_named = any(rule.matches_path(path) for rule in self.exclusion.rules for path in paths)
        return is_named or self.exclusion.excludes_directory(directory)

    def included(self, entries: Iterable[Entry]) -> list[Entry]:
        """Filter out the entries that were archived before their project was excluded."""
        return [entry for entry in entries if not self.excludes(entry.path)] if self.has_exclusions else list(entries)

    def excluded_files(self) -> dict[str, list[str]]:
        """Return the files on the disk that each entry of `exclude` matches now."""
        matched: dict[str, list[str]] = {rule.entry: [] for rule in self.exclusion.rules}
        for path in sorted(file.path for file in Scope(self._given).files()) if matched else ():
            for rule in set(self.exclusion.rules_for(path)):
                matched[rule.entry].append(path)
        return matched

    def may_have_moved(self, path: str) -> bool:
        """Whether an entry's path is outside the watched folders, or now passes through a symlink."""
        return not self.contains(path) or any(is_below(path, link) for link in self.links)

    def contains(self, path: str) -> bool:
        return (_is_in(path, self.folders) or _is_in(path, self.side_folders)) and not self._is_disabled(path)

    def _is_disabled(self, path: str) -> bool:
        return bool(self.disabled) and agent_of(path).name in self.disabled

    @property
    def expected_folders(self) -> list[str]:
        """The watched folders, except those of agents that are not installed.

        If none is installed, the first folder.
        """
        absent = {root for given, root in self._roots.items() if given in self._usual and not os.path.exists(root)}
        return [folder for folder in self.folders if folder not in absent] or self.folders[:1]

    def covers(self, path: str) -> bool:
        return self.contains(path) and not self.excludes(path)

    @property
    def is_usual(self) -> bool:
        """Whether every watched folder is one of the agents' default folders."""
        return all(given in self._usual for given in self._given)

    def is_named(self, path: str) -> bool:
        """Whether riffd knows of the file only because the user named it, or its folder."""
        usual = [self._roots.get(folder, folder) for folder in self._usual]
        return not _is_in(self.as_linked(path), usual) and not _is_in(path, self.side_folders)

    def kind_of(self, path: str) -> FileKind | None:
        """Like `places.kind_of`, but a watched folder inside a sync tool's folder does not make its files copies."""
        if root := max([folder for folder in self.folders if is_below(path, folder)], key=len, default=""):
            return None if root in self._reserved and agent_of(path) is AGENTS[-1] else kind_of(path, root)
        if _is_in(path, self.side_folders):
            return FileKind.SIDE_FILE if agent_of(path).layout.session_served_by(path) and kind_of(path) else None
        return kind_of(path)

    def files(
        self, on_error: Callable[[OSError], None] = lambda _: None, *, side_files: bool = False
    ) -> Iterator[os.DirEntry[str]]:
        for folder in [*self.folders, *self.side_folders * side_files]:
            if not any(is_below(folder, other) and other != folder for other in self.folders):
                found = walk(folder, on_error)
                if self.has_exclusions or self.disabled:
                    found = (each for each in found if not (self.excludes(each.path) or self._is_disabled(each.path)))
                yield from found

    def watched_for(self, agent: Agent) -> str:
        """Return the folder in which the agent's sessions are placed, as written in the settings."""
        own = self._own[agent.name]
        watched = [folder for folder in own if self._is_watched(folder)]
        # Only the fallback agent, which claims every file, can use a folder of any name.
        named = [given for given in self._given if given not in self._usual] if agent is AGENTS[-1] else []
        return next(iter([*(given for given in self._given if given in own), *named, *watched, *own]))

    def watches(self, agent: Agent) -> bool:
        """Whether one of the agent's default folders is inside a watched folder."""
        return agent.name not in self.disabled and any(map(self._is_watched, self._own[agent.name]))

    def _is_watched(self, folder: StrPath) -> bool:
        return _is_in(os.path.realpath(folder), self.folders)

    def is_in_place(self, entry: Entry) -> bool:
        """Whether the entry's path is still valid. A path in a folder that the user named for one run counts too."""
        if self.contains(entry.path):
            return True
        is_of_this_home = entry.is_named and entry.home in ("", self.home) and self.is_usual
        return is_of_this_home and os.path.isdir(split_place(entry.owner)[0])

    def watched_folders(self) -> list[str]:
        return list(self._given)

    def place(self, agent: Agent, name: str, project: str) -> str:
        """Return the local path of the file with this portable name, for a working directory."""
        return place_in(agent, name, self.watched_for(agent), agent.projects.project_folder_for(project) or "")


def place_in(agent: Agent, name: str, watched: str, project_folder: str) -> str:
    folder, file = os.path.split(agent.layout.path_of(name, watched, project_folder))
    return os.path.join(os.path.realpath(folder), file)
