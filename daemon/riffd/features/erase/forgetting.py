"""The operations behind `riffd forget`."""

import os

from riffd.api.results import LocatedSession
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.job_report import remaining
from riffd.features.erase.peers import Peers
from riffd.features.erase.requests import (
    Erased,
    ForgetRequest,
    LiftRequest,
    LocateRequest,
)
from riffd.features.tables.freshness import TablesFreshness
from riffd.ingest.backlog import Backlog
from riffd.storage.bases import converted_from, converted_to
from riffd.storage.jobs import JobTarget
from riffd.storage.journal import Journal
from riffd.storage.places import check_name, original_of, path_named
from riffd.storage.tombstones import ForgetTarget


async def locate(request: LocateRequest, directory: SessionDirectory, tables: TablesFreshness) -> str:
    """Return the session's path. A session that the archive has lost may still be found by its database rows."""
    try:
        return directory.path_even_if_excluded(request.session, request.cwd)
    except RiffdError:
        await tables.feed.flush()
        if (path := path_named(tables.view.paths_without_source(), request.session, request.cwd)) is None:
            raise
        return path


async def forget(
    request: ForgetRequest, directory: SessionDirectory, eraser: Eraser, tables: TablesFreshness, peers: Peers
) -> Erased:
    if os.path.isdir(path := await locate(LocateRequest(session=request.session, cwd=request.cwd), directory, tables)):
        raise RiffdError(f"{path} is a folder; name one session, or a project with --project")
    check_name(path := original_of(path) or path)
    conversions = related_by_conversion(directory, path)
    forgotten, job = await eraser.forget(ForgetTarget.at(directory.catalog, path))
    return {
        "path": path,
        "files": list(forgotten.paths),
        "on_disk": os.path.exists(path),
        "database_updated": job.is_done(JobTarget.TABLES),
        "synced": await peers.send_last_changes(eraser),
        "remaining": remaining(job),
        "conversions": conversions,
    }


def related_by_conversion(directory: SessionDirectory, path: str) -> list[str]:
    if (entry := (catalog := directory.catalog).at(path)) is None:
        return []
    related = (converted_from(catalog, directory.journal, entry), *converted_to(catalog, directory.journal, entry))
    return [each.path for each in related if each is not None]


async def lift(
    request: LiftRequest, journal: Journal, eraser: Eraser, backlog: Backlog, freshness: TablesFreshness
) -> LocatedSession:
    """Undo a forget. Erased data stays erased, but the transcript is archived again if it still exists."""
    deferred = {each.paths[0]: each for each in journal.jobs.deferred if each.job.kind == "forget"}
    if (path := path_named(deferred, request.session, request.cwd)) is not None:
        eraser.decline(deferred[path])
    elif paths := journal.forgotten.named(request.session, request.cwd):
        path = paths[0]
        eraser.lift(paths)
    else:
        raise RiffdError(f"{request.session!r} names no forgotten session")
    await backlog.read_everything()
    await freshness.wait()
    return {"path": path, "on_disk": os.path.exists(path)}
