"""The handlers for the hook, and for the report, the dashboard page and the metrics on repeated reads."""

from contextlib import suppress

from riffd.api.results import TOP_ROWS, Page
from riffd.api.sessions import SessionDirectory, linked
from riffd.features.reads.learning import StalenessThreshold
from riffd.features.reads.requests import HookRequest, StoredWasteReport, WastePageRequest, WasteRequest
from riffd.features.reads.rows import total_waste, waste_report
from riffd.features.reads.verdicts import HookVerdicts
from riffd.features.tables.freshness import TablesFreshness
from riffd.ingest.backlog import Backlog
from riffd.storage.data_folder import DataFolder
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError


async def hook(request: HookRequest, verdicts: HookVerdicts) -> str:
    """The payload and the reply are hex-encoded, which saves the hook the time to import a JSON library."""
    return (await verdicts.live.answer(bytes.fromhex(request.payload))).encode().hex()


async def waste(
    request: WasteRequest,
    verdicts: HookVerdicts,
    staleness: StalenessThreshold,
    data: DataFolder,
    database: Database,
    backlog: Backlog,
    freshness: TablesFreshness,
) -> StoredWasteReport:
    await freshness.wait(reading_first=True)
    freshness.require_room()
    await verdicts.flush()
    await staleness.learn(database, data.origin)
    return {
        **await waste_report(database, request.agent),
        "staleness": staleness.report(),
        "backlog_bytes": backlog.bytes,
    }


async def waste_page(
    request: WastePageRequest, directory: SessionDirectory, database: Database, freshness: TablesFreshness
) -> Page:
    await freshness.require()
    report: Page = dict(await waste_report(database, request.agent))
    entries = {entry.session_id: entry for entry in directory.listed()}
    worst = {name: report[name][:TOP_ROWS] for name in ("by_session", "by_project", "by_file", "by_tool")}
    worst["by_session"] = [linked(row, entries.get(row["name"])) for row in worst["by_session"]]
    subagents = sum(row["name"] in entries and entries[row["name"]].is_subagent for row in report["by_session"])
    wasteful = {"sessions": len(report["by_session"]) - subagents, "subagents": subagents}
    return {**report, **worst, "wasteful": wasteful, "files": len(report["by_file"])}


async def waste_metrics(database: Database, freshness: TablesFreshness) -> dict[str, object] | None:
    """Returns None while the database is unavailable."""
    with suppress(DatabaseError):
        await freshness.require()
        calls, tokens = await total_waste(database)
        return {"wasted_calls": calls, "wasted_tokens": tokens}
    return None
