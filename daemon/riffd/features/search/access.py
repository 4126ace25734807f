"""Limits which archived files an agent may see through `riffd mcp`."""

from dataclasses import dataclass, replace

from riffd.api.session_filter import project_filter
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.text import shown
from riffd.features.search.finding import Searcher
from riffd.features.search.index import SearchIndex
from riffd.features.search.storage import ReadOnlyStorage
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.places import is_shared


@dataclass
class AccessFilter:
    searcher: Searcher
    project: str
    """The visible project folder, with its subfolders and worktrees. If it is empty, every project is visible."""

    def __post_init__(self) -> None:
        self._is_in_project = project_filter(self.project)

    def __call__(self, file: Entry) -> bool:
        session = self.searcher.session_of(file)
        if not (self._is_in_project(session) and self.has_no_other_user(file)):
            return False
        is_forgotten = self.searcher.directory.journal.is_forgotten(file.path)  # The erasure may be unfinished.
        return bool(file.versions) and not (is_forgotten or self.searcher.directory.scope.excludes(file.path))

    def has_no_other_user(self, file: Entry) -> bool:
        """Whether no other project shares the file, as `app/client` and `app-client` share a memory folder.

        Nothing tells which of the two wrote such a file, so it is hidden from both.
        """
        if not self.project or file.is_session or not is_shared(file.path):
            return True
        users = self.searcher.directory.catalog.users_of(file.conversation)
        return all(self._is_in_project(user) for user in users if user.summary.project)

    def named(self, wanted: str) -> Entry:
        """Finds an entry by key, id or id prefix, never by path. A hidden entry is reported as unknown."""
        directory, start = self.searcher.directory, wanted.strip()
        if (file := directory.catalog.entries.get(start)) is not None and self(file):
            return file
        found = [e for e in directory.listed() if start and e.session_id.lower().startswith(start.lower())]
        found = list(filter(self, found))
        found = [entry for entry in found if entry.session_id == start] or found
        if not found:
            where = f" in {self.project}" if self.project else ""
            raise RiffdError(f"there is no session {shown(wanted)}{where}")
        if len(found) > 1:
            raise RiffdError(f"{shown(wanted)} matches {len(found)} sessions; give its `key`")
        return found[0]


def searcher_for(app: App, project: str) -> Searcher:
    """Returns a searcher for this process.

    A process without the data folder's lock only reads the stored index, and indexes the rest of the project in memory.
    """
    searcher, data = app.get(Searcher), app.get(DataFolder)
    if not data.is_read_only:
        return searcher
    is_visible, entries = AccessFilter(searcher, project), searcher.directory.catalog.entries
    storage = ReadOnlyStorage(data.path, lambda key: key in entries and is_visible(entries[key]))
    return replace(searcher, index=SearchIndex(storage, app))
