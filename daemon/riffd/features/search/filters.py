"""The filters that narrow a search by agent, project, role and time."""

from collections.abc import Iterator

from riffd.api.session_filter import SessionFilter
from riffd.base.errors import RiffdError
from riffd.features.search.tables import PassageFilter, TextRole

ROLES = {
    "user": {TextRole.PROMPT},
    "assistant": {TextRole.REPLY, TextRole.THINKING},
    "tool": {TextRole.CALL, TextRole.RESULT, TextRole.FILE},
    **{role.name.lower(): {role} for role in reversed(TextRole)},
}


class Filters(SessionFilter):
    """The filters of one search. The time range applies to the sessions, and also to each matching passage."""

    def __init__(self, *, agent: str = "", project: str = "", role: str = "", since: str = "", until: str = "") -> None:
        super().__init__(agent=agent, project=project, since=since, until=until)
        self.passage_filter = PassageFilter(frozenset(_roles(role)), self.since, self.until)


def _roles(typed: str) -> Iterator[TextRole]:
    for name in typed.lower().replace(",", " ").split():
        if name not in ROLES:
            raise RiffdError(f"there is no role {name!r}; the roles are {', '.join(ROLES)}")
        yield from ROLES[name]
