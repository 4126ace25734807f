"""Duplicated responses and repeated reads: the hook's question and the reports."""

import os

from anyio import to_thread

from riffd.api.views import Known
from riffd.duplicates.ledger import Ledger
from riffd.duplicates.report import DuplicatesReport, duplicates_report, report_on_files
from riffd.errors import RiffdError
from riffd.reads.learning import Staleness, StalenessReport
from riffd.reads.rows import waste_report
from riffd.reads.verdicts import HookVerdicts
from riffd.reads.waste import WasteReport
from riffd.service.backlog import Backlog
from riffd.service.data_folder import DataFolder
from riffd.settings import Settings
from riffd.store.database import Database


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
