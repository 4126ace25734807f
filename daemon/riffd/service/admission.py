"""Whether a file is to be archived."""

from contextlib import suppress
from itertools import islice

from riffd.agents import agent_of
from riffd.errors import RiffdError
from riffd.repair.journal import Journal
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.places import conversation_of, original_of, owner_of
from riffd.sessions.scope import Scope
from riffd.transcript.agent import records_in
from riffd.watch.tailer import open_file

_RECORDS_TRIED = 20


class Admission:
    def __init__(self, catalog: Catalog, journal: Journal, scope: Scope) -> None:
        self._catalog = catalog
        self._journal = journal
        self._scope = scope
        self._unclaimed: dict[str, set[str]] = {}
        self._first_directories: dict[str, str] = {}
        self.claimed: set[str] = set()
        """Files that were turned away, and whose session has been archived since."""

    def bars(self, path: str) -> bool:
        """Whether `forget` or `exclude` reaches the file, wherever it is."""
        if self._journal.is_forgotten(path):
            return True
        if not self._scope.has_exclusions:
            return False
        if not _is_served(path):
            return self._began_in_an_excluded_project(owner_of(path) or path)
        users = self._catalog.users_of(conversation_of(path))
        return bool(users) and all(self._scope.excludes(user.path) for user in users)

    def keeps_out(self, path: str) -> bool:
        """The same, for work that nobody asked for: only a user who names an excluded file gets it read."""
        return self._scope.excludes(path) or self.bars(path)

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

    def _began_in_an_excluded_project(self, main: str) -> bool:
        """It stays excluded wherever it is moved or copied, unless the user names it."""
        if not self._scope.has_exclusions or not self._scope.covers(main):
            return False
        agent = agent_of(main)
        if main not in self._first_directories:
            with suppress(OSError, RiffdError), open_file(main) as file:
                records = islice(records_in(agent, file), _RECORDS_TRIED)
                if directory := agent.project_at(main) or next((r.directory for _, r in records if r.directory), None):
                    self._first_directories[main] = directory
        return main in self._first_directories and self._scope.excludes_project(agent, self._first_directories[main])


def _is_served(path: str) -> bool:
    return agent_of(path).session_served_by(original_of(path) or path) is not None
