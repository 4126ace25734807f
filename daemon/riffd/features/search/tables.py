"""The index's SQLite tables. Callers must hold the lock of `SearchIndex`.

A passage's id packs its file's number, a serial number and its role. The ids that FTS5 returns can therefore be
grouped, filtered and ranked with no further lookup.
"""

import os
import sqlite3
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import xxhash
import zstandard
from msgspec import Struct

from riffd import __version__
from riffd.agents import AGENTS
from riffd.base.text import encodable
from riffd.features.search.texts import TEXT_SCHEMA, PassageTexts
from riffd.features.search.tokenizer import TOKENIZER, index_columns
from riffd.storage.entry import Entry

FILE_SHIFT, ROLE_MASK = 32, 15
_ROLE_BITS = 4
_FORMAT = 4

_SCHEMA = f"""
CREATE TABLE file (number INTEGER PRIMARY KEY, state BLOB);
CREATE TABLE passage (id INTEGER PRIMARY KEY, digest INTEGER, version INTEGER, line INTEGER, start INTEGER, at INTEGER);
CREATE INDEX same_text ON passage (id >> {FILE_SHIFT}, digest, version);
{TEXT_SCHEMA}
CREATE VIRTUAL TABLE words USING fts5(text, parts, content='', columnsize=0, tokenize='{TOKENIZER}');
"""
_SETTINGS = "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"


class TextRole(IntEnum):
    """The kind of text in a passage. A hit in a role with a higher value ranks higher."""

    NOTE = 0
    """Text that a record holds besides its message, such as an attachment or an edit's diff."""
    TORN = 1
    CLIENT = 2
    """Text that the client added to the conversation, such as a reminder or a summary."""
    FILE = 3
    RESULT = 4
    CALL = 5
    THINKING = 6
    REPLY = 7
    PROMPT = 8
    TITLE = 9


class TextPart(NamedTuple):
    role: TextRole
    text: str
    start: int = 0
    """How many characters the line's earlier parts hold."""


class VersionCursor(Struct, array_like=True, gc=False):
    """How far a version has been indexed."""

    size: int = 0
    sha256: str = ""
    """The hash of the version when it was last indexed."""
    is_done: bool = False
    is_binary: bool = False
    offset: int = 0
    line: int = 1
    at: int = 0
    frame: tuple[int, int] = (0, 0)


class IndexedFile(Struct, array_like=True, gc=False):
    key: str
    number: int
    serial: int = 0
    title: str | None = None
    cursors: dict[int, VersionCursor] = {}
    serves: str | None = None
    """The key of a side file's session. It is cached, because it is too slow to compute for each search."""

    def is_up_to_date(self, entry: Entry) -> bool:
        """Whether all of the entry is indexed."""
        done = {number: cursor.sha256 for number, cursor in self.cursors.items() if cursor.is_done}
        is_whole = len(done) == len(self.cursors) and done == {each.number: each.sha256 for each in entry.versions}
        return is_whole and self.title == title_of(entry)

    def has_only_grown(self, entry: Entry) -> bool:
        kept = {version.number: version for version in entry.versions}
        return all(
            number in kept and (kept[number].sha256 == cursor.sha256 or kept[number].size > cursor.size)
            for number, cursor in self.cursors.items()
        )

    def unread_bytes(self, entry: Entry) -> int:
        read = sum(cursor.offset for cursor in self.cursors.values()) if self.has_only_grown(entry) else 0
        return sum(version.size for version in entry.versions) - read

    @property
    def ids(self) -> tuple[int, int]:
        return self.number << FILE_SHIFT, ((self.number + 1) << FILE_SHIFT) - 1


class Passage(NamedTuple):
    version: int
    line: int
    at: int
    part: TextPart


class PassageFilter(NamedTuple):
    """Restricts a search to passages with these roles and in this time range."""

    roles: frozenset[TextRole] = frozenset()
    since: float | None = None
    until: float | None = None

    def condition(self, id_column: str) -> str:
        conditions = ["1"]
        if self.roles:
            conditions.append(f"{id_column} & {ROLE_MASK} IN ({', '.join(str(int(role)) for role in self.roles)})")
        if bounds := [f"at {sign} {int(at)}" for sign, at in ((">=", self.since), ("<", self.until)) if at is not None]:
            conditions.append(f"(SELECT {' AND '.join(bounds)} FROM passage WHERE passage.id = {id_column})")
        return " AND ".join(conditions)


