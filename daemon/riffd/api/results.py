"""What operations return, which is what `--json` prints. These fields are public: add to them, and never change one."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

from riffd.api.feature import HealthFinding


class IssueView(TypedDict):
    agent: str
    path: str
    line: int
    rule: str
    severity: str
    fix: str | None
    message: str
    fix_summary: str | None
    risk: str | None
    risk_summary: str | None


class OperationView(TypedDict):
    """One fix, with the fields of `transcript.issues.Operation`. Importing that class would slow every command."""

    rule: str
    line: int
    reason: str
    action: str


class Described(TypedDict):
    kind: str
    path: str
    rules: list[str]
    operations: list[OperationView]
    messages_back: int
    diff: NotRequired[str | None]


class ChangeView(Described):
    id: str
    at: str
    actor: str
    undoes: str | None
    undone_by: str | None
    hash_before: str
    hash_after: str
    diff_error: NotRequired[str]


class RefusalView(TypedDict):
    path: str
    reason: str


class Undone(TypedDict):
    repairs: list[ChangeView]
    skipped: list[RefusalView]
    exact: NotRequired[bool]
    moved: NotRequired[list["MovedSession"]]
    removed: NotRequired[list[str]]
    """The files of an undone conversion."""


class VersionView(TypedDict):
    version: int
    size: int
    messages: int
    saved_at: str


class SessionView(TypedDict):
    id: str
    agent: str
    path: str
    project: str | None
    title: str | None
    messages: int
    modified_at: str
    """When the file last changed."""
    last_message_at: str
    """The time from which the session's age is counted."""
    health: str
    is_subagent: bool
    on_disk: bool
    archive_only: bool
    versions: list[VersionView]
    copies: list[str]
    open_on: str | None
    """Another machine on which a client has the session open."""
    repository: str | None
    """The git remote as `host/path`, or else the repository's root commit."""
    branch: str | None
    machine: str
    """The name of the machine that wrote the last message."""
    from_elsewhere: bool
    """Whether `machine` is another machine."""
    diverged_from: str | None
    """If the session was continued on two machines, the id of the session that holds the other side."""


class Sessions(TypedDict):
    sessions: list[SessionView]
    total: int
    notes: list[str]


class Snippet(TypedDict):
    line: int
    source: str
    text: str
    matches: list[tuple[int, int]]


class SessionCard(SessionView):
    key: str
    issues_open: int
    repairs: int
    command: str
    resume: str | None
    """The `riffd resume` command, if the session or a subagent's parent can be resumed."""
    snippets: list[Snippet]


MovedSession = TypedDict("MovedSession", {"session": str, "from": str, "to": str, "files": int})


class MissingProject(TypedDict):
    project: str
    sessions: int
    moved_to: str | None
    command: str | None
    is_worktree: bool
    """Whether `moved_to` is only another checkout of the same git repository."""


Fate = Literal["needs_you", "will_be_repaired", "left_alone"]
"""A `left_alone` transcript keeps no session from resuming in full: it is a subagent's, or its issues are minor."""


class Waiting(RefusalView):
    session: str
    agent: str
    title: str | None
    project: str | None
    rules: list[str]
    severity: str
    fate: Fate
    key: str
    argument: str
    """What names the transcript in a command, quoted for the shell."""


class LatestRepair(ChangeView):
    session: str | None
    """None for a move, and once the session is forgotten."""
    title: str | None


class Repaired(TypedDict):
    """The repairs of damage, without the edits that moves and sync have made."""

    count: int
    undone: int
    messages_back: int
    latest: list[LatestRepair]


class ProjectUsage(TypedDict):
    project: str | None
    """None for excluded projects, and for files that belong to no project."""
    sessions: int
    archive_bytes: int
    bytes: int
    """The archive's bytes, and an estimated share of the rest."""


