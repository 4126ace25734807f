"""Plans where each file goes when a project moves. It changes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from filecmp import cmp
from fnmatch import fnmatchcase
from typing import NamedTuple

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.paths import is_below, moved
from riffd.base.text import unicode_forms
from riffd.features.relocate.requests import Moved
from riffd.storage.catalog import Catalog
from riffd.storage.journal import Journal, Move, Transfer
from riffd.storage.places import is_shared, original_of, owner_of, project_of, session_id_of, split_place
from riffd.storage.scope import Scope, place_in
from riffd.transcript.agent import Agent, FileKind, Inspector
from riffd.transcript.summary import NO_SUMMARY, Summary

_EXCLUDED = "`exclude` covers it here and not there; add {} to that setting first"

LivenessCheck = Callable[[Transfer, Summary], str | None]


class SkippedSession(NamedTuple):
    session: str | None
    path: str
    reason: str


@dataclass
class MovePlan:
    transfers: list[Transfer] = field(default_factory=list)
    skipped: list[SkippedSession] = field(default_factory=list)


@dataclass
class _ProjectFolder:
    """An agent's folder for a project. Several working directories can share one, so each session's records decide."""

    path: str
    sessions: dict[str, list[str]] = field(default_factory=dict)
    """The files of each session, by the path of its main transcript, which may no longer exist."""
    memory: list[str] = field(default_factory=list)


@dataclass
class MovePlanner:
    _catalog: Catalog
    _journal: Journal
    _scope: Scope
    _why_live: LivenessCheck

    def plan(self, old: str, new: str, undoing: Move | None = None) -> MovePlan:
        self._summaries: dict[str, Summary] = {}
        self._taken: set[str] = set()
        transfers = (transfer for move in self._journal.moves.values() for transfer in move.transfers)
        self._moved_to = {transfer.session: transfer.new_project for transfer in transfers}
        plan = MovePlan()
        for folder in self._folders(old):
            projects = {main: self._summary(main).project for main in folder.sessions}
            own = _own_project(folder, self._name_of(folder), [old, *filter(None, projects.values())], old)
            for main, files in sorted(folder.sessions.items()):
                # A session that was copied in by hand belongs to the folder's project, whatever its records say.
                matches_folder = agent_of(main).projects.project_folder_for(projects[main] or "") == self._name_of(
                    folder
                )
                if (project := projects[main] if matches_folder else own or projects[main]) and (
                    to := moved(project, old, new)
                ):
                    self._add_session(plan, main, files, project, to, undoing)
            if own and undoing is None and moved(own, old, new):
                plan.skipped += [
                    SkippedSession(None, link, "it is a symlink; make it again in the new folder")
                    for link in _links(folder)
                ]
            if own and folder.memory and (to := moved(own, old, new)):
                agent, name = agent_of(folder.memory[0]), self._name_of(folder)
                others = (p for p in projects.values() if p and not is_below(p, old) and p != to)
                self._add_memory(
                    plan, folder, own, to, undoing, [p for p in others if agent.projects.project_folder_for(p) == name]
                )
        return plan

    def _name_of(self, folder: _ProjectFolder) -> str:
        return os.path.basename(self._scope.as_linked(folder.path))

    def _folders(self, old: str) -> list[_ProjectFolder]:
        """Returns the folders that may hold the project's files, with their contents on disk and in the archive."""
        on_disk = [file.path for file in Scope(self._scope.watched_folders()).files()]
        entries = [entry for entry in self._catalog.entries.values() if self._scope.contains(entry.path)]
        by_folder: dict[str, list[str]] = {}
        for path in dict.fromkeys([*on_disk, *(entry.path for entry in entries)]):
            if (folder := agent_of(path).projects.project_folder_of(path)) and self._scope.kind_of(path):
                by_folder.setdefault(folder, []).append(path)
        mains = (entry for entry in entries if entry.is_main and is_below(entry.summary.project or "", old))
        with_sessions = {main.agent.projects.project_folder_of(main.path) for main in mains}
        return [
            self._sort_files(folder, paths)
            for folder, paths in sorted(by_folder.items())
            if folder in with_sessions or _may_be_named_after(old, agent_of(paths[0]), self._scope.as_linked(folder))
        ]

    def _sort_files(self, path: str, files: list[str]) -> _ProjectFolder:
        folder = _ProjectFolder(path)
        for file in files:
            if is_shared(original_of(file) or file):
                folder.memory.append(file)
            else:
                main = owner_of(file) or owner_of(file, self._summary(file)) or file
                folder.sessions.setdefault(main, []).append(file)
        return folder

    def _summary(self, path: str) -> Summary:
        """Returns a file's summary. A forgotten or excluded session has no entry but moves too, so its file is read."""
        if (entry := self._catalog.at(path)) is not None:
            return entry.summary
        if path not in self._summaries and self._scope.kind_of(path) is FileKind.TRANSCRIPT:
            with suppress(OSError, RiffdError), open_file(path) as file:
                summary = Inspector(agent_of(path), ()).read(file).summarise(file)
                self._summaries[path] = Summary(
                    is_subagent=summary.is_subagent,
                    session_id=summary.session_id,
                    project=project_of(path, summary, self._moved_to.get(session_id_of(path, summary))),
                )
        return self._summaries.get(path, NO_SUMMARY)

    def _destinations(self, files: Iterable[str], project: str, undoing: Move | None) -> Iterator[tuple[str, str]]:
        for path in files:
            if not (agent := agent_of(path)).projects.has_project_folder(path):
                yield path, path
                continue
            watched, name = split_place(path, self._scope.as_linked)
            if not agent.projects.is_named_folder(os.path.join(watched, name)):
                name = (
                    _folder_before(undoing, path, project, self._scope)
                    or agent.projects.project_folder_for(project)
                    or name
                )
            yield path, place_in(agent, agent.layout.name_of(path), watched, name)

    def _add_session(
        self, plan: MovePlan, main: str, files: list[str], project: str, to: str, undoing: Move | None
    ) -> None:
        session = session_id_of(main, self._summary(main))
        if undoing is not None and not any(transfer.session == session for transfer in undoing.transfers):
            return None
        steps = tuple(self._destinations(dict.fromkeys([main, *files]), to, undoing))
        transfer = Transfer(session, project, to, steps, os.path.getsize(main) if os.path.isfile(main) else 0)
        if (taken := next((step for step in steps if self._is_taken(*step)), None)) is not None:
            reason = f"{taken[1]} exists, and riffd overwrites nothing"
        elif self._would_lose_exclusion(main, to):
            reason = _EXCLUDED.format(to)
        elif (
            steps[0][1] == main and not agent_of(main).projects.has_project_folder(main) and not self._catalog.at(main)
        ):
            reason = "only a change of its records moves it, and riffd changes nothing that it does not archive"
        elif (
            steps[0][1] != main
            and not os.path.lexists(main)
            and (os.path.lexists(steps[0][1]) or self._catalog.at(steps[0][1]))
        ):
            return None  # The session already has a copy in the new folder.
        elif not (reason := self._why_live(transfer, self._summary(main)) or ""):
            self._taken.update(to for _, to in steps)
            return plan.transfers.append(transfer)
        return plan.skipped.append(SkippedSession(session, main, reason))

    def _add_memory(
        self, plan: MovePlan, folder: _ProjectFolder, project: str, to: str, undoing: Move | None, sharers: list[str]
    ) -> None:
        steps = []
        for path, destination in self._destinations(sorted(folder.memory), to, undoing):
            if path == destination or (undoing and not _folder_before(undoing, path, to, self._scope)):
                continue
            if self._would_lose_exclusion(path, to):
                plan.skipped.append(SkippedSession(None, path, _EXCLUDED.format(to)))
            elif not os.path.lexists(path):
                if not (sharers or os.path.lexists(destination) or self._catalog.at(destination)):
                    steps.append((path, destination))
            elif sharers:
                plan.skipped.append(SkippedSession(None, path, f"it is also the memory of {sharers[0]}"))
            elif not self._is_taken(path, destination):
                steps.append((path, destination))
            elif not (os.path.isfile(destination) and cmp(path, destination, shallow=False)):
                plan.skipped.append(
                    SkippedSession(None, path, f"{destination} exists and differs; merge the two by hand")
                )
        if steps:
            self._taken.update(destination for _, destination in steps)
            plan.transfers.append(Transfer(None, project, to, tuple(steps)))

    def _would_lose_exclusion(self, path: str, project: str) -> bool:
        return self._scope.excludes(path) and not self._scope.excludes_project(agent_of(path), project)

    def _is_taken(self, path: str, destination: str) -> bool:
        is_in_use = os.path.lexists(destination) or destination in self._taken
        return path != destination and is_in_use and os.path.lexists(path)


