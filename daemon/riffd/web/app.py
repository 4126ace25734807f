"""The dashboard's frame around the features' pages: routing, live updates, the agent filter and errors."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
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
from riffd.api import client
from riffd.api.pages import PageRequest
from riffd.api.pages import Route as PageRoute
from riffd.api.requests import AgentsInUseRequest, MetricsRequest, PulseRequest
from riffd.base.errors import RiffdError, describe
from riffd.daemon import prometheus
from riffd.daemon.standalone import Standalone
from riffd.features import feature_modules
from riffd.web import markup
from riffd.web.guard import Guard
from riffd.web.rendering import chosen_agent, environment, sentence, url


def create_app(token: str, demo_program: str | None = None) -> ASGIApp:
    page_routes = [route for module in feature_modules("pages") for route in module.ROUTES]
    tabs = sorted((route.tab, route.path.removeprefix("/")) for route in page_routes if route.tab is not None)
    pages = _Pages(token, [path for _, path in tabs], demo_program)
    routes = [
        *(pages.route(route) for route in page_routes),
        Route("/metrics", pages.metrics),
        Route("/pulse", pages.pulse),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    handlers = dict.fromkeys((HTTPException, RiffdError, OSError), pages.error)
    return Guard(Starlette(routes=routes, exception_handlers=handlers, lifespan=pages.lifespan), token)


class _Pages:
    def __init__(self, token: str, tabs: list[str], demo_program: str | None) -> None:
        self._token = token
        self._templates = environment(token, tabs, demo_program)
        self._riffd = Standalone()

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._riffd.run)
            yield
            tasks.cancel_scope.cancel()

    def route(self, page: PageRoute) -> Route:
        """Every page gets a pulse and keeps the chosen agent. A listing page also offers the agent filter."""

        async def respond(request: Request) -> Response:
            # The pulse is read first, so that a change during rendering causes a reload and is never missed.
            if await self._pulse_of(request) == "hung":
                raise client.HungDaemonError
            chosen_agent.set(_agent(request))
            template, values = await page.handler(
                PageRequest(self._riffd, request.path_params, request.query_params, chosen_agent.get())
            )
            offered = {} if request.path_params else await self._agents_offered(request)
            code = values.pop("http_status", 200)
            return await self._render(request, template, code, agents_offered=offered, **values)

        return Route(page.path, respond)

    async def _render(self, request: Request, template: str, code: int = 200, /, **values: object) -> Response:
        values.setdefault("followed", request.path_params.get("session"))
        frame = {"code": code, "pulse": await self._pulse_of(request), "agent": chosen_agent.get()}

        def render() -> str:
            markup.start_page()
            return self._templates.get_template(f"{template}.html").render({**values, **frame})

        return HTMLResponse(await to_thread.run_sync(render), code)

    async def _pulse_of(self, request: Request) -> str:
        if not hasattr(request.state, "pulse"):
            request.state.pulse = await self._take_pulse(request.path_params.get("session"))
        return str(request.state.pulse)

    async def _take_pulse(self, session: str | None) -> str:
        """The pulse starts with the daemon's state, such as "running" or "hung"."""
        try:
            if session:
                with suppress(client.NoDaemonError):
                    return str(await to_thread.run_sync(client.ask_daemon, PulseRequest(session=session)))
            return await self._riffd.pulse()
        except client.HungDaemonError:
            return "hung"
        except (RiffdError, OSError):
            return "unknown"  # The page's own operation fails too, and says why.

    async def _agents_offered(self, request: Request) -> dict[str | None, str]:
        """Return this page's URL for each agent that has sessions, or nothing if there is no choice to make."""
        chosen, path = chosen_agent.get(), request.url.path.removeprefix("/")
        names = sorted({*await self._riffd.ask(AgentsInUseRequest()), *filter(None, [chosen])})
        if len(names) < 2 and chosen is None:
            return {}
        query = {name: value for name, value in request.query_params.items() if name != "page"}
        return {name: url(self._token, path, **{**query, "agent": name}) for name in (None, *names)}

    async def metrics(self, request: Request) -> Response:
        return Response(
            prometheus.exposition(await self._riffd.ask(MetricsRequest())), media_type=prometheus.CONTENT_TYPE
        )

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


def _agent(request: Request) -> str | None:
    try:
        return agent_named(given).name if (given := request.query_params.get("agent", "").strip()) else None
    except RiffdError as error:
        raise HTTPException(400, sentence(describe(error))) from None
