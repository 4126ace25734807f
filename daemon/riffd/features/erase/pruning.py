"""Chooses which versions to delete when the archive exceeds its size or age limit."""

import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from riffd.base.settings import ArchiveSettings
from riffd.storage.bases import bases_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal, Noted
from riffd.storage.manifest import Version
from riffd.transcript.times import DAY_SECONDS

_AGE_RULE = "max_days"
_FROM_ARCHIVING, _FROM_ACTIVITY = "from_archiving", "from_activity"


class Candidate(NamedTuple):
    entry: Entry
    version: Version
    session: Entry
    """The session's main transcript, or the entry itself if riffd has none."""
    is_only_copy: bool


class PrunePlan(NamedTuple):
    chosen: list[Candidate]
    awaiting_consent: list[Candidate]
    """These are older than `max_days` only by their last activity, which earlier releases did not go by."""
    excess_bytes: int
    """How far the archive stays above `max_megabytes`."""
    old_sessions_kept: int
    """How many deleted sessions stay although they are older than `max_days`."""


@dataclass
class _Session:
    main: Entry
    entries: list[Entry] = field(default_factory=list)
    active_at: float = 0.0
    is_needed: bool = False
    """Whether an undo or a fork that stays needs it, so that none of its only copies may go."""


def note_upgrade(journal: Journal) -> None:
    """Earlier releases counted `max_days` from archiving. The user has to agree before it erases more than they did."""
    if not journal.notes("", _AGE_RULE):
        journal.record(Noted("", _AGE_RULE, (_FROM_ARCHIVING,)))


def note_consent(journal: Journal) -> None:
    if needs_consent(journal):
        journal.record(Noted("", _AGE_RULE, (_FROM_ACTIVITY,)))


def needs_consent(journal: Journal) -> bool:
    return journal.notes("", _AGE_RULE) == [_FROM_ARCHIVING]


def plan_prune(
    catalog: Catalog, needed: Container[tuple[str, int]], limits: ArchiveSettings, *, has_consent: bool
) -> PrunePlan:
    """A session's only copies go together or not at all, so that every session that stays can be restored.

    `needed` holds the keys and version numbers that an undo or a healing needs. A limit of zero means no limit.
    """
    cutoff = time.time() - limits.max_days * DAY_SECONDS if limits.max_days else float("-inf")
    chosen, held, old_kept = list[Candidate](), list[Candidate](), 0
    redundant, only_copies = list[list[Candidate]](), list[list[Candidate]]()
    for session in _sessions(catalog, needed):
        candidates = _candidates(session, needed)
        own_redundant = [[each] for each in candidates if not each.is_only_copy]
        may_go = limits.prune_only_copies and not session.is_needed
        own_only = [each for each in candidates if each.is_only_copy and may_go]
        if session.active_at < cutoff:
            old_kept += session.main.is_session and not (session.main.on_disk or may_go)
            for group in (*own_redundant, own_only):
                is_allowed = has_consent or all(each.version.saved_at < cutoff for each in group)
                (chosen if is_allowed else held).extend(group)
        redundant += own_redundant
        only_copies.append(own_only)
    excess = catalog.stored_bytes - size_of(chosen) - limits.max_megabytes * 1e6 if limits.max_megabytes else 0
    taken = {id(each) for each in chosen}
    for group in (group for group in (*redundant, *only_copies) if group and id(group[0]) not in taken):
        if excess <= 0:
            break
        chosen += group
        taken.update(map(id, group))
        excess -= size_of(group)
    return PrunePlan(chosen, [each for each in held if id(each) not in taken], max(0, round(excess)), old_kept)


def size_of(candidates: Iterable[Candidate]) -> int:
    return sum(each.version.stored for each in candidates)


def sessions_losing_a_copy(candidates: Iterable[Candidate]) -> int:
    return len({each.session.key for each in candidates if each.is_only_copy})


def _sessions(catalog: Catalog, needed: Container[tuple[str, int]]) -> list[_Session]:
    """Group the entries by session, the one that was last active longest ago first."""
    sessions, entries = dict[str, _Session](), list(catalog.entries.values())
    for entry in entries:
        users = [entry] if entry.is_main else catalog.users_of(entry.conversation)
        main = max(users, key=lambda user: (user.on_disk, user.active_at), default=entry)
        session = sessions.setdefault(main.conversation, _Session(main))
        session.entries.append(entry)
        session.active_at = max(session.active_at, entry.active_at if entry.is_session else main.active_at)
        session.is_needed |= any((entry.key, version.number) in needed for version in entry.versions)
    for fork in (entry for entry in entries if entry.is_main and entry.summary.base):
        own = sessions[fork.conversation]
        for depth, base in enumerate(bases_of(catalog, fork), 1):
            if (other := sessions.get(base.conversation)) is not None:
                other.is_needed |= own.is_needed or fork.on_disk
                other.active_at = max(other.active_at, own.active_at + depth * (other is not own))
    return sorted(sessions.values(), key=lambda session: session.active_at)


def _candidates(session: _Session, needed: Container[tuple[str, int]]) -> list[Candidate]:
    return [
        Candidate(entry, version, session.main, version is entry.current or entry.is_only_copy(version))
        for entry in session.entries
        for version in entry.versions
        if (entry.key, version.number) not in needed and not _is_on_disk(entry, version)
    ]


def _is_on_disk(entry: Entry, version: Version) -> bool:
    """Such a version would be archived again at once."""
    return version is entry.current and entry.on_disk and not (entry.stamp is not None and entry.stamp.size == 0)
