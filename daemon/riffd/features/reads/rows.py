"""Writes and totals the `reread` table, which has a row for each Read, Grep or Glob that repeats an earlier one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from riffd.features.reads.detector import ReadDetector
from riffd.features.reads.history import RepeatedRead
from riffd.features.reads.waste import Waste, WasteReport, report
from riffd.features.tables.rows import MESSAGE_CHARACTERS, RowFactory
from riffd.features.tables.synced_copies import IS_COUNTED, redundant_copies
from riffd.storage.entry import Entry
from riffd.surreal.batch import Batch, Row, present
from riffd.surreal.database import Database
from riffd.surreal.rpc import plain, record_id
from riffd.transcript.records import Record

_TABLE = "reread"

_CALL = 'string::join(" ", record::id(id)[1], at, file_path) AS call'
"""The value of `Waste.call`."""
_TOTALS = f"""
    SELECT {_CALL}, IF at {{ time::format(at, "%Y-%m-%d") }} AS day, session.session_id AS session_id,
        session.agent AS agent, project, file_path, tool, tokens
    FROM reread WHERE wasted AND (!$agent OR session.agent = $agent) AND {IS_COUNTED};
    SELECT reason, count() AS calls FROM (
        SELECT reason, {_CALL} FROM reread
        WHERE !wasted AND (!$agent OR session.agent = $agent) AND {IS_COUNTED} GROUP BY reason, call
    ) GROUP BY reason"""

# The transcript's row wins, so that a rebuild gives the same totals. A session may be forgotten at any moment.
_STORE_LIVE = """
    BEGIN;
    FOR $row IN $rows {
        IF record::exists($row.session) AND $row.id.source != "transcript" { UPSERT $row.id CONTENT $row RETURN NONE }
    };
    COMMIT"""


@dataclass
class RereadRows:
    """The `Analysis` that fills the `reread` table."""

    _rows: RowFactory
    _detector_for: Callable[[Entry], ReadDetector]
    tables = (_TABLE,)

    def start_over(self, key: str, batch: Batch) -> None:
        batch.clear(self.tables, key)

    def reader(self, entry: Entry, key: str, has_message_rows: bool) -> "_RereadRowBuilder":
        return _RereadRowBuilder(self._rows, entry, self._detector_for(entry))


@dataclass
class _RereadRowBuilder:
    _rows: RowFactory
    _entry: Entry
    detector: ReadDetector

    def read(self, offset: int, line: int, record: Record, batch: Batch) -> None:
        for repeat in self.detector.read(line, record):
            batch.replace(_row(self._rows, self._entry, repeat, "transcript"))

    def flush(self, batch: Batch) -> None:
        """There is nothing to do, since `read` adds each row at once."""


async def store_live(database: Database, rows: RowFactory, found: Sequence[tuple[Entry, RepeatedRead]]) -> set[str]:
    """Stores the hook's verdicts for the entries that have a session row, and returns the keys of those entries."""
    keys = {rows.session_key(entry.key): entry.key for entry, _ in found}
    sessions = [record_id("session", key) for key in keys]
    stored_keys = await database.select("SELECT VALUE record::id(id) FROM $sessions", sessions=sessions)
    if stored_keys:
        await database.write(_STORE_LIVE, rows=[_row(rows, entry, repeat, "hook") for entry, repeat in found])
    return {keys[key] for key in stored_keys}


def _row(rows: RowFactory, entry: Entry, repeat: RepeatedRead, source: str) -> Row:
    key, call = rows.session_key(entry.key), repeat.attempt.call
    row = {
        "id": record_id(_TABLE, [key, repeat.attempt.id]),
        "session": record_id("session", key),
        "at": datetime.fromtimestamp(repeat.attempt.at, UTC),
        "project": entry.summary.project,
        "tool": call.tool,
        "file_path": call.path[:MESSAGE_CHARACTERS],
        "pattern": call.pattern[:MESSAGE_CHARACTERS] if rows.store_text and call.pattern else None,
        "wasted": repeat.is_waste,
        "reason": repeat.reason and repeat.reason.value,
        "tokens": repeat.tokens,
        "blocked": repeat.is_blocked,
        "signalled": repeat.is_signalled or None,
        "changed": repeat.has_changed,
        "insists_on": repeat.insists_on,
        "previous_call": repeat.previous.id,
        "seconds_since": round(repeat.seconds, 3),
        "source": source,
    }
    return present(row)


async def waste_report(database: Database, agent: str | None = None) -> WasteReport:
    """Totals the table. Days are in UTC, oldest first. Every other list has the largest waste first."""
    wasted, legitimate = plain(await database.execute(_TOTALS, agent=agent, copies=await redundant_copies(database)))
    fields = ("call", "day", "agent", "session_id", "project", "file_path", "tool", "tokens")
    return report(
        (Waste._make(map(row.get, fields)) for row in wasted),
        {group["reason"]: group["calls"] for group in legitimate},
    )


async def total_waste(database: Database) -> tuple[int, int]:
    """Returns the number of wasted calls, and their tokens."""
    rows = await database.select(
        f"SELECT {_CALL}, tokens FROM reread WHERE wasted AND {IS_COUNTED}", copies=await redundant_copies(database)
    )
    tokens = {row["call"]: row["tokens"] for row in rows}
    return len(tokens), sum(tokens.values())
