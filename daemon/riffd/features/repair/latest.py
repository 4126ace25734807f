"""Finds the current project's latest session, which is the default when a command names no session."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from riffd.agents import agent_of, matches_agent_filter
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp, open_file
from riffd.storage.catalog import Catalog
from riffd.storage.places import is_main, project_of
from riffd.storage.projects import is_gone
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind, Inspector


def folders_up_from(cwd: str, home: str) -> Iterator[str]:
    """Yields the folder and its ancestors up to the repository's root, but never climbs into the home folder."""
    yield (folder := os.path.realpath(cwd))
    while not os.path.lexists(f"{folder}/.git") and folder != home and os.path.dirname(folder) not in (home, "/"):
        yield (folder := os.path.dirname(folder))


class LatestSessionFinder:
    """Searches the disk as well as the catalog, which is out of date when no daemon runs."""

    def __init__(self, catalog: Catalog, scope: Scope, agent: str | None = None) -> None:
        self._catalog = catalog
        self._scope = scope
        times = {e.path: e.recency for e in catalog.sessions() if e.is_main and not scope.excludes(e.path)}
        for file in scope.files():
            if scope.kind_of(file.path) is FileKind.TRANSCRIPT and is_main(file.path):
                with suppress(OSError):
                    entry, status = catalog.at(file.path), file.stat()
                    if entry is None or file.path not in times or entry.stamp != FileStamp.of(status):
                        times[file.path] = status.st_mtime, status.st_mtime
        wanted = (
            path for path in times if matches_agent_filter(agent, path) and agent_of(path).name not in scope.disabled
        )
        self._newest_first = sorted(wanted, key=times.__getitem__, reverse=True)

    def latest_in(self, projects: Sequence[str]) -> str | None:
        return next(
            (path for path in self._newest_first if any(self._belongs_to(path, each) for each in projects)), None
        )

    def _belongs_to(self, path: str, project: str) -> bool:
        agent, entry = agent_of(path), self._catalog.at(path)
        folder = os.path.basename(agent.projects.project_folder_of(self._scope.as_linked(path)) or "")
        named = agent.projects.project_folder_for(project) if agent.projects.has_project_folder(path) else None
        if agent.projects.is_named_folder(agent.projects.project_folder_of(self._scope.as_linked(path)) or ""):
            named = None
        if named not in (folder, None):
            return False
        summary = entry.summary if entry else None
        try:
            with open_file(path) as file:
                if entry is None or entry.stamp != FileStamp.of(file.status):
                    summary = Inspector(agent, ()).read(file).summarise(file)
        except (OSError, RiffdError):
            if entry is None or any(os.path.lexists(copy.path) for copy in self._catalog.copies_of(entry)):
                return False
        if summary is None or summary.is_subagent or not (summary.messages or (entry and entry.held_messages)):
            return False
        own = project_of(path, summary, entry.moved_to if entry else None)
        # Two projects can map to the same folder name, and a folder that was renamed by hand keeps its old records.
        return own == project or (named is not None and (own is None or is_gone(own)))
