"""What narrows a search."""

import os
from collections.abc import Iterator

from riffd.agents import agent_named
from riffd.base.errors import RiffdError
from riffd.base.paths import is_below
from riffd.base.text import unicode_forms
from riffd.features.search.tables import PassageFilter, TextRole
from riffd.storage.entry import Entry
from riffd.transcript.times import parse_moment

ROLES = {
    "user": {TextRole.PROMPT},
    "assistant": {TextRole.REPLY, TextRole.THINKING},
    "tool": {TextRole.CALL, TextRole.RESULT, TextRole.FILE},
    **{role.name.lower(): {role} for role in reversed(TextRole)},
}


def is_in_project(entry: Entry, project: str) -> bool:
    """`project` is a folder, with those below it, or the name of one."""
    own = entry.summary.project or ""
    if project.startswith("/"):
        return any(is_below(own, form.rstrip("/") or "/") for form in unicode_forms(project))
    return os.path.basename(own).lower() in unicode_forms(project.lower())


class Filters:
    """An empty one lets everything through."""

    def __init__(self, *, agent: str = "", project: str = "", role: str = "", since: str = "", until: str = "") -> None:
        self._agent = agent_named(agent) if agent else None
        self._project = project
        self.among = PassageFilter(
            frozenset(_roles(role)),
            parse_moment(since).timestamp() if since else None,
            parse_moment(until, as_end=True).timestamp() if until else None,
        )
        if self.among.since and self.among.until and self.among.since >= self.among.until:
            raise RiffdError(f"no time is since {since} and until {until}")

    def admit(self, entry: Entry) -> bool:
        is_of_agent = self._agent is None or entry.agent is self._agent
        return is_of_agent and (not self._project or is_in_project(entry, self._project))

    def admit_time(self, seconds: float) -> bool:
        return (self.among.since or 0) <= seconds < (self.among.until or float("inf"))


def _roles(typed: str) -> Iterator[TextRole]:
    for name in typed.lower().replace(",", " ").split():
        if name not in ROLES:
            raise RiffdError(f"there is no role {name!r}; the roles are {', '.join(ROLES)}")
        yield from ROLES[name]