def title_of(entry: Entry) -> str | None:
    return encodable(entry.summary.title) if entry.summary.title else None


def is_damage(error: Exception) -> bool:
    is_sqlite_corruption = (getattr(error, "sqlite_errorcode", 0) & 0xFF) in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
    )
    return is_sqlite_corruption or isinstance(error, sqlite3.IntegrityError | zstandard.ZstdError | msgspec.DecodeError)


def _release_stamp() -> int:
    """Deleting a passage needs the same words as adding it did, and those depend on Python's Unicode tables."""
    basis = _FORMAT, __version__, unicodedata.unidata_version, [agent.name for agent in AGENTS]
    return zlib.crc32(repr(basis).encode()) >> 1


class IndexTables:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self._texts = PassageTexts(sql)
        self._growing: IndexedFile | None = None
        """The file whose last passages are not yet in a stored block."""
        decode = msgspec.json.Decoder(IndexedFile).decode
        self.files = {(file := decode(state)).key: file for (state,) in sql.execute("SELECT state FROM file")}
        self._last_number = max((file.number for file in self.files.values()), default=0)

    @classmethod
    def create(cls, sql: sqlite3.Connection) -> Self:
        sql.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version={_release_stamp()}; COMMIT")
        return cls(sql)

    @classmethod
    def load(cls, sql: sqlite3.Connection) -> Self | None:
        """Returns None if another release wrote the tables, since that release may parse transcripts differently."""
        with ExitStack() as unless_loaded:
            unless_loaded.callback(sql.close)
            sql.executescript(_SETTINGS)
            if (stamp := sql.execute("PRAGMA user_version").fetchone()[0]) not in (0, _release_stamp()):
                return None
            tables = cls(sql) if stamp else cls.create(sql)
            unless_loaded.pop_all()
        return tables

    def close(self) -> None:
        self._sql.close()

    def commit(self) -> None:
        self._flush()
        self._sql.commit()

    def _flush(self) -> None:
        self._texts.flush()
        self._growing = None

    def file(self, key: str) -> IndexedFile:
        if key not in self.files:
            self._last_number += 1
            self.files[key] = IndexedFile(key, self._last_number)
        return self.files[key]

    def save(self, file: IndexedFile) -> None:
        self._flush()
        self._sql.execute("REPLACE INTO file VALUES (?, ?)", [file.number, msgspec.json.encode(file)])

    def add(self, file: IndexedFile, version: int, line: int, at: int, part: TextPart) -> None:
        """Adds a passage. An identical one of an older version is reused, so a repair costs only its changed lines."""
        data = part.text.encode()
        digest = xxhash.xxh3_64_intdigest(data, seed=part.role) >> 1
        if len(file.cursors) > 1 and (
            same := self._sql.execute(
                f"SELECT id FROM passage WHERE id >> {FILE_SHIFT} = ? AND digest = ? AND version < ? LIMIT 1",
                [file.number, digest, version],
            ).fetchone()
        ):
            move = "UPDATE passage SET version = ?, line = ?, start = ?, at = ? WHERE id = ?"
            self._sql.execute(move, [version, line, part.start, at, same[0]])
            return
        if file is not self._growing:
            self._growing = file
            self._texts.continue_file(file.ids)
        file.serial += 1
        new = file.number << FILE_SHIFT | file.serial << _ROLE_BITS | part.role
        self._sql.execute("INSERT INTO passage VALUES (?, ?, ?, ?, ?, ?)", [new, digest, version, line, part.start, at])
        self._texts.add(new, data)
        self._sql.execute("INSERT INTO words (rowid, text, parts) VALUES (?, ?, ?)", [new, *index_columns(part.text)])

    def set_time(self, file: IndexedFile, version: int, at: int) -> None:
        self._sql.execute(
            "UPDATE passage SET at = ? WHERE id BETWEEN ? AND ? AND version = ?", [at, *file.ids, version]
        )

    def delete_from_line(self, file: IndexedFile, version: int, line: int) -> None:
        """Deletes a version's passages from this line on."""
        self._delete("id BETWEEN ? AND ? AND version = ? AND line >= ?", *file.ids, version, line)

    def drop(self, key: str) -> None:
        if (file := self.files.pop(key, None)) is not None:
            self._delete("id BETWEEN ? AND ?", *file.ids)
            self._sql.execute("DELETE FROM file WHERE number = ?", [file.number])

    def _delete(self, condition: str, *values: int) -> None:
        """Deletes passages. The FTS5 table is contentless, so it must be given the text of each row to delete."""
        self._flush()
        ids = self._ids(condition, *values)
        rows = ((each, *index_columns(text)) for each, text in self._texts.read(ids))
        self._sql.executemany("INSERT INTO words (words, rowid, text, parts) VALUES ('delete', ?, ?, ?)", rows)
        self._texts.delete(ids)
        self._sql.execute(f"DELETE FROM passage WHERE {condition}", values)

    def _ids(self, condition: str, *values: int) -> list[int]:
        rows = self._sql.execute(f"SELECT id FROM passage AS chosen WHERE {condition} ORDER BY id", values)
        return [each for (each,) in rows]

    def vacuum_into_and_close(self, empty: Path) -> None:
        """Copies the index into an empty file, with no trace of deleted text, and closes the tables.

        A delete is not enough: FTS5 keeps deleted words until a merge, and database pages keep stale bytes.
        """
        self._sql.execute("INSERT INTO words (words) VALUES ('optimize')")
        self._sql.commit()
        self._sql.execute("VACUUM INTO CAST(? AS TEXT)", [os.fsencode(empty)])
        self._sql.execute("PRAGMA journal_mode=DELETE")  # Unlike `close`, this fails if the log remains.
        self._sql.close()

    def matching(
        self, expression: str, passage_filter: PassageFilter, within: tuple[int, int] | None = None
    ) -> list[int]:
        """Returns the ids of the matching passages in ascending order."""
        return sorted(self._aggregate("words.rowid", expression, passage_filter, within)[1])

    def files_matching(self, expression: str, passage_filter: PassageFilter) -> tuple[int, list[int]]:
        """Returns the number of matching passages, and the numbers of their files."""
        return self._aggregate(f"DISTINCT words.rowid >> {FILE_SHIFT}", expression, passage_filter, None)

    def _aggregate(
        self, what: str, expression: str, passage_filter: PassageFilter, within: tuple[int, int] | None
    ) -> tuple[int, list[int]]:
        """Fetches all results as one string, since each row costs Python more than it costs FTS5."""
        condition = passage_filter.condition("words.rowid") + " AND words.rowid BETWEEN ? AND ?" * bool(within)
        wanted = f"SELECT count(*), group_concat({what}) FROM words(?) WHERE {condition}"
        [(count, numbers)] = self._sql.execute(wanted, [expression, *(within or ())])
        return count, msgspec.json.decode(f"[{numbers or ''}]")

    def texts(self, file: IndexedFile, passage_filter: PassageFilter) -> Iterator[tuple[int, str]]:
        return self._texts.read(self._ids(f"id BETWEEN ? AND ? AND {passage_filter.condition('chosen.id')}", *file.ids))

    def places(self, ids: Sequence[int]) -> list[tuple[int, int, int]]:
        """Returns each passage's id, version and line."""
        wanted = f"SELECT id, version, line FROM passage WHERE id IN ({', '.join(map(str, ids))})"
        return self._sql.execute(wanted).fetchall()

    def passage(self, passage_id: int) -> Passage | None:
        wanted = "SELECT version, line, at, start FROM passage WHERE id = ?"
        if (row := self._sql.execute(wanted, [passage_id]).fetchone()) is None:
            return None
        (version, line, at, start), [(_, text)] = row, self._texts.read([passage_id])
        return Passage(version, line, at, TextPart(TextRole(passage_id & ROLE_MASK), text, start))
