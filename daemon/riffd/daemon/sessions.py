"""Lists, exports and forgets what the archive holds."""

from riffd.agents import is_of
from riffd.api.alerts import Alerts
from riffd.api.progress import Progress
from riffd.api.requests import AgentsInUseRequest, ProgressRequest, PulseRequest, SessionsRequest
from riffd.api.results import Sessions
from riffd.api.sessions import SessionDirectory
from riffd.base.logs import Problems
from riffd.ingest.backlog import Backlog
from riffd.storage.catalog import Catalog


async def sessions(request: SessionsRequest, known: SessionDirectory, backlog: Backlog) -> Sessions:
    entries = [entry for entry in known.listed() if request.subagents or not entry.is_subagent]
    entries = [entry for entry in entries if not request.archived or known.catalog.is_archive_only(entry)]
    entries = [entry for entry in entries if is_of(request.agent, entry.path)]
    entries.sort(key=lambda entry: -entry.modified_at)
    return {
        "sessions": list(map(known.view, entries[: request.limit or None])),
        "total": len(entries),
        "notes": await backlog.notes(),
    }


async def pulse(
    request: PulseRequest, known: SessionDirectory, backlog: Backlog, problems: Problems, alerts: Alerts
) -> str:
    """Changes when the pages do, or that session's. It is cheap enough to ask for every second."""
    if request.session:
        state: object = tuple(
            (e.path, e.on_disk, e.current, e.issues, e.awaits_client) for e in known.named(request.session)
        )
    else:
        entries = known.catalog.entries.values()
        files = (len(entries), sum(entry.on_disk for entry in entries), *(e.issues for e in entries if e.issues))
        trouble = (
            *(feature.pulse() for feature in known.features),
            *problems.current,
            *alerts.standing,
            backlog.notable_bytes.bit_length(),
        )
        state = (files, trouble)
    return f"running-{hash((backlog.started_at, known.journal.chain.head, state)):x}"


async def agents_in_use(request: AgentsInUseRequest, catalog: Catalog) -> list[str]:
    return sorted({entry.agent.name for entry in catalog.sessions()})


async def progress(request: ProgressRequest, progress: Progress) -> tuple[int, int]:
    return progress.done, progress.total
