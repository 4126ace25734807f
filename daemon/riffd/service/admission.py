"""Whether a file that has no entry is to get one."""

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

    def admits(self, path: str) -> bool:
        if self._journal.is_forgotten(path):
            return False
        if agent_of(path).session_served_by(original_of(path) or path) is None:
            return not self._began_in_an_excluded_project(owner_of(path) or path)
        # Its place tells no project, so `exclude` and `forget` reach it through the sessions that it serves.
        users = self._catalog.users_of(conversation := conversation_of(path))
        if any(user.versions and not self._scope.excludes(user.path) for user in users):
            return True
        self._unclaimed.setdefault(conversation, set()).add(path)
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
                if directory := next((record.directory for _, record in records if record.directory), None):
                    self._first_directories[main] = directory
        return main in self._first_directories and self._scope.excludes_project(agent, self._first_directories[main])
