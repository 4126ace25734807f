"""The watched folders and what is linked into them, less the excluded projects."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import translate

from riffd import paths
from riffd.agents import AGENTS, agent_of
from riffd.durable import StrPath
from riffd.paths import is_below, moved
from riffd.sessions.entry import Entry
from riffd.sessions.places import kind_of
from riffd.text import unicode_forms
from riffd.transcript.agent import Agent, Kind
from riffd.watch.tailer import walk


def _exclusion(entry: str) -> re.Pattern[str]:
    """An entry is read as a pattern and as a plain name, through its symlinks, and in each Unicode form."""
    names = unicode_forms(os.path.expanduser(entry).rstrip("/"))
    for name in [name for name in names if name.startswith("/")]:
        names.update(*(unicode_forms(os.path.realpath(each)) for each in (name, *glob.glob(name))))
    patterns = set()
    for name in names:
        for pattern in (name, name.replace("[", "[[]")):
            patterns |= {pattern, f"{pattern}/*", f"*/{pattern}/*"}
        if name.startswith("/"):  # It may be a working directory.
            patterns.update(*(agent.project_patterns(name) for agent in AGENTS))
    return re.compile("|".join(map(translate, sorted(patterns))))


def _links_in(folder: str) -> Iterator[tuple[str, str]]:
    """Each project folder that is a symlink, and where it leads."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from ((each.path, os.path.realpath(each)) for each in entries if each.is_symlink() and each.is_dir())


def _is_in(path: str, folders: Iterable[str]) -> bool:
    return any(is_below(path, folder) for folder in folders)


