"""The picker's state: its rows, what is typed, and the row under the cursor. It does no I/O."""

from collections import Counter
from typing import NamedTuple

from riffd.features.relocate.picker.matching import RowMatcher
from riffd.features.relocate.requests import Passage, PickerList, PickerRow, TextHits


class Choice(NamedTuple):
    session: str
    argument: str = ""
    """The short way to name the session in a command: its id, or its path if the id is ambiguous."""
    is_to_print: bool = False
    other_agent: str | None = None


class TextSearch(NamedTuple):
    query: str
    everywhere: bool


class Selection:
    def __init__(self, query: str, *, everywhere: bool) -> None:
        self.query, self.everywhere = query, everywhere
        self.is_loaded = False
        self.here, self.agents = "", dict[str, str]()
        self.matcher = RowMatcher([])
        self.shown: list[PickerRow] = []
        self.title_matches = 0
        """How many of `shown` match by their columns. The rest match in their text."""
        self.elsewhere = 0
        """How many more sessions would be shown for all projects."""
        self.cursor = 0
        self.message = ""
        self.last_turns: dict[str, list[Passage]] = {}
        self._rows: dict[str, PickerRow] = {}
        self._hits: dict[str, list[Passage]] = {}
        self._hits_elsewhere: list[str] = []
        self._searched: TextSearch | None = None

    @property
    def current(self) -> PickerRow | None:
        return self.shown[self.cursor] if self.shown else None

    @property
    def pending_search(self) -> TextSearch | None:
        """The text search whose hits are still to come."""
        wanted = TextSearch(self.query.strip(), self.everywhere)
        return wanted if self.is_loaded and wanted.query and wanted != self._searched else None

    @property
    def passages(self) -> list[Passage]:
        """The matching passages of the current row, if only its text matches."""
        row = self.current
        return self._hits.get(row.path, []) if row and self.cursor >= self.title_matches else []

    def load(self, listed: PickerList) -> None:
        rows = list(map(PickerRow._make, listed["rows"]))
        self.here, self.agents, self.is_loaded = listed["here"], listed["agents"], True
        self._rows, self.matcher = {row.path: row for row in rows}, RowMatcher(rows)
        self.everywhere = self.everywhere or not any(row.is_here for row in rows)
        self._filter()

    def type(self, query: str) -> None:
        if query.strip() != self.query.strip():
            self.query, self.cursor = query, 0
            self._forget_hits()
            self._filter()

    def toggle_scope(self) -> None:
        current, self.everywhere = self.current, not self.everywhere
        self._forget_hits()
        self._filter()
        self.cursor = self.shown.index(current) if current in self.shown else 0

    def move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, len(self.shown) - 1))

    def add_hits(self, search: TextSearch, hits: TextHits) -> None:
        """Hits go below the rows that are shown, so the cursor stays on its row."""
        if search == self.pending_search:
            self._searched, self._hits_elsewhere = search, hits["elsewhere"]
            self._hits = {path: list(map(Passage._make, passages)) for path, passages in hits["sessions"]}
            self.message = " ".join(hits["notes"][:1])
            self._filter()

    def choice(self, row: PickerRow) -> Choice:
        is_clear = Counter(each.id for each in self._rows.values())[row.id] == 1 and not row.id.startswith("-")
        return Choice(row.path, row.id if is_clear else row.path)

    def _forget_hits(self) -> None:
        self._hits, self._hits_elsewhere, self._searched, self.message = {}, [], None, ""

    def _filter(self) -> None:
        by_columns = self.matcher.matching(self.query)
        self.shown = [row for row in by_columns if self.everywhere or row.is_here]
        self.title_matches, paths = len(self.shown), {row.path for row in by_columns}
        self.elsewhere = len(paths.union(self._rows.keys() & self._hits_elsewhere)) - self.title_matches
        self.shown += (self._rows[path] for path in self._hits if path in self._rows and path not in paths)
