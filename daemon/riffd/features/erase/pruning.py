"""Chooses which versions to delete when the archive exceeds its size or age limit."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from riffd.base.paths import is_below
from riffd.base.settings import ArchiveSettings
from riffd.features.erase.ages import last_activity
from riffd.features.erase.consent import awaits_consent_to_upgrade, is_missing_since_restore
from riffd.storage.bases import bases_of
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.manifest import Version
from riffd.storage.scope import Scope
from riffd.transcript.times import DAY_SECONDS


class Candidate(NamedTuple):
    entry: Entry
    version: Version
    session: Entry
    """The session's main transcript, or the entry itself if riffd has none."""
    is_only_copy: bool


class PrunePlan(NamedTuple):
    chosen: list[Candidate]
    awaiting_consent: list[Candidate]
    """What would be chosen too if the user agreed. `consent.py` has the cases."""
    excess_bytes: int
    """How far the archive stays above `max_megabytes`, even with that consent."""
    old_sessions_kept: int
    """How many deleted sessions stay although they are older than `max_days`."""


@dataclass
class _Session:
    main: Entry
    entries: list[Entry] = field(default_factory=list)
    active_at: float = 0.0
    is_needed: bool = False
    """Whether none of its only copies may go."""


@dataclass
class PrunePlanner:
    """A session's only copies go together or not at all, so that every session that stays can be restored."""

    _data: DataFolder
    _catalog: Catalog
    _journal: Journal
    _scope: Scope

    def plan(self, limits: ArchiveSettings, unhealed: Collection[str] = (), *, with_consent: bool = False) -> PrunePlan:
        """`unhealed` holds the keys of damaged entries, of which nothing goes. A limit of zero means no limit."""
        sessions = self._sessions(unhealed)
        agreed = self._choose(sessions, limits, is_upgrading=False)
        is_upgrading = awaits_consent_to_upgrade(self._journal) or self._data.needs_migration
        unrestored = [each for each in sessions if is_missing_since_restore(self._journal, each.main)]
        if with_consent or not (is_upgrading or unrestored):
            return agreed
        for session in unrestored:
            session.is_needed = True
        # Holding a session back must not make the size limit take another in its place.
        allowed = set(map(_identity, self._choose(sessions, limits, is_upgrading=is_upgrading).chosen))
        return agreed._replace(
            chosen=[each for each in agreed.chosen if _identity(each) in allowed],
            awaiting_consent=[each for each in agreed.chosen if _identity(each) not in allowed],
        )

    def _choose(self, sessions: list[_Session], limits: ArchiveSettings, *, is_upgrading: bool) -> PrunePlan:
        cutoff = time.time() - limits.max_days * DAY_SECONDS if limits.max_days else float("-inf")
        originals, chosen, old_kept = self._journal.originals, list[Candidate](), 0
        redundant, only_copies = list[list[Candidate]](), list[list[Candidate]]()
        for session in sessions:
            # The undo data of a move or of a synced change goes with the whole session, or else keeps all of it.
            has_undo_data = any(self._journal.of(entry.key) for entry in session.entries)
            is_on_disk = any(entry.on_disk for entry in session.entries)
            may_go = limits.prune_only_copies and not session.is_needed
            may_go &= not (has_undo_data and (is_upgrading or is_on_disk))
            candidates = _candidates(session, originals)
            groups = [[each] for each in candidates if not each.is_only_copy]
            groups += [own] if (own := [each for each in candidates if each.is_only_copy and may_go]) else []
            is_old = session.active_at < cutoff
            old_kept += is_old and session.main.is_session and not (session.main.on_disk or may_go)
            for group in groups:
                if is_old and not (is_upgrading and any(each.version.saved_at >= cutoff for each in group)):
                    chosen += group
                else:
                    (only_copies if group[0].is_only_copy else redundant).append(group)
        excess = (
            self._catalog.stored_bytes - size_of(chosen) - limits.max_megabytes * 1e6 if limits.max_megabytes else 0
        )
        for group in (*redundant, *only_copies):
            if excess > 0:
                chosen += group
                excess -= size_of(group)
        return PrunePlan(chosen, [], max(0, round(excess)), old_kept)

    def _sessions(self, unhealed: Collection[str]) -> list[_Session]:
        """Group the entries by session, the one that was last active longest ago first."""
        catalog, journal, sessions = self._catalog, self._journal, dict[str, _Session]()
        entries = self._scope.included(catalog.entries.values())
        # The files of a folder that is unmounted or no longer watched were not deleted.
        folders = [folder for folder in (*self._scope.folders, *self._scope.side_folders) if os.path.isdir(folder)]
        busy = {*unhealed, *(change.key for change in journal.unfinished.values())}
        for entry in entries:
            users = [entry] if entry.is_main else catalog.users_of(entry.conversation)
            main = max(users, key=lambda user: (user.on_disk, user.active_at), default=entry)
            session = sessions.setdefault(main.conversation, _Session(main))
            session.entries += [entry] * (entry.key not in busy)
            if entry.is_session or entry is main:
                session.active_at = max(session.active_at, last_activity(entry, journal))
            session.is_needed |= entry.key in busy or any(change.is_cure for change in journal.of(entry.key))
        for session in sessions.values():
            session.is_needed |= not any(is_below(session.main.path, folder) for folder in folders)
        for fork in (entry for entry in catalog.entries.values() if entry.is_main and entry.summary.base):
            own = sessions.get(fork.conversation) or _Session(fork, is_needed=True)
            for depth, base in enumerate(bases_of(catalog, fork), 1):
                if (other := sessions.get(base.conversation)) is not None:
                    other.is_needed |= own.is_needed or fork.on_disk
                    other.active_at = max(other.active_at, own.active_at + depth * (other is not own))
        return sorted(sessions.values(), key=lambda session: session.active_at)


def size_of(candidates: Iterable[Candidate]) -> int:
    return sum(each.version.stored for each in candidates)


def sessions_losing_a_copy(candidates: Iterable[Candidate]) -> int:
    return len({each.session.key for each in candidates if each.is_only_copy})


def _identity(candidate: Candidate) -> tuple[str, int]:
    return candidate.entry.key, candidate.version.number


def _candidates(session: _Session, originals: Collection[tuple[str, int]]) -> list[Candidate]:
    """The original of a change counts as an only copy."""
    return [
        Candidate(entry, version, session.main, (entry.key, version.number) in originals or entry.is_only_copy(version))
        for entry in session.entries
        for version in entry.versions
        if not _is_on_disk(entry, version)
    ]


def _is_on_disk(entry: Entry, version: Version) -> bool:
    """Such a version would be archived again at once."""
    return version is entry.current and entry.on_disk and not (entry.stamp is not None and entry.stamp.size == 0)
