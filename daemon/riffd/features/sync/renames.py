"""Detects local projects that are another machine's project under a new name, so that the two share their memory.

One session that has changed projects does not prove a rename: `riffd restore --to` and a `riffd move` into a project
that was already in use both leave two different projects.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.transcript.times import parse_time

_MAX_FORMER_NAMES = 8


@dataclass
class _ProjectMove:
    """What `riffd move` did to one project, in one run or in several."""

    old: str
    new: str
    at: float
    paths: set[str] = field(default_factory=set)
    """The paths of the project's files, before and after the move."""

    def was_merged_with(self, entry: Entry) -> bool:
        return _known_since(entry) < self.at and self.paths.isdisjoint((entry.path, *entry.former_paths))


def _known_since(entry: Entry) -> float:
    """Return when the entry was first known. An entry from an earlier release has no `first_seen_at`."""
    if entry.first_seen_at:
        return entry.first_seen_at
    started_at = parse_time(entry.summary.started_at)
    return started_at.timestamp() if started_at else min((version.saved_at for version in entry.versions), default=0.0)


def was_restored_elsewhere(main: Entry) -> bool:
    """Return whether `riffd restore --to` has put the session in a project other than its original one."""
    return main.restored is not None and _first_folder(main) != main.agent.projects.project_folder_of(main.path)


def _first_folder(main: Entry) -> str | None:
    return main.agent.projects.project_folder_of((*main.former_paths, main.path)[0])


class Renames:
    def __init__(self, catalog: Catalog, journal: Journal) -> None:
        self._catalog, self._journal = catalog, journal
        self._cached: tuple[int, list[_ProjectMove]] = (0, [])

    @property
    def _project_moves(self) -> list[_ProjectMove]:
        """The moves that were not undone, oldest first."""
        moves = self._journal.moves
        if self._cached[0] != len(moves):
            project_moves: list[_ProjectMove] = []
            into: dict[str, _ProjectMove] = {}
            for move in (move for move in moves.values() if not move.undoes and move.id not in self._journal.undone):
                for transfer in move.transfers:
                    if (project_move := into.get(transfer.new_project)) is None or project_move.old != transfer.project:
                        project_moves.append(
                            project_move := _ProjectMove(transfer.project, transfer.new_project, move.at.timestamp())
                        )
                        into[project_move.new] = project_move
                        into.pop(project_move.old, None)
                    project_move.paths.update(*transfer.files)
            self._cached = len(moves), project_moves
        return self._cached[1]

    def former_names(self, main: Entry) -> tuple[str, ...]:
        """Return the paths that the session's project had before it was renamed, latest first."""
        names = [main.summary.project or ""]
        for project_move in reversed(self._project_moves):
            if project_move.new == names[-1] and not any(map(project_move.was_merged_with, self._files_beside(main))):
                names.append(project_move.old)
        return tuple(names[1 : _MAX_FORMER_NAMES + 1])

    def moved_sessions(self, agent: str) -> Iterator[Entry]:
        """Yield one session of each project that `riffd move` has moved."""
        for project_move in reversed(self._project_moves):
            entries = filter(None, map(self._catalog.at, project_move.paths))
            if main := next((each for each in entries if each.is_main and each.agent.name == agent), None):
                yield main

    def is_restored_to_empty_project(self, main: Entry) -> bool:
        """Return whether the session was restored to a project that has no session and no memory of its own."""
        return was_restored_elsewhere(main) and all(
            _first_folder(entry) == _first_folder(main) if entry.is_main else entry.is_received
            for entry in self._files_beside(main)
        )

    def _files_beside(self, main: Entry) -> Iterator[Entry]:
        """Yield the sessions and the memory files of the session's project."""
        folder = main.agent.projects.project_folder_of(main.path)
        sessions = (user for shared in main.uses for user in self._catalog.users_of(shared))
        yield from (each for each in sessions if each.agent.projects.project_folder_of(each.path) == folder)
        yield from self._catalog.memory_of(main)
