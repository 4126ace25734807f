"""The state of sync, for `sync status`, `status`, the dashboard and the metrics."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from riffd.base.errors import RiffdError, describe
from riffd.features.erase.job_report import unfinished_jobs
from riffd.features.sync.places import beside, key_of
from riffd.features.sync.requests import DivergedView, MachineView, ProjectView, SyncStatus, WaitingView
from riffd.features.sync.task import Sync
from riffd.storage.entry import Entry
from riffd.storage.places import is_main, is_shared, session_id_of
from riffd.transcript.times import format_time, time_at

if TYPE_CHECKING:
    from riffd.features.sync.address import Address
    from riffd.features.sync.member import Member
    from riffd.features.sync.state import Peer

# A machine writes its card every minute, so one that is silent for longer may be off.
_SILENT_SECONDS = 150


def report(sync: Sync) -> SyncStatus:
    status: SyncStatus = {
        "on": sync.is_on,
        "server": None if sync.database.is_embedded else sync.database.address,
        "error": sync.problem,
        "warnings": [],
        "machines": [],
        "to_send": 0,
        "to_take": 0,
        "waiting": [],
        "waiting_for_project": [],
        "diverged": [],
        "erasures": unfinished_jobs(sync.parts.journal.jobs),
        "bytes_sent": 0,
        "bytes_taken": 0,
    }
    if not sync.is_on:
        return status
    try:
        member = sync.member
    except (RiffdError, OSError) as error:
        return {**status, "error": describe(error)}
    return {
        **status,
        "warnings": [*filter(None, [member.group.clock_warning]), *sync.problems_with_files()],
        "machines": list(_machines(member)),
        "to_send": member.outbox.to_send,
        "to_take": member.to_take,
        "waiting": list(_waiting(member)),
        "waiting_for_project": _waiting_for_project(member),
        "diverged": list(_diverged(member)),
        "bytes_sent": member.relay.bytes_sent,
        "bytes_taken": member.relay.bytes_taken,
    }


def open_elsewhere(sync: Sync, entry: Entry) -> str | None:
    """The name of another machine on which a client has the session open."""
    if sync.is_on and sync.problem is None:
        with suppress(RiffdError, OSError):
            member = sync.member
            peers = (peer for peer in member.state.peers.values() if peer.card.open)
            return next((peer.card.host for peer in peers if entry.conversation in _open_on(member, peer)), None)
    return None


def _open_on(member: "Member", peer: "Peer") -> tuple[str, ...]:
    return peer.card.open if member.group.server_time - peer.seen_at < _SILENT_SECONDS else ()


def _session_in(conversation: str) -> str | None:
    """Shared files belong to none."""
    kind, _, session = conversation.partition(":")
    return None if " " in kind else session.rpartition("/")[2]


def _machines(member: "Member") -> Iterator[MachineView]:
    own, now = member.state.own, member.group.server_time
    yield {
        "id": own.machine,
        "host": member.parts.settings.host_name,
        "is_this": True,
        "last_seen_at": format_time(time_at(now)),
        "seconds_since_seen": 0,
        "to_take": member.to_take,
        "has_left": False,
        "open_sessions": [],
    }
    for machine, peer in sorted(member.state.peers.items(), key=lambda each: -each[1].seen_at):
        has_read = peer.card.has_read.get(own.machine, 0)
        yield {
            "id": machine,
            "host": peer.card.host,
            "is_this": False,
            "last_seen_at": format_time(time_at(peer.seen_at)) if peer.seen_at else None,
            "seconds_since_seen": max(0, now - peer.seen_at) if peer.seen_at else None,
            "to_take": 0 if peer.card.has_left else peer.card.to_take + member.group.files_posted_after(has_read),
            "has_left": peer.card.has_left,
            "open_sessions": list(filter(None, map(_session_in, _open_on(member, peer)))),
        }


def _waiting(member: "Member") -> Iterator[WaitingView]:
    for due in member.inbox.due.values():
        if due.reason is not None:
            address, host = due.written.address, due.written.histories[-1].host
            name = address.name.partition("/")[2] or address.name
            yield {"session": _session_in(address.conversation), "name": name, "machine": host, "reason": due.reason}


def _waiting_for_project(member: "Member") -> list[ProjectView]:
    projects: dict[str, ProjectView] = {}
    addresses: dict[str, Address] = {}
    for file in member.state.files.values():
        if file.is_unplaced and file.own and not file.address.is_gone and is_main(file.path):
            addresses[project := file.address.project] = file.address
            view = projects.setdefault(project, {"project": project, "machine": file.own.host, "sessions": []})
            view["sessions"].append(session_id_of(file.path))
    return [view for project, view in sorted(projects.items()) if not member.places.excludes(addresses[project])]


def _diverged(member: "Member") -> Iterator[DivergedView]:
    """Until the user deletes the copy, or goes on in it."""
    files = member.state.files
    for file in files.values():
        for copy in (copy for copy in file.copies if copy.name and copy.shown):
            shown = files.get(key_of(beside(file.path, copy.name)))
            if shown is None or not shown.copy_of:
                continue
            if os.path.lexists(path := shown.path) or shown.is_unplaced:
                yield {
                    "session": None if is_shared(file.path) else _session_in(file.address.conversation),
                    "path": file.path,
                    "machine": copy.history.host,
                    "copy_session": session_id_of(path) if is_main(path) else None,
                    "copy_path": path,
                    "is_merged": file.own is not None and file.own.descends_from(copy.history),
                }
