"""Whether a file is to be archived."""

from riffd.agents import agent_of
from riffd.repair.journal import Journal
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.places import conversation_of, original_of
from riffd.sessions.scope import Scope


class Admission:
    def __init__(self, catalog: Catalog, journal: Journal, scope: Scope) -> None:
        self._catalog = catalog
        self._journal = journal
        self._scope = scope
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

    def note(self, entry: Entry) -> None:
        if self._unclaimed and entry.is_main and entry.versions:
            for conversation in (entry.conversation, *entry.uses):
                self.claimed |= self._unclaimed.pop(conversation, set())


def _is_served(path: str) -> bool:
    return agent_of(path).session_served_by(original_of(path) or path) is not None
