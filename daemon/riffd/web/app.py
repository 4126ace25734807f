"""The routes. Each asks for operations that only read, and renders what they return."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from riffd.agents import agent_named
from riffd.api import client, prometheus
from riffd.api.results import Page
from riffd.api.standalone import Standalone
from riffd.errors import RiffdError, describe
from riffd.web.guard import Guard
from riffd.web.rendering import chosen_agent, environment, sentence, url
from riffd.web.searching import sessions_request

_LONGEST_NUMBER = 12

Shown = tuple[str, Page]
"""A template's name, and its values."""


def create_app(token: str) -> ASGIApp:
    pages = _Pages(token)
    routes = [
        pages.route("/", pages.overview),
        pages.route("/sessions", pages.sessions),
        pages.route("/sessions/{session}", pages.session),
        pages.route("/sessions/{session}/lines", pages.lines),
        pages.route("/repairs", pages.repairs),
        pages.route("/repairs/{repair}", pages.repair),
        pages.route("/duplicates", pages.duplicates),
        pages.route("/waste", pages.waste),
        Route("/metrics", pages.metrics),
        Route("/pulse", pages.pulse),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    handlers = dict.fromkeys((HTTPException, RiffdError, OSError), pages.error)
    return Guard(Starlette(routes=routes, exception_handlers=handlers, lifespan=pages.lifespan), token)


class _Pages:
    def __init__(self, token: str) -> None:
        self._token = token
        self._templates = environment(token)
        self._riffd = Standalone()

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._riffd.run)
            yield
            tasks.cancel_scope.cancel()

    def route(self, path: str, page: Callable[[Request], Awaitable[Shown]]) -> Route:
        """Every page has a pulse and keeps the chosen agent. One about many things offers the choice."""

        async def respond(request: Request) -> Response:
            # The pulse comes first, so that a change in between is fetched again and never missed.
            if await self._pulse_of(request) == "hung":
                raise client.HungDaemonError
            chosen_agent.set(_agent(request))
            template, values = await page(request)
            offered = {} if request.path_params else await self._agents_offered(request)
            return await self._render(request, template, agents_offered=offered, **values)

        return Route(path, respond)

    async def _render(self, request: Request, template: str, code: int = 200, /, **values: object) -> Response:
        values.setdefault("followed", request.path_params.get("session"))
        frame = {"code": code, "pulse": await self._pulse_of(request), "agent": chosen_agent.get()}
        return HTMLResponse(self._templates.get_template(f"{template}.html").render({**values, **frame}), code)

    async def _pulse_of(self, request: Request) -> str:
        if not hasattr(request.state, "pulse"):
            request.state.pulse = await self._take_pulse(request.path_params.get("session"))
        return str(request.state.pulse)

    async def _take_pulse(self, session: str | None) -> str:
        """It starts with the daemon's state."""
        try:
            if session:
                with suppress(client.NoDaemonError):
                    return str(await to_thread.run_sync(partial(client.ask_daemon, "pulse", session=session)))
            return await self._riffd.pulse()
        except client.HungDaemonError:
            return "hung"
        except (RiffdError, OSError):
            return "unknown"  # The page's own operation fails too, and says why.

    async def _agents_offered(self, request: Request) -> dict[str | None, str]:
        """This page's address for each agent that has sessions, if there is a choice."""
        chosen, path = chosen_agent.get(), request.url.path.removeprefix("/")
        names = sorted({*await self._riffd.ask("agents_in_use"), *filter(None, [chosen])})
        if len(names) < 2 and chosen is None:
            return {}
        query = {name: value for name, value in request.query_params.items() if name != "page"}
        return {name: url(self._token, path, **{**query, "agent": name}) for name in (None, *names)}

    async def overview(self, request: Request) -> Shown:
        status = await self._riffd.ask("status")
        return "overview", {"status": status, **await self._riffd.ask("overview_page", agent=chosen_agent.get())}

    async def sessions(self, request: Request) -> Shown:
        arguments, form = sessions_request(request.query_params)
        found = await self._riffd.ask("sessions_page", page=_number(request, "page"), **arguments)
        return "sessions", {**form, **found}

    async def lines(self, request: Request) -> Shown:
        key, query = request.path_params["session"], request.query_params.get("q", "")
        place = {name: _number(request, name) for name in ("version", "line", "start")}
        if (found := await self._riffd.ask("lines_page", key=key, query=query, **place)) is None:
            raise HTTPException(404, f"The archive has no such version of “{key}”. It may be pruned or forgotten.")
        return "lines", found

    async def session(self, request: Request) -> Shown:
        wanted, place = request.path_params["session"], {name: _number(request, name) for name in ("page", "line")}
        found = await self._riffd.ask("session_page", session=wanted, **place)
        if "session" in found:  # Its key gives the same pulse as its id, and is quicker to look up.
            found["followed"] = found["session"]["key"]
        return _one_of("session", wanted, found, " It may have been forgotten.")

    async def repairs(self, request: Request) -> Shown:
        page = _number(request, "page")
        return "repairs", await self._riffd.ask("repairs_page", page=page, agent=chosen_agent.get())

    async def repair(self, request: Request) -> Shown:
        wanted = request.path_params["repair"]
        return _one_of("repair", wanted, await self._riffd.ask("repair_page", repair_id=wanted))

    async def duplicates(self, request: Request) -> Shown:
        return "duplicates", await self._riffd.ask("duplicates_page", agent=chosen_agent.get())

    async def waste(self, request: Request) -> Shown:
        return "waste", await self._riffd.ask("waste_page", agent=chosen_agent.get())

    async def metrics(self, request: Request) -> Response:
        return Response(prometheus.exposition(await self._riffd.ask("metrics")), media_type=prometheus.CONTENT_TYPE)

    async def pulse(self, request: Request) -> Response:
        return PlainTextResponse(await self._take_pulse(request.query_params.get("session")))

    async def error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            usual = {"Not Found": "There is no such page.", "Method Not Allowed": "The dashboard only reads."}
            return await self._render(
                request, "error", error.status_code, message=usual.get(error.detail, error.detail)
            )
        if isinstance(error, client.HungDaemonError):
            request.state.pulse = "hung"
        return await self._render(request, "error", 503, message=sentence(describe(error)))


def _one_of(kind: str, wanted: str, found: Page, hint: str = "") -> Shown:
    if "choices" not in found:
        return kind, found
    if not found["choices"]:
        raise HTTPException(404, f"There is no {kind} “{wanted}”.{hint}")
    return "choice", {**found, "section": f"{kind}s", "wanted": wanted}


def _agent(request: Request) -> str | None:
    try:
        return agent_named(given).name if (given := request.query_params.get("agent", "").strip()) else None
    except RiffdError as error:
        raise HTTPException(400, sentence(describe(error))) from None


def _number(request: Request, name: str) -> int:
    """Zero if it is not given."""
    given = request.query_params.get(name) or "0"
    if not (given.isdecimal() and len(given) <= _LONGEST_NUMBER):
        raise HTTPException(400, f"The {name} must be a whole number, and “{given}” is none.")
    return int(given)
