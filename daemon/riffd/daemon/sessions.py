"""The handlers that list sessions and agents, and that report the dashboard's pulse and an operation's progress."""

from riffd.api.alerts import Alerts
from riffd.api.progress import Progress
from riffd.api.requests import AgentsInUseRequest, ProgressRequest, PulseRequest, SessionsRequest
from riffd.api.results import Sessions
from riffd.api.session_filter import SessionFilter
from riffd.api.sessions import SessionDirectory
from riffd.base import paths
from riffd.base.logs import Problems
from riffd.ingest.backlog import Backlog
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.disk import Disk


async def sessions(request: SessionsRequest, directory: SessionDirectory, backlog: Backlog) -> Sessions:
    chosen = SessionFilter(agent=request.agent or "", project=request.project, since=request.since, until=request.until)
    entries = [entry for entry in directory.listed() if request.subagents or not entry.is_subagent]
    entries = [entry for entry in entries if not request.archived or directory.catalog.is_archive_only(entry)]
    entries = sorted(filter(chosen.accepts, entries), key=lambda entry: entry.recency, reverse=True)
    return {
        "sessions": list(map(directory.view, entries[: request.limit or None])),
        "total": len(entries),
        "notes": await backlog.notes(),
    }


async def pulse(
    request: PulseRequest,
    directory: SessionDirectory,
    backlog: Backlog,
    problems: Problems,
    alerts: Alerts,
    data: DataFolder,
    disk: Disk,
) -> str:
    """Return a value that changes whenever the pages, or one session's page, do.

    It is cheap enough to poll each second.
    """
    if request.session:
        state: object = tuple(
            (e.path, e.on_disk, e.current, e.issues, e.awaits_client) for e in directory.named(request.session)
        )
    else:
        entries = directory.catalog.entries.values()
        files = (len(entries), sum(entry.on_disk for entry in entries), *(e.issues for e in entries if e.issues))
        trouble = (
            *(feature.pulse() for feature in directory.features),
            *problems.current,
            *alerts.standing,
            backlog.notable_bytes.bit_length(),
            len(data.damage.unseen),
            (space := disk.space()).is_low + space.is_full,
            *(path.stat().st_mtime_ns for path in paths.config_files() if path.exists()),
        )
        state = (files, trouble)
    return f"running-{hash((backlog.started_at, directory.journal.chain.head, state)):x}"


async def agents_in_use(request: AgentsInUseRequest, catalog: Catalog) -> list[str]:
    return sorted({entry.agent.name for entry in catalog.sessions()})


async def progress(request: ProgressRequest, progress: Progress) -> tuple[int, int]:
    return progress.done, progress.total
