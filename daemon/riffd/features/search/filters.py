"""The filters that narrow a search by agent, project, role and time."""

import os
from collections.abc import Iterator

from riffd.agents import agent_named
from riffd.base.errors import RiffdError
from riffd.base.paths import is_below
from riffd.base.text import unicode_forms
from riffd.features.search.tables import PassageFilter, TextRole
from riffd.storage.entry import Entry
from riffd.transcript.times import parse_user_time

ROLES = {
    "user": {TextRole.PROMPT},
    "assistant": {TextRole.REPLY, TextRole.THINKING},
    "tool": {TextRole.CALL, TextRole.RESULT, TextRole.FILE},
    **{role.name.lower(): {role} for role in reversed(TextRole)},
}


def is_in_project(entry: Entry, project: str) -> bool:
    """`project` is either a path, which includes its subfolders, or a folder's base name."""
    own = entry.summary.project or ""
    if project.startswith("/"):
        return any(is_below(own, form.rstrip("/") or "/") for form in unicode_forms(project))
    return os.path.basename(own).lower() in unicode_forms(project.lower())


class Filters:
    """The filters of one search. A filter that is left empty matches everything."""

    def __init__(self, *, agent: str = "", project: str = "", role: str = "", since: str = "", until: str = "") -> None:
        self._agent = agent_named(agent) if agent else None
        self._project = project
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
        return is_of_agent and (not self._project or is_in_project(entry, self._project))

    def accepts_time(self, seconds: float) -> bool:
        return (self.passage_filter.since or 0) <= seconds < (self.passage_filter.until or float("inf"))


def _roles(typed: str) -> Iterator[TextRole]:
    for name in typed.lower().replace(",", " ").split():
        if name not in ROLES:
            raise RiffdError(f"there is no role {name!r}; the roles are {', '.join(ROLES)}")
        yield from ROLES[name]
