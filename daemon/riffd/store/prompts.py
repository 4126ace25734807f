"""Feeds the full-text index with what people typed, in every session however old.

The engine pays for each word that it indexes, so a prompt's row holds only the words that are new to its session.
Titles are indexed by an event in the schema.
"""

from riffd.sessions.entry import Entry
from riffd.store.analysis import Reader
from riffd.store.batch import Batch
from riffd.store.rows import Rows
from riffd.store.rpc import record_id
from riffd.store.words import words_of
from riffd.transcript.records import Record

# A long prompt is mostly pasted text, with the request before or after it.
HEAD_CHARACTERS = 3000
TAIL_CHARACTERS = 1000


class PromptIndex:
    tables = ("prompt",)

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def start_over(self, key: str, batch: Batch) -> None:
        batch.clear(self.tables, key)

    def reader(self, entry: Entry, key: str, is_recent: bool) -> "_PromptReader":
        return _PromptReader(key, is_wanted=self._rows.store_text and not entry.is_subagent)


class _PromptReader(Reader):
    def __init__(self, key: str, *, is_wanted: bool) -> None:
        self._key = key
        self._is_wanted = is_wanted
        self._seen: set[str] = set()

    def read(self, offset: int, line: int, record: Record, batch: Batch) -> None:
        if not (self._is_wanted and record.role == "user" and (text := record.typed_text)):
            return
        if len(text) > HEAD_CHARACTERS + TAIL_CHARACTERS:
            text = f"{text[:HEAD_CHARACTERS]} … {text[-TAIL_CHARACTERS:]}"
        if new := [word for word in words_of(text) if word not in self._seen]:
            self._seen.update(new)
            row = {
                "id": record_id("prompt", [self._key, offset]),
                "session": record_id("session", self._key),
                "line": line,
                "text": " ".join(text.split()),
                "words": " ".join(new),
            }
            batch.insert("prompt", row)
            batch.count_bytes(len(text))
