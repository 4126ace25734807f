"""The handlers for the report, the dashboard page and the metrics on duplicated responses."""

import os
from contextlib import suppress

from anyio import to_thread

from riffd.api.results import TOP_ROWS, Page
from riffd.api.sessions import SessionDirectory, linked
from riffd.base.errors import RiffdError
from riffd.base.settings import Settings
from riffd.features.duplicates.ledger import DuplicateLedger
from riffd.features.duplicates.rates import DuplicatesReport
from riffd.features.duplicates.report import duplicates_report, report_on_files
from riffd.features.duplicates.requests import DuplicatesPageRequest, DuplicatesRequest
from riffd.features.tables.freshness import TablesFreshness
from riffd.storage.catalog import Catalog
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError


async def duplicates(
    request: DuplicatesRequest,
    directory: SessionDirectory,
    settings: Settings,
    ledger: DuplicateLedger,
    database: Database,
    freshness: TablesFreshness,
) -> DuplicatesReport:
    if named := [directory.path_of(target, request.cwd) for target in request.targets]:
        if gone := next((path for path in named if not os.path.exists(path)), None):
            raise RiffdError(f"{gone} is only in the archive; `riffd duplicates` without a path includes it")
        return await to_thread.run_sync(
            report_on_files, named, settings, directory.catalog, ledger, request.limit, request.agent
        )
    await freshness.wait(reading_first=True)
    freshness.require_room()
    return await duplicates_report(database, request.limit, request.agent)


async def duplicates_page(
    request: DuplicatesPageRequest, catalog: Catalog, database: Database, freshness: TablesFreshness
) -> Page:
    await freshness.require()
    report = await duplicates_report(database, TOP_ROWS, request.agent)
    return {
        **report,
        "by_session": [linked(row, catalog.at(row["path"])) for row in report["by_session"] if row["duplicates"]],
        "duplicates": [linked(row, catalog.at(row["path"])) for row in report["duplicates"]],
    }


async def duplicate_metrics(database: Database, freshness: TablesFreshness) -> dict[str, object] | None:
    """Returns None while the database is unavailable."""
    with suppress(DatabaseError):
        await freshness.require()
        report = await duplicates_report(database, 1)
        by_stage = {row["name"]: row["duplicates"] for row in report["by_stage"]}
        return {
            "responses": report["responses"],
            "duplicated_responses": report["duplicated"],
            "duplicated_by_stage": by_stage,
        }
    return None
