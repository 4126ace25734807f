"""Tells `riffd resume` where a session and its project are, and whether a client has the session open."""

import os
import shlex

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.features.relocate.requests import SessionLocation, SessionLocationRequest
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.places import owner_of, session_id_of
from riffd.storage.projects import is_gone
from riffd.transcript.agent import Inspector
from riffd.transcript.summary import NO_SUMMARY


async def session_location(
    request: SessionLocationRequest, directory: SessionDirectory, clients: ClientLiveness
) -> SessionLocation:
    path = directory.path_of(request.session, request.cwd)
    agent, entry, is_there = agent_of(path), directory.catalog.at(path), os.path.lexists(path)
    if is_there and not directory.scope.contains(path):
        raise RiffdError(f"{path} is not in a watched folder, so its client would not find it")

    machine = directory.open_elsewhere(entry) if entry and not request.force else None
    elsewhere = machine and f"a client on {machine} has the session open"

    def locate() -> SessionLocation:
        summary = entry.summary if entry else NO_SUMMARY
        if is_there:
            with open_file(path) as file:
                checker = Inspector(agent, ()).read(file)
                checker.finish()
                summary = directory.placed(path, checker.summarise(file))
        if (owner := owner_of(path, summary)) is not None:
            raise RiffdError(f"{path} is a part of session {session_id_of(owner)}; resume that")
        live = clients.client_of(path, summary, force=request.force, fresh=True) if is_there else None
        return {
            "path": path,
            "archive_only": not is_there or bool(entry and entry.held_messages and not summary.messages),
            "project": summary.project,
            "project_is_gone": (is_missing := is_gone(summary.project)),
            "moved_to": directory.new_place(summary.project) if is_missing else None,
            "held": live.reason.partition(";")[0] if live else elsewhere,
            "surely_held": bool(elsewhere or (live and clients.client_of(path, summary, force=True))),
            "client": shlex.split(agent.layout.resume_command(path, None)),
        }

    return await to_thread.run_sync(locate)