class Scope:
    """Every path that it takes or gives has its symlinks resolved."""

    def __init__(self, folders: Iterable[StrPath], exclude: Iterable[str] = (), disabled: Collection[str] = ()) -> None:
        self.disabled = disabled
        """The agents whose files are not in it, whatever folder they lie in."""
        self._given = [os.path.abspath(folder) for folder in folders]
        self._own = {agent.name: list(map(os.fspath, agent.folders())) for agent in AGENTS}
        self._usual = [folder for folders in self._own.values() for folder in folders]
        self._exclusions = {entry: _exclusion(entry) for entry in exclude}
        self.home = paths.home()
        self.folders: list[str] = []
        """The watched folders, then the project folders that are linked into them. It changes in place."""
        self.side_folders: list[str] = []
        self.links: dict[str, str] = {}
        self._roots: dict[str, str] = {}
        self._linked_as: dict[str, str] = {}
        self._reserved: set[str] = set()
        """The other agents' own folders, where the one that claims every file has none."""
        self.refresh()

    @property
    def is_stale(self) -> bool:
        """Whether a watched folder leads elsewhere now."""
        return any(os.path.realpath(given) != root for given, root in self._roots.items())

    def refresh(self) -> bool:
        """Follow the symlinks again, and say whether any has changed."""
        before = (self._roots, self.links, self.side_folders)
        self._roots = {given: os.path.realpath(given) for given in self._given}
        roots = list(dict.fromkeys(self._roots.values()))
        self._reserved = set(map(os.path.realpath, self._usual)) - set(
            map(os.path.realpath, self._own[AGENTS[-1].name])
        )
        self.links = {link: target for root in roots for link, target in sorted(_links_in(root))}
        # A link to a folder above would bring in a whole home.
        outside = (
            (target, link)
            for link, target in reversed(self.links.items())
            if not any(is_below(target, root) or is_below(root, target) for root in roots)
        )
        self._linked_as = dict(outside)
        self.folders[:] = [*roots, *sorted(self._linked_as)]
        beside = (os.path.realpath(side) for a in AGENTS for given in self._given for side in a.side_folders(given))
        self.side_folders = [side for side in dict.fromkeys(beside) if not _is_in(side, self.folders)]
        return before != (self._roots, self.links, self.side_folders)

    def as_linked(self, path: str) -> str:
        """The path by which the agent reaches a file of a linked project folder."""
        target = next((target for target in self._linked_as if is_below(path, target)), None)
        return path if target is None else self._linked_as[target] + path[len(target) :]

    @property
    def has_exclusions(self) -> bool:
        return bool(self._exclusions)

    def excludes(self, path: str) -> bool:
        return any(self._matches(pattern, path) for pattern in self._exclusions.values())

    def _matches(self, pattern: re.Pattern[str], path: str) -> bool:
        spellings = {path, linked := self.as_linked(path)}
        spellings.update(filter(None, (moved(linked, root, given) for given, root in self._roots.items())))
        return any(map(pattern.match, spellings))

    def excludes_project(self, agent: Agent, directory: str) -> bool:
        if (folder := agent.project_folder_for(directory)) is None:
            return self.excludes(f"{directory}/")
        # A folder's name need not follow from the path, and may have been chosen since the settings were read.
        of_paths = (pattern for entry, pattern in self._exclusions.items() if entry.startswith(("/", "~")))
        if any(pattern.match(f"{directory}/") for pattern in of_paths):
            return True
        return any(self.excludes(f"{root}/{folder}/") for root in self._roots.values())

    def excludes_entry(self, entry: Entry) -> bool:
        """By any path that it has had, or by its project, which not every agent's paths tell."""
        if not self._exclusions:
            return False
        is_in_project = (project := entry.summary.project) is not None and self.excludes_project(entry.agent, project)
        return is_in_project or any(map(self.excludes, (entry.path, *entry.former_paths)))

    def excluded_files(self) -> dict[str, list[str]]:
        """What each entry of `exclude` matches on the disk now."""
        files = [file.path for file in Scope(self._given).files()] if self._exclusions else []
        return {
            entry: sorted(path for path in files if self._matches(pattern, path))
            for entry, pattern in self._exclusions.items()
        }

    def contains(self, path: str) -> bool:
        return (_is_in(path, self.folders) or _is_in(path, self.side_folders)) and not self._is_disabled(path)

    def _is_disabled(self, path: str) -> bool:
        return bool(self.disabled) and agent_of(path).name in self.disabled

    @property
    def expected_folders(self) -> list[str]:
        """The watched folders, less those of agents that are not installed. With none installed, the first."""
        absent = {root for given, root in self._roots.items() if given in self._usual and not os.path.exists(root)}
        return [folder for folder in self.folders if folder not in absent] or self.folders[:1]

    def covers(self, path: str) -> bool:
        return self.contains(path) and not self.excludes(path)

    @property
    def is_usual(self) -> bool:
        """Whether it has the agents' own folders and no other."""
        return all(given in self._usual for given in self._given)

    def is_named(self, path: str) -> bool:
        """Whether riffd knows of the file only because the user named it, or its folder."""
        usual = [self._roots.get(folder, folder) for folder in self._usual]
        return not _is_in(self.as_linked(path), usual) and not _is_in(path, self.side_folders)

    def kind_of(self, path: str) -> Kind | None:
        """As `kind_of`, but a watched folder is the user's own even inside a sync tool's."""
        if root := max([folder for folder in self.folders if is_below(path, folder)], key=len, default=""):
            return None if root in self._reserved and agent_of(path) is AGENTS[-1] else kind_of(path, root)
        if _is_in(path, self.side_folders):
            return Kind.SIDE_FILE if agent_of(path).session_served_by(path) and kind_of(path) else None
        return kind_of(path)

    def files(
        self, on_error: Callable[[OSError], None] = lambda _: None, *, side_files: bool = False
    ) -> Iterator[os.DirEntry[str]]:
        for folder in [*self.folders, *self.side_folders * side_files]:
            if not any(is_below(folder, other) and other != folder for other in self.folders):
                found = walk(folder, on_error)
                if self._exclusions or self.disabled:
                    found = (each for each in found if not (self.excludes(each.path) or self._is_disabled(each.path)))
                yield from found

    def watched_for(self, agent: Agent) -> str:
        """The folder in which its sessions are put, as the settings spell it."""
        own = self._own[agent.name]
        watched = [folder for folder in own if self._is_watched(folder)]
        # Only the agent that claims every file can be at home in a folder of any name.
        named = [given for given in self._given if given not in self._usual] if agent is AGENTS[-1] else []
        return next(iter([*(given for given in self._given if given in own), *named, *watched, *own]))

    def watches(self, agent: Agent) -> bool:
        """Whether one of its own folders is in a watched one."""
        return agent.name not in self.disabled and any(map(self._is_watched, self._own[agent.name]))

    def _is_watched(self, folder: StrPath) -> bool:
        return _is_in(os.path.realpath(folder), self.folders)

    def watched_folders(self) -> list[str]:
        return list(self._given)

    def place(self, agent: Agent, name: str, project: str) -> str:
        """The path here of the file with this portable name, for a working directory."""
        return place_in(agent, name, self.watched_for(agent), agent.project_folder_for(project) or "")


def place_in(agent: Agent, name: str, watched: str, project_folder: str) -> str:
    folder, file = os.path.split(agent.path_of(name, watched, project_folder))
    return os.path.join(os.path.realpath(folder), file)
