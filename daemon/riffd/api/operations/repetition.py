"""Duplicated responses and repeated reads: the hook's question, the reports, and their pages."""

import os

from anyio import to_thread

from riffd.api.results import Page
from riffd.api.views import Known, linked
from riffd.duplicates.ledger import Ledger
from riffd.duplicates.report import DuplicatesReport, duplicates_report, report_on_files
from riffd.errors import RiffdError
from riffd.reads.learning import Staleness, StalenessReport
from riffd.reads.rows import waste_report
from riffd.reads.verdicts import HookVerdicts
from riffd.reads.waste import WasteReport
from riffd.service.backlog import Backlog
from riffd.service.data_folder import DataFolder
from riffd.sessions.catalog import Catalog
from riffd.settings import Settings
from riffd.store.database import Database

_LISTED = 10


class WasteSoFar(WasteReport):
    staleness: StalenessReport
    backlog_bytes: int


async def hook(verdicts: HookVerdicts, *, payload: str) -> str:
    """Both ways the bytes travel as hexadecimal, which spares the hook the time to import a JSON library."""
    return (await verdicts.live.answer(bytes.fromhex(payload))).encode().hex()


async def waste(
    verdicts: HookVerdicts,
    staleness: Staleness,
    data: DataFolder,
    database: Database,
    backlog: Backlog,
    *,
    agent: str | None = None,
) -> WasteSoFar:
    await backlog.wait_for_store(reading_first=True)
    await verdicts.flush()
    await staleness.learn(database, data.origin)
    return {**await waste_report(database, agent), "staleness": staleness.report(), "backlog_bytes": backlog.bytes}


async def duplicates(
    known: Known,
    settings: Settings,
    ledger: Ledger,
    database: Database,
    backlog: Backlog,
    *,
    targets: list[str],
    cwd: str,
    limit: int = 0,
    agent: str | None = None,
) -> DuplicatesReport:
    if named := [known.path_of(target, cwd) for target in targets]:
        if gone := next((path for path in named if not os.path.exists(path)), None):
            raise RiffdError(f"{gone} is only in the archive; `riffd duplicates` without a path includes it")
        return await to_thread.run_sync(report_on_files, named, settings, known.catalog, ledger, limit, agent)
    await backlog.wait_for_store(reading_first=True)
    return await duplicates_report(database, limit, agent)


async def duplicates_page(catalog: Catalog, database: Database, backlog: Backlog, *, agent: str = "") -> Page:
    await backlog.require_store()
    report = await duplicates_report(database, _LISTED, agent or None)
    by_session = [linked(row, catalog.at(row["path"])) for row in report["by_session"] if row["duplicates"]]
    return {
        **report,
        "by_session": by_session,
        "duplicates": [linked(row, catalog.at(row["path"])) for row in report["duplicates"]],
    }


async def waste_page(catalog: Catalog, database: Database, backlog: Backlog, *, agent: str = "") -> Page:
    await backlog.require_store()
    report: Page = dict(await waste_report(database, agent or None))
    worst = {name: report[name][:_LISTED] for name in ("by_session", "by_project", "by_file", "by_tool")}
    entries = {entry.session_id: entry for entry in catalog.sessions()}
    worst["by_session"] = [linked(row, entries.get(row["name"])) for row in worst["by_session"]]
    return {**report, **worst, "sessions": len(report["by_session"]), "files": len(report["by_file"])}
