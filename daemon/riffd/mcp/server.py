"""The MCP server and its tools. The model reads the tools' docstrings and parameter descriptions."""

import inspect
from typing import Annotated, Any

import anyio
from anyio import to_thread
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from riffd import __version__
from riffd.api import client
from riffd.api.request import Request, Result
from riffd.base import logs
from riffd.base.errors import RiffdError, describe
from riffd.base.text import printable
from riffd.features.repair.requests import ExplainInProjectRequest
from riffd.features.search.requests import ListProjectRequest, ReadInProjectRequest, SearchProjectRequest
from riffd.mcp import answers
from riffd.mcp.answers import JsonObject

_PATIENCE_SECONDS = 50
"""Clients time out after a minute without reporting a cause, so riffd gives its own error first."""
_FOUND_SESSIONS = 5
_HITS_OF_EACH = 3
_HITS = 15
_LISTED = 20
_ERROR_CHARACTERS = 500
_READ_ONLY = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)

Session = Annotated[str, Field(description="A session's id, the start of one, or a `key`", max_length=200)]
Offset = Annotated[int, Field(description="The last page's `next_offset`", ge=0)]
Agent = Annotated[str, Field(description="claude, codex, gemini or pi", max_length=50)]
Time = Annotated[str, Field(description="A date, an ISO time, or an age such as 7d", max_length=50)]


class SessionTools:
    def __init__(self, project: str, refusal: str | None) -> None:
        self._project = project
        self._refusal = refusal
        self._readonly_lock = anyio.Lock()

    async def search_sessions(
        self,
        query: Annotated[
            str, Field(description='Words, all of which must occur, and "quoted phrases"', max_length=2000)
        ],
        session: Annotated[str, Field(description="Give every hit of this one session", max_length=200)] = "",
        role: Annotated[str, Field(description="user, assistant or tool", max_length=100)] = "",
        agent: Agent = "",
        since: Time = "",
        until: Time = "",
        offset: Offset = 0,
    ) -> str:
        """Search past coding-agent sessions, deleted ones included: prompts, replies, tool calls and their output.

        Use it to recall an earlier decision, error or command. The best sessions come first, and the present one may
        be among them. Pass a hit's `read` to read_session for what surrounds it. `notes` says what was not searched.
        """
        filters: dict[str, Any] = {"session": session, "role": role, "agent": agent, "since": since, "until": until}
        start = 0 if session else offset
        request = SearchProjectRequest(
            project=self._project, query=query, offset=start, limit=_FOUND_SESSIONS, **filters
        )
        found = await self._ask(request)
        head, cards = {**self._head(found), "sessions_searched": found["searched"]}, found["sessions"]
        if session:
            hits = [answers.hit_view(snippet) for card in cards for snippet in card["snippets"]]
            if (left_out := sum(card["hits"] for card in cards) - len(hits)) > 0:
                head["weaker_hits_left_out"] = left_out
            return answers.page(head, "hits", hits[offset:][:_HITS], offset, len(hits))
        sessions = [
            {
                **answers.session_view(card),
                "total_hits": card["hits"],
                "hits": list(map(answers.hit_view, card["snippets"][:_HITS_OF_EACH])),
            }
            for card in cards
        ]
        return answers.page(answers.with_closest(head, found["closest"]), "sessions", sessions, offset, found["total"])

    async def list_sessions(self, agent: Agent = "", since: Time = "", until: Time = "", offset: Offset = 0) -> str:
        """List past coding-agent sessions with their titles and health, the newest first."""
        listed = await self._ask(
            ListProjectRequest(
                project=self._project, offset=offset, limit=_LISTED, agent=agent, since=since, until=until
            )
        )
        sessions = list(map(answers.session_view, listed["sessions"]))
        return answers.page(self._head(listed), "sessions", sessions, offset, listed["total"])

    async def read_session(
        self,
        session: Session,
        line: Annotated[int, Field(description="The line of its transcript to start at", ge=1)] = 1,
        start: Annotated[int, Field(description="Characters of that line's text to skip", ge=0)] = 0,
        version: Annotated[int, Field(description="An archived version; 0 is the best", ge=0)] = 0,
        characters: Annotated[int, Field(description="The most text to return", ge=1, le=12_000)] = 8000,
    ) -> str:
        """Read part of a past session, in the order of its transcript. Pass `next` as the arguments to go on."""
        while True:
            place: dict[str, Any] = {"session": session, "version": version, "line": line, "start": start}
            lines = await self._ask(ReadInProjectRequest(project=self._project, **place, characters=characters))
            if answers.fits(text := answers.written(answers.lines_view(lines))) or characters == 1:
                return text
            given = sum(len(part["text"]) for part in lines["parts"])
            characters = max(1, int(0.8 * given * answers.MAX_BYTES / answers.size_of(text)))

    async def explain_session(self, session: Session, offset: Offset = 0) -> str:
        """Say what is wrong with a session: damage that blocks its resume or loses history, and what would repair it.

        It repairs nothing. `messages_loaded` of `messages_total` reach the model on a resume.
        """
        explained = await self._ask(ExplainInProjectRequest(project=self._project, session=session))
        issues = list(map(answers.issue_view, explained["issues"][offset:][:_LISTED]))
        return answers.page(answers.explanation_view(explained), "issues", issues, offset, len(explained["issues"]))

    def _head(self, result: JsonObject) -> JsonObject:
        return {**answers.scope_of(self._project), **answers.notes_of(result)}

    async def _ask(self, request: Request[Result]) -> Result:
        try:
            if self._refusal is not None:
                raise RiffdError(self._refusal)
            with anyio.move_on_after(_PATIENCE_SECONDS):
                return await self._perform(request)
            raise RiffdError(f"riffd gave no answer in {_PATIENCE_SECONDS} s; `riffd status` shows what it is doing")
        except (RiffdError, OSError) as error:
            raise ToolError(printable(describe(error))[:_ERROR_CHARACTERS]) from None

    async def _perform(self, request: Request[Result]) -> Result:
        try:
            return await to_thread.run_sync(client.ask_daemon, request, abandon_on_cancel=True)
        except client.NoDaemonError:
            from riffd.daemon.readonly import ask_readonly

            async with self._readonly_lock:
                return await ask_readonly(request)


def create_server(project: str, refusal: str | None = None) -> MCPServer:
    """An empty `project` means all projects. If `refusal` is given, every call fails with that message."""
    where = f"the project {project}" if project else "every project"
    instructions = f"riffd has archived past coding-agent sessions of {where}. These tools only read. {answers.NOTICE}"
    server = MCPServer("riffd", instructions=instructions, version=__version__, log_level="WARNING")
    tools = SessionTools(project, refusal)
    for tool in (tools.search_sessions, tools.list_sessions, tools.read_session, tools.explain_session):
        # Results are text only, because a client would show structured content instead, without the escapes.
        server.add_tool(tool, description=inspect.getdoc(tool), annotations=_READ_ONLY, structured_output=False)
    return server


def serve(project: str, refusal: str | None) -> None:
    """Serve until stdin is closed."""
    logs.configure("warning")
    create_server(project, refusal).run()
