"""Chooses sessions by agent, project and time, in the same way for every list and search."""

import math
import os
from collections.abc import Callable

from riffd.agents import agent_named
from riffd.base.errors import RiffdError
from riffd.base.text import unicode_forms
from riffd.storage.entry import Entry
from riffd.storage.repositories import Project
from riffd.transcript.times import parse_time, parse_user_time


def project_filter(project: str) -> Callable[[Entry], bool]:
    """`project` is a path, the base name of a folder or a repository, or empty for all projects.

    A path includes its subfolders, and the same folders in its repository's other worktrees and clones.
    """
    if project.startswith("/"):
        return Project(project).contains
    wanted = unicode_forms(project.lower())

    def has_name(entry: Entry) -> bool:
        checkout = entry.checkout
        names = (entry.summary.project, *((checkout.main, checkout.remote) if checkout and not checkout.inside else ()))
        return not project or any(os.path.basename(name).lower() in wanted for name in names if name)

    return has_name


class SessionFilter:
    """A filter that is left empty matches everything."""

    def __init__(self, *, agent: str = "", project: str = "", since: str = "", until: str = "") -> None:
        self._agent = agent_named(agent) if agent else None
        self._is_empty = not (agent or project or since or until)
        self._is_in_project = project_filter(project)
        self.since = parse_user_time(since).timestamp() if since else None
        self.until = parse_user_time(until, as_end=True).timestamp() if until else None
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise RiffdError(f"no time is since {since} and until {until}")

    def accepts(self, entry: Entry) -> bool:
        if self._is_empty:
            return True
        is_of_agent = self._agent is None or entry.agent is self._agent
        return is_of_agent and self._is_in_time(entry) and self._is_in_project(entry)

    def _is_in_time(self, entry: Entry) -> bool:
        """Whether the time from the session's first message to its last overlaps the range."""
        if self.since is not None and entry.active_at < self.since:
            return False
        if self.until is None:
            return True
        started = parse_time(entry.summary.started_at)
        return min(started.timestamp() if started else math.inf, entry.active_at) < self.until
