"""The dashboard's list of sessions with its search form, and the page that opens at a hit."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from starlette.exceptions import HTTPException

from riffd.api.pages import PageRequest, Rendering, Route, one_of
from riffd.api.results import Page
from riffd.base.errors import RiffdError
from riffd.features.search.query import Filters, Query
from riffd.features.search.requests import LinesPageRequest, SessionsPageRequest

_STATES = {"all": "All", "issues": "With issues", "repaired": "Repaired", "archived": "Archive only"}
_ROLES = {"": "Anyone", "user": "You", "assistant": "The assistant", "tool": "Tools"}
_FILTERS = ("agent", "project", "role", "since", "until")
_FORGOTTEN = " It may have been forgotten."


def _fault_in(chosen: Mapping[str, str]) -> tuple[str, str] | None:
    """Returns the first field of the form that is not valid, and what is wrong with it."""
    if "\0" in chosen["project"]:
        return "project", "a project's name cannot hold a NUL character"
    for count, name in enumerate((*_FILTERS, "q"), 1):
        try:
            Filters(**{each: chosen[each] for each in _FILTERS[:count]})
            if name == "q" and chosen["q"].strip():
                Query(chosen["q"])
        except RiffdError as error:
            return name, str(error)
    return None


def _is_date(text: str) -> bool:
    """A browser's date field shows anything else as empty, such as `3d`."""
    with suppress(ValueError):
        return not text or date.fromisoformat(text).isoformat() == text
    return False


def _in_words(chosen: Mapping[str, str], state: str, only: Page | None) -> list[str]:
    tab = [f"only “{_STATES[state]}”"] if state != "all" else []
    session = [f"only the session “{only['title'] or only['id']}”"] if only else []
    applying = (name for name in _FILTERS if chosen[name] and (name != "role" or chosen["q"].strip()))
    return [*tab, *session, *(f"{name} {chosen[name]}" for name in applying)]


async def sessions(request: PageRequest) -> Rendering:
    chosen = {name: request.query.get(name, "") for name in ("q", "all", "state", "session", *_FILTERS)}
    if (state := chosen["state"] or "all") not in _STATES:
        raise HTTPException(400, f"There is no state “{state}”. The states are {', '.join(_STATES)}.")
    if fault := _fault_in(chosen):
        wanted = SessionsPageRequest(agent=request.agent or "")  # The form still needs its list of projects.
    else:
        filters = {name: chosen[name] for name in _FILTERS} | {"project": os.path.expanduser(chosen["project"])}
        wanted = SessionsPageRequest(
            query=chosen["q"],
            everything=bool(chosen["all"]),
            state=state,
            page=request.number("page"),
            session=chosen["session"],
            **filters,
        )
    if "choices" in (found := await request.riffd.ask(wanted)):
        return one_of("session", chosen["session"], found, _FORGOTTEN)
    return "sessions", {
        **found,
        "chosen": chosen,
        "state": state,
        "state_names": _STATES,
        "role_names": {**_ROLES, chosen["role"]: _ROLES.get(chosen["role"], chosen["role"])},
        "time_types": {name: "date" if _is_date(chosen[name]) else "text" for name in ("since", "until")},
        "narrowed": _in_words(chosen, state, found["only"]),
        "fault": fault,
        "http_status": 400 if fault else 200,
    }


async def lines(request: PageRequest) -> Rendering:
    key, query = request.path["session"], request.query.get("q", "")
    place = {name: request.number(name) for name in ("version", "line", "start")}
    if (found := await request.riffd.ask(LinesPageRequest(key=key, query=query, **place))) is None:
        raise HTTPException(404, f"The archive has no such version of “{key}”. It may be pruned or forgotten.")
    return one_of("session", key, found, _FORGOTTEN) if "choices" in found else ("lines", found)


ROUTES = [Route("/sessions", sessions, tab=2), Route("/sessions/{session}/lines", lines)]
