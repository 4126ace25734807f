"""The state of sync, for `sync status`, `status`, the dashboard and the metrics."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from riffd.base.errors import RiffdError, describe
from riffd.features.erase.job_report import unfinished_jobs
from riffd.features.sync.requests import SILENT_SECONDS, DivergedView, MachineView, ProjectView, SyncStatus, WaitingView
from riffd.features.sync.resolver import key_of, sibling_path
from riffd.features.sync.task import Sync
from riffd.storage.places import is_main, is_shared, session_id_of
from riffd.transcript.times import format_time, time_at

if TYPE_CHECKING:
    from riffd.features.sync.address import Address
    from riffd.features.sync.member import Member
    from riffd.features.sync.state import Peer


def report(sync: Sync) -> SyncStatus:
    status: SyncStatus = {
        "on": sync.is_on,
        "server": sync.transport.address or None,
        "error": sync.error,
        "next_step": sync.setup_step,
        "is_current": False,
        "warnings": [],
        "machines": [],
        "to_send": 0,
        "to_take": 0,
        "waiting": [],
        "waiting_for_project": [],
        "diverged": [],
        "erasures": unfinished_jobs(sync.deps.journal.jobs),
        "bytes_sent": 0,
        "bytes_taken": 0,
        "titles": {},
    }
    if not sync.is_on:
        return status
    try:
        member = sync.member
    except (RiffdError, OSError) as error:
        return {**status, "error": None if status["next_step"] else describe(error)}
    is_current = member.group.has_polled and sync.problem is None
    status = {
        **status,
        "warnings": [*filter(None, [member.group.clock_warning]), *sync.problems_with_files()],
        "is_current": is_current,
        "machines": list(_machines(member, is_current=is_current and not sync.problems_with_files())),
        "to_send": member.outbox.to_send,
        "to_take": member.to_pull,
        "waiting": list(_waiting(member)),
        "waiting_for_project": _waiting_for_project(member),
        "diverged": list(_diverged(member)),
        "bytes_sent": member.relay.bytes_sent,
        "bytes_taken": member.relay.bytes_pulled,
    }
    return {**status, "titles": _titles(member, status)}


def _titles(member: "Member", status: SyncStatus) -> dict[str, str]:
    """Return the titles of the sessions that the status names, as far as this machine has them."""
    named = {
        *(session for machine in status["machines"] for session in machine["open_sessions"]),
        *(session for project in status["waiting_for_project"] for session in project["sessions"]),
        *(each["session"] for each in status["waiting"]),
        *(session for each in status["diverged"] for session in (each["session"], each["copy_session"])),
    }
    sessions = (e for e in member.deps.catalog.sessions() if e.is_main and e.session_id in named) if named else ()
    return {e.session_id: e.summary.title for e in member.deps.scope.included(sessions) if e.summary.title}


def _open_on(member: "Member", peer: "Peer") -> tuple[str, ...]:
    return peer.status.open if member.group.server_time - peer.seen_at < SILENT_SECONDS else ()


def _session_in(conversation: str) -> str | None:
    """Return the conversation's session id, or None for shared files, which belong to no session."""
    kind, _, session = conversation.partition(":")
    return None if " " in kind else session.rpartition("/")[2]


def _machines(member: "Member", *, is_current: bool) -> Iterator[MachineView]:
    local, now = member.state.local, member.group.server_time
    yield {
        "id": local.machine,
        "host": member.deps.settings.host_name,
        "is_this": True,
        "last_seen_at": format_time(time_at(now)),
        "seconds_since_seen": 0,
        "to_take": member.to_pull,
        "has_left": False,
        "standing": "behind" if member.to_pull else "up_to_date" if is_current else "unknown",
        "open_sessions": [],
    }
    for machine, peer in sorted(member.state.peers.items(), key=lambda each: -each[1].seen_at):
        has_read, standing = peer.status.has_read.get(local.machine, 0), member.standing_of(peer)
        yield {
            "id": machine,
            "host": peer.status.host,
            "is_this": False,
            "last_seen_at": format_time(time_at(peer.seen_at)) if peer.seen_at else None,
            "seconds_since_seen": max(0, now - peer.seen_at) if peer.seen_at else None,
            "to_take": 0 if peer.status.has_left else peer.status.to_pull + member.group.files_posted_after(has_read),
            "has_left": peer.status.has_left,
            "standing": "unknown" if standing == "up_to_date" and not is_current else standing,
            "open_sessions": list(filter(None, map(_session_in, _open_on(member, peer)))),
        }


def _waiting(member: "Member") -> Iterator[WaitingView]:
    for due in member.inbox.due.values():
        if due.reason is not None:
            address, host = due.file_note.address, due.file_note.histories[-1].host
            name = address.name.partition("/")[2] or address.name
            yield {"session": _session_in(address.conversation), "name": name, "machine": host, "reason": due.reason}


def _waiting_for_project(member: "Member") -> list[ProjectView]:
    projects: dict[str, ProjectView] = {}
    addresses: dict[str, Address] = {}
    for file in member.state.files.values():
        if file.is_unplaced and file.history and not file.address.is_gone and is_main(file.path):
            addresses[project := file.address.project] = file.address
            if project not in projects:
                clones = member.deps.clones.matching(checkout) if (checkout := file.address.checkout) else []
                projects[project] = {
                    "project": project,
                    "machine": file.history.host,
                    "sessions": [],
                    "repository": checkout and checkout.name,
                    "clones": [clone.top for clone in clones],
                }
            projects[project]["sessions"].append(session_id_of(file.path))
    return [view for project, view in sorted(projects.items()) if not member.resolver.excludes(addresses[project])]


def _diverged(member: "Member") -> Iterator[DivergedView]:
    """Yield the diverged copies that the user has neither deleted nor continued."""
    files = member.state.files
    for file in (each for each in files.values() if each.copies and not member.resolver.is_excluded(each)):
        for copy in (copy for copy in file.copies if copy.name and copy.written_sha256):
            copy_file = files.get(key_of(sibling_path(file.path, copy.name)))
            if copy_file is None or not copy_file.copy_of:
                continue
            if os.path.lexists(path := copy_file.path) or copy_file.is_unplaced:
                yield {
                    "session": None if is_shared(file.path) else _session_in(file.address.conversation),
                    "path": file.path,
                    "machine": copy.history.host,
                    "copy_session": session_id_of(path) if is_main(path) else None,
                    "copy_path": path,
                    "is_merged": file.history is not None and file.history.descends_from(copy.history),
                }
