"""Tells `riffd resume` where a session and its project are, and whether a client has the session open."""

import os
import shlex

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.project_folder import project_folder
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.features.relocate.requests import (
    NoteCloneRequest,
    OpenElsewhere,
    OtherSide,
    SessionLocation,
    SessionLocationRequest,
)
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.clones import Clones
from riffd.storage.entry import Entry
from riffd.storage.places import owner_of, session_id_of
from riffd.storage.repositories import checkout_of
from riffd.transcript.agent import Inspector
from riffd.transcript.summary import NO_SUMMARY


async def note_clone(request: NoteCloneRequest, directory: SessionDirectory, clones: Clones) -> None:
    def add() -> bool:
        is_excluded = directory.scope.has_exclusions and directory.scope.exclusion.excludes_directory(request.cwd)
        return not is_excluded and (checkout := checkout_of(request.cwd)) is not None and clones.add(checkout)

    if await to_thread.run_sync(add):
        for feature in directory.features:
            await feature.on_new_clone()


def _open_elsewhere(directory: SessionDirectory, entry: Entry) -> OpenElsewhere | None:
    """A window on a silent machine no longer matters once the session has been continued somewhere else."""
    if (client := directory.open_elsewhere(entry)) is None or (client.is_silent and entry.other_machine != client.host):
        return None
    return {"machine": client.host, "seconds_since_seen": client.seconds_since_seen, "is_silent": client.is_silent}


def _other_side(directory: SessionDirectory, entry: Entry) -> OtherSide | None:
    found = directory.divergence_of(entry)
    return {"session": found.other.session_id, "machine": found.other.other_machine} if found else None


async def session_location(
    request: SessionLocationRequest, directory: SessionDirectory, clients: ClientLiveness, clones: Clones
) -> SessionLocation:
    path = directory.path_of(request.session, request.cwd)
    agent, entry, is_there = agent_of(path), directory.catalog.at(path), os.path.lexists(path)
    if is_there and not (request.may_be_unwatched or directory.scope.contains(path)):
        raise RiffdError(f"{path} is not in a watched folder, so its client would not find it")

    remote = _open_elsewhere(directory, entry) if entry and not request.force else None
    elsewhere = f"a client on {remote['machine']} has the session open" if remote and not remote["is_silent"] else None
    other_side = _other_side(directory, entry) if entry else None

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
        folder = project_folder(directory, clones, path, summary, request.cwd)
        return {
            "path": path,
            "title": summary.title,
            "archive_only": not is_there or bool(entry and entry.held_messages and not summary.messages),
            "project": summary.project,
            "project_is_gone": folder.is_missing,
            "moved_to": folder.moved_to,
            "clones": folder.clones,
            "is_foreign": folder.is_foreign,
            "elsewhere": None if live else remote,
            "other_side": other_side,
            "held": live.reason.partition(";")[0] if live else elsewhere,
            "surely_held": bool(elsewhere or (live and clients.client_of(path, summary, force=True))),
            "client": shlex.split(agent.layout.resume_command(path, None)),
        }

    return await to_thread.run_sync(locate)
