"""Whether a file is to be archived, and how much of it is still unread."""

import os
import time
from collections.abc import Container, Iterator
from hashlib import sha256

from riffd.agents import agent_of
from riffd.base.build import BUILD
from riffd.base.errors import describe
from riffd.base.files import Stamp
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
        """Identifies the code and the rules in use. A file that others checked is checked again."""
        self._catalog = catalog
        self._journal = journal
        self._scope = scope
        self._problems = problems
        self._unclaimed: dict[str, set[str]] = {}
        self.claimed: set[str] = set()
        """Files that were turned away, and whose session has been archived since."""

    def bars(self, path: str) -> bool:
        """Whether `forget` or `exclude` reaches the file, wherever it is."""
        return self._journal.is_forgotten(path) or self._scope.excludes(path)

    def admits(self, path: str) -> bool:
        """A file whose place tells no project waits for a session that it serves."""
        if not _is_served(path) or any(user.versions for user in self._catalog.users_of(conversation_of(path))):
            return not self.bars(path)
        self._unclaimed.setdefault(conversation_of(path), set()).add(path)
        return False

    def unread_bytes(self, path: str, stamp: Stamp, *, is_active: bool = False) -> int:
        """How far the file is ahead of its entry. It is zero only if there is nothing to do."""
        entry = self._catalog.at(path)
        if entry is None:
            return stamp.size if stamp.size and self.admits(path) else 0
        needs_full_read = (entry.edges_only and not is_active) or 0 < entry.open_until <= time.time()
        if entry.stamp == stamp and entry.on_disk and entry.checked_with == self.checked_with and not needs_full_read:
            return 0
        if self.bars(path):
            return 0
        grown = entry.stamp is not None and stamp.size > entry.stamp.size and is_active
        return max(1, stamp.size - (entry.stamp.size if grown and entry.stamp else 0))

    def watched_files(self) -> Iterator[tuple[str, Stamp]]:
        """Every transcript and side file in the watched folders. A folder that cannot be listed is reported."""
        for file in self._scope.files(self._report_folder, side_files=True):
            if self._catalog.at(file.path) or self._scope.kind_of(file.path):
                try:
                    stamp = Stamp.of(file.stat(follow_symlinks=False))
                except OSError:
                    continue
                yield file.path, stamp

    def _report_folder(self, error: OSError) -> None:
        self._problems.report(str(error.filename), f"cannot be listed: {describe(error)}")

    def vanished(self, seen: Container[str]) -> list[Entry]:
        """The entries whose files were on the disk, and are not any more."""
        unseen = (entry for entry in list(self._catalog.entries.values()) if entry.on_disk and entry.path not in seen)
        return [entry for entry in unseen if not os.path.isfile(entry.path)]

    def total_unread_bytes(self) -> int:
        """For a command without a daemon. A file that has vanished counts as one byte."""
        self._scope.refresh()
        unread = {path: self.unread_bytes(path, stamp) for path, stamp in self.watched_files()}
        self._scope.save_exclusions()
        return sum(unread.values()) + len(self.vanished(unread))

    def note(self, entry: Entry) -> None:
        if self._unclaimed and entry.is_main and entry.versions:
            for conversation in (entry.conversation, *entry.uses):
                self.claimed |= self._unclaimed.pop(conversation, set())


def _is_served(path: str) -> bool:
    return agent_of(path).layout.session_served_by(original_of(path) or path) is not None
