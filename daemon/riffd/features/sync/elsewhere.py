"""Tells what has happened to a session on other machines: it is open there, has continued there, or has diverged."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from riffd.api.feature import Divergence, HealthFinding, RemoteClient
from riffd.base.errors import RiffdError
from riffd.base.text import short_id
from riffd.features.sync.requests import SILENT_SECONDS
from riffd.features.sync.resolver import key_of, sibling_path
from riffd.features.sync.task import Sync
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.entry import Entry

if TYPE_CHECKING:
    from riffd.features.sync.member import Member


class _Continuation(NamedTuple):
    """Turns from another machine that the local transcript lacks."""

    host: str
    copy: Entry | None
    """The session that holds them, if the two sides have diverged."""


def _member_of(sync: Sync) -> "Member | None":
    """What the machine last heard still holds while the relay is out of reach, as it is just after waking."""
    with suppress(RiffdError, OSError):
        return sync.member if sync.is_on else None
    return None


def open_elsewhere(sync: Sync, entry: Entry) -> RemoteClient | None:
    if (member := _member_of(sync)) is None:
        return None
    peers = member.state.peers
    with_it_open = [machine for machine, peer in peers.items() if entry.conversation in peer.status.open]
    # A machine that got a new id never updates the status under its old one.
    current = {machine.id for machine in member.group.machines()} if with_it_open else set()
    if peer := max((peers[m] for m in with_it_open if m in current), key=lambda peer: peer.seen_at, default=None):
        seconds = max(0, member.group.server_time - peer.seen_at)
        return RemoteClient(peer.status.host, seconds, seconds >= SILENT_SECONDS or sync.problem is not None)
    return None


def divergence_of(sync: Sync, entry: Entry) -> Divergence | None:
    """Two sessions count as diverged until the user continues or deletes the copy."""
    if (member := _member_of(sync)) is None or (file := member.state.files.get(key_of(entry.path))) is None:
        return None
    if file.copy_of:
        original = member.resolver.synced_entry(sibling_path(file.path, file.copy_of))
        is_listed = original is not None and (entry.on_disk or file.is_unplaced)
        return Divergence(original, is_own_side=False) if original and is_listed else None
    return next((Divergence(each.copy, is_own_side=True) for each in _copies_of(member, file) if each.copy), None)


def _copies_of(member: "Member", file: TrackedFile) -> Iterator[_Continuation]:
    for copy in file.copies:
        tracked = member.state.files.get(key_of(sibling_path(file.path, copy.name))) if copy.name else None
        is_there = tracked and tracked.copy_of and (tracked.is_unplaced or os.path.lexists(tracked.path))
        if tracked and is_there and (entry := member.resolver.synced_entry(tracked.path)):
            yield _Continuation(copy.history.host, entry)


def _continuation_of(member: "Member", entry: Entry) -> _Continuation | None:
    if (file := member.state.files.get(key_of(entry.path))) is None or file.history is None:
        return None
    if diverged := next(_copies_of(member, file), None):
        return diverged
    for due in member.inbox.due.values():
        address, theirs = due.file_note.address, due.file_note.histories[-1]
        if address.name == file.address.name and theirs.has_messages and not file.history.has_all_activity_of(theirs):
            with suppress(RiffdError):
                if member.resolver.key_for(address) == key_of(entry.path):
                    return _Continuation(theirs.host, None)
    return None


def _resume_command(entry: Entry) -> str:
    return f"riffd resume {shlex.quote(short_id(entry.session_id))}"


def notice_for(sync: Sync, entry: Entry) -> str | None:
    """Return the hook's notice for a window that lacks another machine's turns."""
    if (member := _member_of(sync)) is None or (found := _continuation_of(member, entry)) is None:
        return None
    news = f"riffd: this session has continued on {found.host}, and this window lacks those turns."
    if found.copy is not None:
        return f"{news} Both versions are kept. To continue that one, quit and run `{_resume_command(found.copy)}`."
    return (
        f"{news} If you have sent nothing here since, quit and run `{_resume_command(entry)}` to get them. "
        "Otherwise both versions are kept, as two sessions."
    )


def stale_window_findings(sync: Sync) -> list[HealthFinding]:
    """Report each session that a client has open here, although it has continued on another machine."""
    if (member := _member_of(sync)) is None:
        return []
    names, findings = {due.file_note.address.name for due in member.inbox.due.values()}, list[HealthFinding]()
    for file in (each for each in member.state.files.values() if each.copies or each.address.name in names):
        entry = member.resolver.synced_entry(file.path)
        if not (entry and entry.is_main and entry.on_disk) or (found := _continuation_of(member, entry)) is None:
            continue
        if member.deps.clients.client_of(entry.path, entry.summary) is not None:
            name = short_id(entry.session_id) + (f" (“{entry.summary.title[:60]}”)" if entry.summary.title else "")
            advice = "That version is now a session of its own" if found.copy else "Quit that client to get those turns"
            message = f"Session {name} is open here, but has continued on {found.host}. {advice}."
            command = _resume_command(found.copy or entry)
            findings.append(
                HealthFinding(kind="continued_elsewhere", severity="warning", message=message, command=command)
            )
    return findings
