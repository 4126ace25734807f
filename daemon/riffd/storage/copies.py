"""Compares the copies of a transcript, and chooses the one that represents them."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from riffd.agents import agent_of, id_in_name
from riffd.base.dictionaries import put
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp, open_file
from riffd.base.source import digest
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.storage.scope import Scope

_CACHE_SIZE = 10_000


class Copies:
    def __init__(self, catalog: Catalog, scope: Scope) -> None:
        self._catalog = catalog
        self._scope = scope
        self._prefix_cache: dict[tuple[str, str], bool] = {}
        self._related: dict[object, dict[str, list[str]]] = {}

    def holds(self, entry: Entry, wanted: Version) -> bool:
        """Whether one of the entry's versions starts with these bytes."""
        for version in reversed(entry.versions):
            if version.sha256 == wanted.sha256:
                return True
            if version.size > wanted.size:
                if (pair := (version.sha256, wanted.sha256)) not in self._prefix_cache:
                    is_prefix = self._catalog.starts_with(entry, version, wanted.size, wanted.sha256)
                    put(self._prefix_cache, pair, is_prefix, _CACHE_SIZE)
                if self._prefix_cache[pair]:
                    return True
        return False

    def is_behind(self, entry: Entry, other: Entry) -> bool:
        """Whether `other` holds, or once held, everything that `entry` holds now."""
        return entry.current is not None and self.holds(other, entry.current)

    def are_versions(self, one: Entry, other: Entry) -> bool:
        return self.is_behind(one, other) or self.is_behind(other, one)

    def listed(self) -> list[Entry]:
        """Return each session once. Copies that have diverged count as separate sessions."""
        sessions, representatives = self._catalog.sessions(), dict[str, Entry]()
        ids = [id_in_name(entry.path) for entry in sessions]
        if len(counts := Counter(ids)) == len(sessions):
            return sessions
        # Nearly every session has one file, so only the others need comparing.
        with_others = [entry for entry, each in zip(sessions, ids, strict=True) if counts[each] > 1]
        for entry in with_others:
            if entry.key not in representatives:
                representatives |= self._representatives(entry)
        hidden = {e.key for e in with_others if representatives.get(e.key, e) is not e or self._is_replaced(e)}
        return [entry for entry in sessions if entry.key not in hidden]

    def _is_replaced(self, entry: Entry) -> bool:
        """Whether a transcript with another name has superseded this one without using it as a base."""
        if not entry.is_main:
            return False
        mains = [main for main in self._catalog.users_of(entry.conversation) if main.is_session]
        if all(main.name == entry.name for main in mains) or any(m.summary.base for m in mains):
            return False
        return entry.path not in entry.agent.layout.latest_of([main.path for main in mains])

    def copies_represented_by(self, entry: Entry) -> list[Entry]:
        representatives = self._representatives(entry)
        return [each for each in self._catalog.copies_of(entry) if each is not entry is representatives.get(each.key)]

    def _representatives(self, entry: Entry) -> dict[str, Entry]:
        """Map each copy of a session to the copy that represents it. The comparison of versions is cached."""
        copies = {copy.key: copy for copy in self._catalog.copies_of(entry) if copy.is_session}
        if len(copies) < 2:
            return copies
        state = tuple((key, copy.versions[-1].sha256, len(copy.versions)) for key, copy in copies.items())
        if (related := self._related.get(state)) is None:
            related = {a: [b for b in copies if a != b and self.are_versions(copies[a], copies[b])] for a in copies}
            put(self._related, state, related, _CACHE_SIZE)
        return copies | {
            key: max((copies[each] for each in (key, *others)), key=lambda copy: self._rank(copy.path))
            for key, others in related.items()
            if others
        }

    def _rank(self, path: str) -> tuple[bool, bool, int, float, str]:
        """A copy that the client can resume ranks highest, then the largest, then the newest."""
        entry = self._catalog.at(path)
        with suppress(OSError):
            status = os.lstat(path)
            return self._scope.contains(path), True, status.st_size, status.st_mtime, path
        version = entry.best_version if entry else None
        return False, False, version.size if version else 0, entry.modified_at if entry else 0.0, path

    def choose(self, paths: Sequence[str]) -> list[str]:
        """Return the best of a session's copies, and any equally available ones that have diverged from it."""
        ranks = sorted(map(self._rank, agent_of(paths[0]).layout.latest_of(paths)), reverse=True)
        best, *alternatives = (rank[-1] for rank in ranks if rank[:2] == ranks[0][:2])
        return [best, *(path for path in alternatives if not self._is_version_of(path, best))]

    def _is_version_of(self, shorter: str, longer: str) -> bool:
        one, other = self._current_entry(shorter), self._current_entry(longer)
        if one is not None and other is not None:
            return self.are_versions(one, other)
        with suppress(OSError, RiffdError), open_file(shorter) as start, open_file(longer) as whole:
            return digest(start) == digest(whole, start.size)
        return False

    def _current_entry(self, path: str) -> Entry | None:
        """Return the entry only if it is up to date. Without a daemon, a file may be ahead of its entry."""
        entry = self._catalog.at(path)
        with suppress(OSError):
            return entry if entry and entry.stamp == FileStamp.of(os.lstat(path)) else None
        return entry
