"""What `riffd resume` needs to know, beyond what `explain` tells."""

import os
import shlex
from typing import TypedDict

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.views import Known
from riffd.errors import RiffdError
from riffd.sessions.latest import Latest, folders_up_from
from riffd.sessions.liveness import Clients
from riffd.sessions.places import owner_of, session_id_of
from riffd.sessions.projects import is_gone
from riffd.sync.report import open_elsewhere
from riffd.transcript.agent import Inspector
from riffd.transcript.summary import NO_SUMMARY
from riffd.watch.tailer import open_file


class Whereabouts(TypedDict):
    path: str
    archive_only: bool
    project: str | None
    project_is_gone: bool
    moved_to: str | None
    held: str | None
    """Why a client is taken to have it open."""
    surely_held: bool
    client: list[str]
    """The command that resumes it, in its project's folder."""


async def latest(known: Known, *, cwd: str, agent: str | None = None) -> str:
    """The path of the current project's latest session, on the disk or in the archive."""

    def find() -> str | None:
        sessions, folders = Latest(known.catalog, known.scope, agent), list(folders_up_from(cwd, known.scope.home))
        if path := next(filter(None, (sessions.of([folder]) for folder in folders)), None):
            return path
        return sessions.of([each["project"] for each in known.missing_projects() if each["moved_to"] in folders])

    if (path := await to_thread.run_sync(find)) is None:
        session = f"session of {agent}" if agent else "session"
        raise RiffdError(f"{cwd} is in no project that has a {session}; name one, as `riffd sessions` lists them")
    return path


async def whereabouts(known: Known, clients: Clients, *, session: str, cwd: str, force: bool = False) -> Whereabouts:
    path = known.path_of(session, cwd)
    agent, entry, is_there = agent_of(path), known.catalog.at(path), os.path.lexists(path)
    if is_there and not known.scope.contains(path):
        raise RiffdError(f"{path} is not in a watched folder, so its client would not find it")

    machine = open_elsewhere(known.sync, entry) if entry and not force else None
    elsewhere = machine and f"a client on {machine} has the session open"

    def look() -> Whereabouts:
        summary = entry.summary if entry else NO_SUMMARY
        if is_there:
            with open_file(path) as file:
                checker = Inspector(agent, ()).read(file)
                checker.finish()
                summary = known.placed(path, checker.summarise(file))
        if (owner := owner_of(path, summary)) is not None:
            raise RiffdError(f"{path} is a part of session {session_id_of(owner)}; resume that")
        live = clients.client_of(path, summary, force=force, fresh=True) if is_there else None
        return {
            "path": path,
            "archive_only": not is_there or bool(entry and entry.held_messages and not summary.messages),
            "project": summary.project,
            "project_is_gone": (is_missing := is_gone(summary.project)),
            "moved_to": known.new_place(summary.project) if is_missing else None,
            "held": live.reason.partition(";")[0] if live else elsewhere,
            "surely_held": bool(elsewhere or (live and clients.client_of(path, summary, force=True))),
            "client": shlex.split(agent.resume_command(path, None)),
        }

    return await to_thread.run_sync(look)
