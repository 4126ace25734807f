"""Which archived files an agent may see through `riffd mcp`."""

from dataclasses import dataclass, replace

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.text import shown
from riffd.features.search.filters import is_in_project
from riffd.features.search.finding import Searcher
from riffd.features.search.index import SearchIndex
from riffd.features.search.storage import BorrowedStorage
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry


@dataclass
class AccessFilter:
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


def searcher_for(app: App, project: str) -> Searcher:
    """Without the data folder's lock, it only borrows the index, and adds to it in memory what the project lacks."""
    searcher, data = app.get(Searcher), app.get(DataFolder)
    if not data.is_read_only:
        return searcher
    is_visible, entries = AccessFilter(searcher, project), searcher.known.catalog.entries
    storage = BorrowedStorage(data.path, lambda key: key in entries and is_visible(entries[key]))
    return replace(searcher, index=SearchIndex(storage, app))
