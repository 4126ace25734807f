"""Turns what the user typed into a transcript: a path, a session id, or the start of one."""

import os
import shlex

from riffd.archive.entry import Entry
from riffd.errors import RiffdError
from riffd.service.service import Service
from riffd.transcript.past import NO_PAST, Past
from riffd.watch.layout import Kind, session_id_of

_MATCHES_LISTED = 10


def find_path(service: Service, wanted: str, cwd: str) -> str:
    """It may be on disk, in the archive, or both. `cwd` is the user's, since the daemon has its own."""
    path = os.path.realpath(os.path.join(cwd, wanted))
    if "/" not in wanted and os.path.isdir(path) and os.path.isfile(f"{path}.jsonl"):
        return f"{path}.jsonl"  # In its project's folder, a session's id also names the folder of its side files.
    if wanted and (os.path.lexists(path) or service.archive.at(path) is not None):
        return path
    if "/" in wanted or not wanted:
        raise RiffdError(f"there is no such file or folder: {wanted}")
    prefix = wanted.removesuffix(".jsonl")
    known = {entry.path for entry in service.archive.sessions()}
    if not service.is_daemon or not any(session_id_of(path).startswith(prefix) for path in known):
        known.update(file.path for file in service.scope.files(lambda _: None))
    matches = sorted(
        p for p in known if session_id_of(p).startswith(prefix) and service.scope.kind_of(p) is Kind.TRANSCRIPT
    )
    matches = [path for path in matches if session_id_of(path) == prefix] or matches
    if not matches:
        raise RiffdError(f"{wanted!r} is neither a file nor a known session; `riffd sessions` lists them")
    if len(matches) > 1:
        listed = "".join(f"\n  {path}" for path in matches[:_MATCHES_LISTED])
        more = f"\n  and {len(matches) - _MATCHES_LISTED} more" if len(matches) > _MATCHES_LISTED else ""
        raise RiffdError(f"{wanted!r} matches {len(matches)} sessions; give more of the id, or the path:{listed}{more}")
    return matches[0]


async def find_entry(service: Service, wanted: str, cwd: str) -> Entry:
    """The session's entry in the archive, brought up to date."""
    path = find_path(service, wanted, cwd)
    if service.archive.at(path) is not None or service.scope.covers(path):
        async with service.repairer.lock:
            if (known := service.archive.at(path)) is not None and known.edges_only:
                service.follower.release(path)
            await service.sync.sync_now(path)
    if (entry := service.archive.at(path)) is not None:
        await service.upkeep.check(entry)
    if entry is None or not entry.versions:
        raise RiffdError(f"the archive holds nothing of {path}")
    return entry


async def known_past(service: Service, path: str) -> Past:
    """What the archive knows of the file as it is now."""
    if (entry := service.archive.at(path)) is None or not os.path.exists(path):
        return NO_PAST
    async with service.repairer.lock:
        await service.sync.sync_now(path)
    return entry.past


def resume_command(path: str, project: str | None) -> str:
    """The client finds a session only from its project's folder."""
    command = f"claude --resume {shlex.quote(session_id_of(path))}"
    return f"cd {shlex.quote(project)} && {command}" if project and project.startswith("/") else command
