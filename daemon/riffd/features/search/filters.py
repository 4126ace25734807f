"""The filters that narrow a search by agent, project, role and time."""

import os
from collections.abc import Callable, Iterator

from riffd.agents import agent_named
from riffd.base.errors import RiffdError
from riffd.base.text import unicode_forms
from riffd.features.search.tables import PassageFilter, TextRole
from riffd.storage.entry import Entry
from riffd.storage.repositories import Project
from riffd.transcript.times import parse_user_time

ROLES = {
    "user": {TextRole.PROMPT},
    "assistant": {TextRole.REPLY, TextRole.THINKING},
    "tool": {TextRole.CALL, TextRole.RESULT, TextRole.FILE},
    **{role.name.lower(): {role} for role in reversed(TextRole)},
}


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


class Filters:
    """The filters of one search. A filter that is left empty matches everything."""

    def __init__(self, *, agent: str = "", project: str = "", role: str = "", since: str = "", until: str = "") -> None:
        self._agent = agent_named(agent) if agent else None
        self._is_in_project = project_filter(project)
        self.passage_filter = PassageFilter(
            frozenset(_roles(role)),
            parse_user_time(since).timestamp() if since else None,
            parse_user_time(until, as_end=True).timestamp() if until else None,
        )
        if (
            self.passage_filter.since
            and self.passage_filter.until
            and self.passage_filter.since >= self.passage_filter.until
        ):
            raise RiffdError(f"no time is since {since} and until {until}")

    def accepts(self, entry: Entry) -> bool:
        is_of_agent = self._agent is None or entry.agent is self._agent
        return is_of_agent and self._is_in_project(entry)

    def accepts_time(self, seconds: float) -> bool:
        return (self.passage_filter.since or 0) <= seconds < (self.passage_filter.until or float("inf"))


def _roles(typed: str) -> Iterator[TextRole]:
    for name in typed.lower().replace(",", " ").split():
        if name not in ROLES:
            raise RiffdError(f"there is no role {name!r}; the roles are {', '.join(ROLES)}")
        yield from ROLES[name]