class DiskView(TypedDict):
    """Sizes are those of the allocated blocks, as `du` counts them."""

    path: str
    bytes: int
    parts: dict[str, int]
    projects: list[ProjectUsage]
    free_bytes: int


class Outdated(TypedDict):
    what: Literal["version", "settings"]
    message: str


class StageView(TypedDict):
    name: str
    done_bytes: int
    total_bytes: int
    files_left: int
    seconds_left: float | None


class AgentView(TypedDict):
    name: str
    title: str
    state: str
    sessions: int
    new: bool
    """The agent has been watched for less than a week, and not since riffd's first start."""


class ExclusionView(TypedDict):
    entry: str
    files: int
    folders: list[str]
    archived_sessions: int
    """The sessions that were archived before they were excluded."""
    warning: str | None


class Remaining(TypedDict):
    """A target that an erasure job has not cleared."""

    place: str
    host: str | None
    """The other machine's name, if the target is a machine."""
    reason: str


class ErasureView(TypedDict):
    id: str
    kind: str
    at: str
    remaining: list[Remaining]


class DatabaseView(TypedDict):
    address: str
    embedded: bool
    healthy: bool
    paused: bool
    """Whether it gets no new rows, because the disk is nearly full."""
    error: str | None
    bytes: int | None
    """None on a server."""
    store_text: bool
    warnings: list[str]


class Totals(TypedDict):
    running: bool
    version: str
    sessions: int
    sessions_archive_only: int
    backlog_bytes: int
    repairs: int
    undos: int
    messages_back: int


class Status(Totals):
    subagents: int
    subagents_archive_only: int
    """How many of `sessions` and of `sessions_archive_only` are subagents' transcripts."""
    pid: int | None
    uptime_seconds: float | None
    build: str
    outdated: list[Outdated]
    stage: StageView | None
    mode: str
    agents: list[AgentView]
    folders: list[dict[str, str]]
    observing: list[RefusalView]
    exclude: list[ExclusionView]
    findings: list[HealthFinding]
    erasures: list[ErasureView]
    config_files: list[str]
    """The files that the settings were read from."""
    missing_projects: list[MissingProject]
    bytes_read: int
    database: DatabaseView
    archive: dict[str, Any]
    search_index: dict[str, Any]
    unhealed_damage: int
    """The number of unhealed faults in riffd's own records since `verify` last ran."""
    issues_open: int
    issues_by_severity: dict[str, int]
    sessions_with_issues: int
    sessions_by_fate: dict[str, int]
    waiting: list[Waiting]
    latest_repairs: list[LatestRepair]
    repaired: Repaired
    disk: DiskView
    limits: dict[str, Any]
    warnings: list[dict[str, Any]]
    errors: list[dict[str, str]]
    secrets: dict[str, Any]
    sync: dict[str, Any] | None
    """None while sync is off."""


class Metrics(Totals):
    findings: list[dict[str, str]]
    """The `kind` and `severity` of each health finding."""
    disk_bytes: dict[str, int]
    disk_free_bytes: int
    archive_bytes: int
    issues_open: dict[str, int]
    issues_repaired: dict[str, int]
    errors: int | None
    detection_latency: dict[str, Any] | None
    database_healthy: bool
    repetition: dict[str, Any] | None
    secrets: dict[str, Any]
    sync: dict[str, Any] | None


Page = dict[str, Any]
"""The values of one of the dashboard's templates. They are not public."""


class LocatedSession(TypedDict):
    path: str
    on_disk: bool


Item = TypeVar("Item")


def page_of(items: Sequence[Item], number: int, size: int) -> tuple[Sequence[Item], Page]:
    """A page past the end is the last one, since a list may shrink while it is open."""
    pages = max(1, -(-len(items) // size))
    number = min(max(number, 1), pages)
    start = (number - 1) * size
    shown = items[start : start + size]
    return shown, {"page": number, "pages": pages, "first": start + 1, "last": start + len(shown), "total": len(items)}


TOP_ROWS = 10
