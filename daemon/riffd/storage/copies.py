"""Of several copies of a transcript, the one that stands for the others."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from riffd.agents import agent_of
from riffd.base.bounded import put
from riffd.base.errors import RiffdError
from riffd.base.files import Stamp, open_file
from riffd.base.source import digest
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.storage.scope import Scope

_ANSWERS_KEPT = 10_000


class Copies:
    def __init__(self, catalog: Catalog, scope: Scope) -> None:
        self._catalog = catalog
        self._scope = scope
        self._answers: dict[tuple[str, str], bool] = {}
        self._related: dict[object, dict[str, list[str]]] = {}

    def holds(self, entry: Entry, wanted: Version) -> bool:
        """Whether one of the entry's versions starts with these bytes."""
        for version in reversed(entry.versions):
            if version.sha256 == wanted.sha256:
                return True
            if version.size > wanted.size:
                if (pair := (version.sha256, wanted.sha256)) not in self._answers:
                    answer = self._catalog.starts_with(entry, version, wanted.size, wanted.sha256)
                    put(self._answers, pair, answer, _ANSWERS_KEPT)
                if self._answers[pair]:
                    return True
        return False

    def is_behind(self, entry: Entry, other: Entry) -> bool:
        """Whether the other holds, or once held, all that this one does now."""
        return entry.current is not None and self.holds(other, entry.current)

    def are_versions(self, one: Entry, other: Entry) -> bool:
        return self.is_behind(one, other) or self.is_behind(other, one)

    def listed(self) -> list[Entry]:
        """Every session once. Copies that went different ways are different conversations by now."""
        sessions, leads = self._catalog.sessions(), dict[str, Entry]()
        ids = [agent_of(entry.path).layout.session_id_of(entry.path) for entry in sessions]
        counts = Counter(ids)
        # Nearly every session has one file, and only the others are worth a closer look.
        with_others = [entry for entry, each in zip(sessions, ids, strict=True) if counts[each] > 1]
        for entry in with_others:
            if entry.key not in leads:
                leads |= self._leads(entry)
        hidden = {e.key for e in with_others if leads.get(e.key, e) is not e or self._is_replaced(e)}
        return [entry for entry in sessions if entry.key not in hidden]

    def _is_replaced(self, entry: Entry) -> bool:
        """Whether a transcript of another name has taken over its session, and does not build on it."""
        if not entry.is_main:
            return False
        mains = [main for main in self._catalog.users_of(entry.conversation) if main.is_session]
        if all(main.name == entry.name for main in mains) or any(m.summary.base for m in mains):
            return False
        return entry.path not in entry.agent.layout.latest_of([main.path for main in mains])

    def folded_into(self, entry: Entry) -> list[Entry]:
        leads = self._leads(entry)
        return [each for each in self._catalog.copies_of(entry) if each is not entry is leads.get(each.key)]

    def _leads(self, entry: Entry) -> dict[str, Entry]:
        """The copy that stands for each copy of a session. Which are versions of each other is worked out once."""
        copies = {copy.key: copy for copy in self._catalog.copies_of(entry) if copy.is_session}
        if len(copies) < 2:
            return copies
        state = tuple((key, copy.versions[-1].sha256, len(copy.versions)) for key, copy in copies.items())
        if (related := self._related.get(state)) is None:
            related = {a: [b for b in copies if a != b and self.are_versions(copies[a], copies[b])] for a in copies}
            put(self._related, state, related, _ANSWERS_KEPT)
        return copies | {
            key: max((copies[each] for each in (key, *others)), key=lambda copy: self._rank(copy.path))
            for key, others in related.items()
            if others
        }

    def _rank(self, path: str) -> tuple[bool, bool, int, float, str]:
        """What the client can resume comes first, then the fullest, then the newest."""
        entry = self._catalog.at(path)
        with suppress(OSError):
            status = os.lstat(path)
            return self._scope.contains(path), True, status.st_size, status.st_mtime, path
        version = entry.best_version if entry else None
        return False, False, version.size if version else 0, entry.modified_at if entry else 0.0, path

    def choose(self, paths: Sequence[str]) -> list[str]:
        """Those of a session's copies between which only the user can choose."""
        ranks = sorted(map(self._rank, agent_of(paths[0]).layout.latest_of(paths)), reverse=True)
        best, *rivals = (rank[-1] for rank in ranks if rank[:2] == ranks[0][:2])
        return [best, *(path for path in rivals if not self._is_version_of(path, best))]

    def _is_version_of(self, shorter: str, longer: str) -> bool:
        one, other = self._current_entry(shorter), self._current_entry(longer)
        if one is not None and other is not None:
            return self.are_versions(one, other)
        with suppress(OSError, RiffdError), open_file(shorter) as start, open_file(longer) as whole:
            return digest(start) == digest(whole, start.size)
        return False

    def _current_entry(self, path: str) -> Entry | None:
        """Without a daemon, a file may be ahead of its entry."""
        entry = self._catalog.at(path)
        with suppress(OSError):
            return entry if entry and entry.stamp == Stamp.of(os.lstat(path)) else None
        return entry
