"""Undoes a conversion by deleting its copy, if nobody has used that."""

import os
from typing import Protocol, runtime_checkable

from anyio import to_thread

from riffd.api.results import Undone
from riffd.api.sessions import SessionDirectory
from riffd.base import durable
from riffd.base.app import App
from riffd.base.errors import RiffdError, describe
from riffd.base.files import open_file
from riffd.ingest.backlog import Backlog
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.bases import bases_of
from riffd.storage.entry import Entry
from riffd.storage.journal import Conversion
from riffd.transcript.agent import Inspector


@runtime_checkable
class SessionForgetter(Protocol):
    async def forget_session(self, path: str) -> None: ...


async def undo_conversion(app: App, conversion: Conversion, force: bool) -> Undone:
    """The copy is also forgotten. Otherwise it would stay in the archive, as the project's latest session."""
    await app.get(Backlog).read_everything()  # A client may have continued the copy in a new file.
    directory = app.get(SessionDirectory)
    copies = [entry for entry in directory.catalog.in_conversation(conversion.copy) if entry.is_session]
    if not copies:
        raise RiffdError(f"the copy that conversion {conversion.id} made is no longer in the archive")
    for copy in copies:
        try:
            directory.refuse_excluded(copy.path)
            await to_thread.run_sync(_refuse_if_used, app, conversion, copy, force)
        except RiffdError as refusal:
            return {"repairs": [], "skipped": [{"path": copy.path, "reason": describe(refusal)}]}
    paths = [copy.path for copy in copies]
    for path in filter(os.path.lexists, paths):
        durable.remove(path)
    for forgetter in app.extensions(SessionForgetter):
        await forgetter.forget_session(paths[0])
    return {"repairs": [], "skipped": [], "removed": paths}


def _refuse_if_used(app: App, conversion: Conversion, copy: Entry, force: bool) -> None:
    counts = [version.messages for version in copy.versions]
    if os.path.lexists(copy.path):
        with open_file(copy.path) as file:
            (checker := Inspector(copy.agent, ()).read(file)).finish()
            summary = checker.summarise(file)
        counts.append(summary.messages)
        if client := app.get(ClientLiveness).client_of(copy.path, summary, force=force, fresh=True):
            raise RiffdError(f"the copy is open: {client.reason}")
    if remote := app.get(SessionDirectory).open_elsewhere(copy):
        raise RiffdError(f"the copy is open on {remote.host}")
    if copy.is_subagent or max(counts, default=0) > conversion.messages:
        raise RiffdError("the copy has been continued, and those turns exist nowhere else")
    catalog = app.get(SessionDirectory).catalog
    for fork in catalog.sessions():
        if fork.summary.base and any(base.conversation == conversion.copy for base in bases_of(catalog, fork)):
            raise RiffdError(f"the copy has been continued in {fork.path}, which cannot be resumed without it")
