"""Builds the report on duplicated responses, from the stored tallies or directly from transcript files."""

from typing import cast

import msgspec

from riffd.agents import agent_of
from riffd.api.results import RefusalView
from riffd.base.errors import RiffdError, describe
from riffd.base.files import open_file
from riffd.base.settings import Settings
from riffd.features.duplicates.counting import DuplicateCounter, DuplicateFinding, find_duplicates
from riffd.features.duplicates.ledger import DuplicateLedger
from riffd.features.duplicates.rates import (
    DuplicatesReport,
    DuplicateView,
    Tally,
    rates_view,
    session_rate,
    worst_sessions,
)
from riffd.features.tables.synced_copies import IS_COUNTED, redundant_copies
from riffd.ingest.scanning import find_transcripts
from riffd.storage.catalog import Catalog
from riffd.storage.places import session_id_of
from riffd.surreal.batch import Row
from riffd.surreal.database import Database
from riffd.surreal.rpc import plain, record_id

_decode_counts = msgspec.json.Decoder(tuple[str, Tally]).decode


_TALLIES = "SELECT VALUE counts FROM response_tally"
_AGENTS_TALLIES = f"{_TALLIES} WHERE type::record('session', record::id(id)[0]).agent = $agent"
# Sorting ids alone, and following links only for the rows that are shown, keeps this quick.
_DETAILS = f"""
    LET $newest = (SELECT id, at, line FROM duplicate WHERE (!$agent OR session.agent = $agent) AND {IS_COUNTED}
        ORDER BY at DESC, line DESC LIMIT $limit).id;
    RETURN [
        (SELECT *, session.session_id AS session_id, session.path AS path FROM $newest),
        (SELECT record::id(id) AS key, session_id, path FROM $sessions),
    ]"""


async def duplicates_report(database: Database, limit: int = 100, agent: str | None = None) -> DuplicatesReport:
    """`limit` bounds `duplicates` and `by_session`; 0 lists all. docs/reference/json.md has the fields."""
    [stored] = await database.execute(_TALLIES if agent is None else _AGENTS_TALLIES, agent=agent)
    copies = await redundant_copies(database)
    tallies = {key: tally for key, tally in map(_decode_counts, stored) if key not in copies}
    report, worst = rates_view(tallies.values()), worst_sessions(tallies, limit)
    findings, sessions = await database.select(
        _DETAILS,
        agent=agent,
        copies=copies,
        limit=limit or report["findings"],
        sessions=[record_id("session", key) for key in worst],
    )
    by_session = [session_rate(row["session_id"], row["path"], tallies[row["key"]]) for row in sessions]
    return {**report, "by_session": by_session, "duplicates": list(map(_duplicate_view, findings)), "skipped": []}


def _duplicate_view(row: Row) -> DuplicateView:
    row |= {"session": row["session_id"], "repair": row.get("repair", "").removeprefix("repair:") or None}
    return cast(DuplicateView, {name: row.get(name) for name in DuplicateView.__annotations__})


def report_on_files(
    named: list[str],
    settings: Settings,
    catalog: Catalog,
    ledger: DuplicateLedger,
    limit: int,
    agent: str | None = None,
) -> DuplicatesReport:
    """Builds the report from files, and archives, stores and logs nothing.

    A session that is in the catalog keeps its event ids and its resolved duplicates.
    """
    paths, unlisted = find_transcripts(named, settings, agent)
    skipped: list[RefusalView] = [{"path": folder.path, "reason": folder.skipped or ""} for folder in unlisted]
    tallies, found = dict[str, Tally](), list[tuple[str, DuplicateFinding]]()
    for path in paths:
        key = entry.key if (entry := catalog.at(path)) else path
        try:
            with open_file(path) as file:
                counter = DuplicateCounter(key, file.stamp.mtime_ns / 1e9, resolved := ledger.resolved(key))
                found += [
                    (path, duplicate) for duplicate in [*resolved, *find_duplicates(agent_of(path), file, counter)]
                ]
        except (OSError, RiffdError) as error:
            skipped.append({"path": path, "reason": describe(error)})
            continue
        tallies[path] = counter.tally
        if path in named and paths[path] and not counter.tally.types:
            skipped.append({"path": path, "reason": f"it holds no messages of a {agent_of(path).title} transcript"})
    found.sort(key=lambda each: (each[1].at, each[1].line), reverse=True)
    return {
        **rates_view(tallies.values()),
        "by_session": [session_rate(session_id_of(p), p, tallies[p]) for p in worst_sessions(tallies, limit)],
        "duplicates": [
            _duplicate_view(
                {"session_id": session_id_of(path), "path": path, **plain(each.view()), "repair": each.repair or ""}
            )
            for path, each in found[: limit or None]
        ],
        "skipped": skipped,
    }
