"""Which archived files an agent may see through `riffd mcp`."""

from dataclasses import dataclass

from riffd.api.browsing.finding import Searcher
from riffd.errors import RiffdError
from riffd.search.filters import is_in_project
from riffd.sessions.entry import Entry
from riffd.text import shown


@dataclass
class Sight:
    searcher: Searcher
    project: str
    """A folder, with those below it. Empty for all."""

    def __call__(self, file: Entry) -> bool:
        session = self.searcher.session_of(file)
        if self.project and not is_in_project(session, self.project):
            return False
        is_forgotten = self.searcher.known.journal.is_forgotten(file.path)  # Its erasure may have been cut short.
        return bool(file.versions) and not (is_forgotten or self.searcher.known.scope.excludes(file.path))

    def named(self, wanted: str) -> Entry:
        """By a key, an id or the start of one, and never by a path. What is out of sight is simply unknown."""
        known, start = self.searcher.known, wanted.strip()
        if (file := known.catalog.entries.get(start)) is not None and self(file):
            return file
        found = [e for e in known.listed() if start and e.session_id.lower().startswith(start.lower())]
        found = list(filter(self, found))
        found = [entry for entry in found if entry.session_id == start] or found
        if not found:
            where = f" in {self.project}" if self.project else ""
            raise RiffdError(f"there is no session {shown(wanted)}{where}")
        if len(found) > 1:
            raise RiffdError(f"{shown(wanted)} matches {len(found)} sessions; give its `key`")
        return found[0]
