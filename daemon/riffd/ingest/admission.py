"""Whether a file is to be archived, and how much of it is still unread."""

import os
import time
from collections.abc import Container, Iterator
from hashlib import sha256

from riffd.agents import agent_of
from riffd.base.build import BUILD
from riffd.base.errors import describe
from riffd.base.files import FileStamp
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.places import conversation_of, original_of
from riffd.storage.scope import Scope


class Admission:
    def __init__(
        self, catalog: Catalog, journal: Journal, scope: Scope, settings: Settings, problems: Problems
    ) -> None:
        self.checked_with = sha256(ascii((BUILD, sorted(set(settings.rules.disabled)))).encode()).hexdigest()[:8]
        """Identifies the build and the enabled rules. A file that was checked with others is checked again."""
        self._catalog = catalog
        self._journal = journal
        self._scope = scope
        self._problems = problems
        self._awaiting_session: dict[str, set[str]] = {}
        self.newly_admissible: set[str] = set()
        """The files that were not admitted at first, and whose session has been archived since."""

    def is_blocked(self, path: str) -> bool:
        """Whether `forget` or `exclude` covers the file, wherever it is."""
        return self._journal.is_forgotten(path) or self._scope.excludes(path)

    def admits(self, path: str) -> bool:
        """A side file whose path identifies no project is admitted only once a session that uses it is archived."""
        if not _needs_session(path) or any(user.versions for user in self._catalog.users_of(conversation_of(path))):
            return not self.is_blocked(path)
        self._awaiting_session.setdefault(conversation_of(path), set()).add(path)
        return False

    def unread_bytes(self, path: str, stamp: FileStamp, *, is_active: bool = False) -> int:
        """Return how far the file is ahead of its entry. The result is zero only if there is nothing to do."""
        entry = self._catalog.at(path)
        if entry is None:
            return stamp.size if stamp.size and self.admits(path) else 0
        needs_full_read = (entry.edges_only and not is_active) or 0 < entry.open_until <= time.time()
        if entry.stamp == stamp and entry.on_disk and entry.checked_with == self.checked_with and not needs_full_read:
            return 0
        if self.is_blocked(path):
            return 0
        grown = entry.stamp is not None and stamp.size > entry.stamp.size and is_active
        return max(1, stamp.size - (entry.stamp.size if grown and entry.stamp else 0))

    def watched_files(self) -> Iterator[tuple[str, FileStamp]]:
        """Yield every transcript and side file in the watched folders. A folder that cannot be listed is reported."""
        for file in self._scope.files(self._report_folder, side_files=True):
            if self._catalog.at(file.path) or self._scope.kind_of(file.path):
                try:
                    stamp = FileStamp.of(file.stat(follow_symlinks=False))
                except OSError:
                    continue
                yield file.path, stamp

    def _report_folder(self, error: OSError) -> None:
        self._problems.report(str(error.filename), f"cannot be listed: {describe(error)}")

    def vanished(self, seen: Container[str]) -> list[Entry]:
        """Return the entries whose files have disappeared from the disk."""
        unseen = (entry for entry in self._catalog.entries.values() if entry.on_disk and entry.path not in seen)
        return [entry for entry in unseen if not os.path.isfile(entry.path)]

    def total_unread_bytes(self) -> int:
        """Measure the backlog for a command without a daemon. A file that has vanished counts as one byte."""
        self._scope.refresh()
        unread = {path: self.unread_bytes(path, stamp) for path, stamp in self.watched_files()}
        self._scope.save_exclusions()
        return sum(unread.values()) + len(self.vanished(unread))

    def note(self, entry: Entry) -> None:
        if self._awaiting_session and entry.is_main and entry.versions:
            for conversation in (entry.conversation, *entry.uses):
                self.newly_admissible |= self._awaiting_session.pop(conversation, set())


def _needs_session(path: str) -> bool:
    return agent_of(path).layout.session_served_by(original_of(path) or path) is not None
