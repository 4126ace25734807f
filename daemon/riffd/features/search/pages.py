"""The dashboard's list of sessions with its search form, and the page that opens at a hit."""

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException

from riffd.api.pages import PageRequest, Rendering, Route
from riffd.base.errors import RiffdError
from riffd.features.search.filters import Filters
from riffd.features.search.query import Query
from riffd.features.search.requests import LinesPageRequest, SessionsPageRequest

_STATES = {"all": "All", "issues": "With issues", "repaired": "Repaired", "archived": "Archive only"}
_ROLES = {"": "Anyone", "user": "You", "assistant": "The assistant", "tool": "Tools"}
_FILTERS = ("agent", "project", "role", "since", "until")


def _read_form(given: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, object]]:
    """Returns the arguments of `sessions_page`, and the values that the template needs to show the form."""
    chosen = {name: given.get(name, "") for name in ("q", "all", "state", "session", *_FILTERS)}
    if (state := chosen["state"] or "all") not in _STATES:
        raise HTTPException(400, f"There is no state “{state}”. The states are {', '.join(_STATES)}.")
    try:
        Filters(**(filters := {name: chosen[name] for name in _FILTERS}))
        if chosen["q"].strip():
            Query(chosen["q"])
    except RiffdError as error:
        raise HTTPException(400, f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    arguments = {"query": chosen["q"], "everything": bool(chosen["all"]), "state": state, "session": chosen["session"]}
    roles = {**_ROLES, chosen["role"]: _ROLES.get(chosen["role"], chosen["role"])}
    values = {"chosen": chosen, "state": state, "state_names": _STATES, "role_names": roles}
    return {**arguments, **filters}, {**values, "narrowed": _in_words(chosen, state)}


def _in_words(chosen: Mapping[str, str], state: str) -> list[str]:
    tab = [f"only “{_STATES[state]}”"] if state != "all" else []
    session = ["only one session"] if chosen["session"] else []
    return [*tab, *session, *(f"{name} {chosen[name]}" for name in _FILTERS if chosen[name])]


async def sessions(request: PageRequest) -> Rendering:
    arguments, form = _read_form(request.query)
    return "sessions", {
        **form,
        **await request.riffd.ask(SessionsPageRequest(page=request.number("page"), **arguments)),
    }


async def lines(request: PageRequest) -> Rendering:
    key, query = request.path["session"], request.query.get("q", "")
    place = {name: request.number(name) for name in ("version", "line", "start")}
    if (found := await request.riffd.ask(LinesPageRequest(key=key, query=query, **place))) is None:
        raise HTTPException(404, f"The archive has no such version of “{key}”. It may be pruned or forgotten.")
    return "lines", found


ROUTES = [Route("/sessions", sessions, tab=2), Route("/sessions/{session}/lines", lines)]
