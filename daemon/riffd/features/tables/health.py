"""The database's part of `riffd status`."""

import anyio

from riffd.api.feature import HealthFinding, StatusReport
from riffd.api.results import DatabaseView
from riffd.base.app import App
from riffd.base.files import bytes_in
from riffd.base.logs import Problems
from riffd.storage.disk import Disk
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError

_PATIENCE_SECONDS = 10


async def database_report(app: App) -> StatusReport:
    """Reports the database's health. A daemon uses its last known state, so a slow database never delays `status`."""
    database, warnings = app.get(Database), list[str]()
    problem = reported = app.get(Problems).current.get("database")
    try:
        with anyio.fail_after(_PATIENCE_SECONDS):
            if database.was_disconnected or (database.is_embedded and not app.is_daemon):
                await database.execute("RETURN 1")
            if not database.is_embedded:
                warnings = await _server_warnings(app)
    except DatabaseError as error:
        problem = str(error)
    except TimeoutError:
        problem = f"the database at {database.address} did not answer in {_PATIENCE_SECONDS} s"
    view: DatabaseView = {
        "address": database.address,
        "embedded": database.is_embedded,
        "healthy": not problem,
        "paused": database.is_embedded and app.get(Disk).space().is_low,
        "error": problem,
        "bytes": bytes_in(database.address) if database.is_embedded else None,
        "store_text": database.settings.store_text,
        "warnings": warnings,
    }
    findings = [
        HealthFinding(kind="database", severity="warning", message=each, command=None) for each in view["warnings"]
    ]
    if problem and not reported:  # A reported problem is already listed among the errors.
        findings.append(HealthFinding(kind="database", severity="error", message=problem, command=None))
    return StatusReport({"database": view}, findings)


async def _server_warnings(app: App) -> list[str]:
    from riffd.features.tables.view import TablesView

    view = app.get(TablesView)
    if not app.is_daemon:
        await view.load_warning_state()
    return view.warnings()