def _may_be_named_after(directory: str, agent: Agent, project_folder: str) -> bool:
    """Whether the folder's name fits the working directory or one below it. Only the records can confirm that."""
    patterns = (pattern for form in unicode_forms(directory) for pattern in agent.projects.project_patterns(form))
    return any(fnmatchcase(f"{project_folder}/", pattern) for pattern in patterns)


def _links(folder: _ProjectFolder) -> list[str]:
    with suppress(OSError), os.scandir(folder.path) as entries:
        return sorted(entry.path for entry in entries if entry.is_symlink())
    return []


def _own_project(folder: _ProjectFolder, name: str, candidates: list[str], old: str) -> str | None:
    """The working directory, at or below `old`, after which the folder is named."""
    agent = agent_of(next(iter([*folder.sessions, *folder.memory])))
    return next(
        (each for each in candidates if is_below(each, old) and agent.projects.project_folder_for(each) == name), None
    )


def _folder_before(undoing: Move | None, path: str, project: str, scope: Scope) -> str | None:
    """The name of the project folder that a move took this file, or its session, out of."""
    agent = agent_of(path)
    wanted = agent.layout.name_of(path if is_shared(path) else owner_of(path) or path)
    for transfer in undoing.transfers if undoing else ():
        for source, _ in transfer.files if transfer.project == project else ():
            if agent.layout.name_of(source) == wanted:
                return os.path.basename(scope.as_linked(agent.projects.project_folder_of(source) or ""))
    return None


def moved_view(move_id: str | None, old: str, new: str, plan: MovePlan, dry_run: bool, notes: list[str]) -> Moved:
    return {
        "id": move_id,
        "old": old,
        "new": new,
        "dry_run": dry_run,
        "moved": [
            {"session": each.session, "from": each.files[0][0], "to": each.files[0][1], "files": len(each.files)}
            for each in plan.transfers
            if each.session is not None
        ],
        "memory": [{"from": a, "to": b} for each in plan.transfers if each.session is None for a, b in each.files],
        "skipped": [
            {"session": skipped.session, "path": skipped.path, "reason": skipped.reason} for skipped in plan.skipped
        ],
        "notes": notes,
    }
