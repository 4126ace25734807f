"""The routes. Each calls one operation that only reads, and renders what it returns."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from riffd.api import prometheus
from riffd.api.browsing.finding import fault_in
from riffd.api.standalone import Standalone
from riffd.errors import RiffdError, describe
from riffd.web.guard import Guard
from riffd.web.rendering import environment

_STATES = {"all": "All", "issues": "With issues", "repaired": "Repaired", "archived": "Archive only"}
_LONGEST_NUMBER = 12


def create_app(token: str) -> ASGIApp:
    pages = _Pages(token)
    routes = [
        Route("/", pages.overview),
        Route("/sessions", pages.sessions),
        Route("/sessions/{session}", pages.session),
        Route("/repairs", pages.repairs),
        Route("/repairs/{repair}", pages.repair),
        Route("/duplicates", pages.duplicates),
        Route("/waste", pages.waste),
        Route("/metrics", pages.metrics),
        Route("/pulse", pages.pulse),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    handlers = dict.fromkeys((HTTPException, RiffdError, OSError), pages.error)
    return Guard(Starlette(routes=routes, exception_handlers=handlers, lifespan=pages.lifespan), token)


class _Pages:
    def __init__(self, token: str) -> None:
        self._templates = environment(token)
        self._riffd = Standalone()

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._riffd.run)
            yield
            tasks.cancel_scope.cancel()

    def _render(self, template: str, status_code: int = 200, /, **values: object) -> Response:
        return HTMLResponse(self._templates.get_template(f"{template}.html").render(values), status_code)

    async def overview(self, request: Request) -> Response:
        # The pulse comes first, so that a change in between is fetched again and never missed.
        pulse = await self._riffd.pulse()
        return self._render("overview", pulse=pulse, **await self._riffd.ask("overview_page"))

    async def sessions(self, request: Request) -> Response:
        given = request.query_params
        chosen = {name: given.get(name, "") for name in ("q", "all", "state", "project")}
        if (state := chosen["state"] or "all") not in _STATES:
            raise HTTPException(400, f"There is no state “{state}”. The states are {', '.join(_STATES)}.")
        if chosen["q"].strip() and (fault := fault_in(chosen["q"])):
            raise HTTPException(400, f"{fault.capitalize()}.")
        found = await self._riffd.ask(
            "sessions_page",
            query=chosen["q"],
            everything=bool(chosen["all"]),
            state=state,
            project=chosen["project"],
            page=_number(request, "page"),
        )
        return self._render("sessions", chosen=chosen, state=state, state_names=_STATES, **found)

    async def session(self, request: Request) -> Response:
        wanted, place = request.path_params["session"], {name: _number(request, name) for name in ("page", "line")}
        if (found := await self._riffd.ask("session_page", session=wanted, **place)) is None:
            raise HTTPException(404, f"There is no session “{wanted}”. It may have been forgotten.")
        return self._render("session", **found)

    async def repairs(self, request: Request) -> Response:
        pulse, page = await self._riffd.pulse(), _number(request, "page")
        return self._render("repairs", pulse=pulse, **await self._riffd.ask("repairs_page", page=page))

    async def repair(self, request: Request) -> Response:
        wanted = request.path_params["repair"]
        if (found := await self._riffd.ask("repair_page", repair_id=wanted)) is None:
            raise HTTPException(404, f"There is no repair “{wanted}”.")
        return self._render("repair", **found)

    async def duplicates(self, request: Request) -> Response:
        return self._render("duplicates", **await self._riffd.ask("duplicates_page"))

    async def waste(self, request: Request) -> Response:
        return self._render("waste", **await self._riffd.ask("waste_page"))

    async def metrics(self, request: Request) -> Response:
        return Response(prometheus.exposition(await self._riffd.ask("metrics")), media_type=prometheus.CONTENT_TYPE)

    async def pulse(self, request: Request) -> Response:
        return PlainTextResponse(await self._riffd.pulse())

    async def error(self, request: Request, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            cause = describe(error)
            return self._render("error", 503, code=503, message=f"{cause[:1].upper()}{cause[1:]}.")
        usual = {"Not Found": "There is no such page.", "Method Not Allowed": "The dashboard only reads."}
        return self._render(
            "error", error.status_code, code=error.status_code, message=usual.get(error.detail, error.detail)
        )


def _number(request: Request, name: str) -> int:
    """Zero if it is not given."""
    given = request.query_params.get(name) or "0"
    if not (given.isdecimal() and len(given) <= _LONGEST_NUMBER):
        raise HTTPException(400, f"The {name} must be a whole number, and “{given}” is none.")
    return int(given)
