"""What operations return, which is what `--json` prints. These fields are public: add to them, and never change one."""

from typing import Any, Literal, NotRequired, TypedDict

from riffd.sessions.results import ErasureView, ExclusionView, Remaining
from riffd.sync.results import SyncStatus
from riffd.transcript.operation import Operation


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


class Described(TypedDict):
    kind: str
    path: str
    rules: list[str]
    operations: list[Operation]
    messages_back: int
    diff: NotRequired[str | None]


class Preview(Described):
    id: None


class ChangeView(Described):
    id: str
    at: str
    actor: str
    undoes: str | None
    undone_by: str | None
    hash_before: str
    hash_after: str
    diff_error: NotRequired[str]


class Repairs(TypedDict):
    repairs: list[ChangeView]
    total: int


class Refusal(TypedDict):
    path: str
    reason: str


class Undone(TypedDict):
    repairs: list[ChangeView]
    skipped: list[Refusal]
    exact: NotRequired[bool]
    moved: NotRequired[list["MovedSession"]]


class Unfixed(Refusal):
    error: bool
    live: bool


Copy = TypedDict(
    "Copy",
    {"from": str, "path": str | None, "session": str | None, "branch": int, "rules": list[str], "resume": str | None},
)


class Fixed(TypedDict):
    dry_run: bool
    files: int
    repairs: list[Preview | ChangeView]
    skipped: list[Unfixed]
    remaining: list[IssueView]
    copies: NotRequired[list[Copy]]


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
    health: str
    is_subagent: bool
    on_disk: bool
    archive_only: bool
    versions: list[VersionView]
    copies: list[str]
    open_on: str | None
    """Another machine on which a client has it open."""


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
    snippets: list[Snippet]


class Restored(TypedDict):
    session: str
    path: str
    version: int
    fuller_version: int | None
    restored: list[str]
    resume: str
    project: str | None
    notes: list[str]
    dry_run: bool


class RestoredMany(TypedDict):
    dry_run: bool
    sessions: list[Restored]
    skipped: list[Refusal]


MovedFile = TypedDict("MovedFile", {"from": str, "to": str})
MovedSession = TypedDict("MovedSession", {"session": str, "from": str, "to": str, "files": int})


class Unmoved(Refusal):
    session: str | None


class Moved(TypedDict):
    id: str | None
    old: str
    new: str
    dry_run: bool
    moved: list[MovedSession]
    memory: list[MovedFile]
    skipped: list[Unmoved]
    notes: list[str]


class MissingProject(TypedDict):
    project: str
    sessions: int
    moved_to: str | None
    command: str | None


class Exported(TypedDict):
    path: str
    version: int | None


class Located(TypedDict):
    path: str
    on_disk: bool


class Erased(Located):
    files: list[str]
    database_updated: bool
    synced: bool | None
    """Whether the order for the other machines has reached the server. None while sync is off."""
    remaining: list[Remaining]


class Prospect(TypedDict, total=False):
    error: str
    messages_back: int
    issues_left: int
    costs: list[str]


class BranchView(TypedDict):
    branch: int
    active: bool
    forks_at_line: int | None
    first_line: int
    last_line: int
    messages: int
    concurrent: bool
    preview: str
    copy: str


class Explanation(Located):
    session: str
    agent: str
    title: str | None
    project: str | None
    client_version: str | None
    is_subagent: bool
    fuller_version: int | None
    live: bool
    live_reason: str | None
    messages_total: int
    messages_loaded: int
    messages_lost: int
    messages_compacted: int
    messages_on_other_branches: int
    lost_lines: list[int]
    loaded: list[dict[str, int | str]]
    issues: list[IssueView]
    after_fix: Prospect | None
    after_unsafe_fix: Prospect | None
    branches: list[BranchView]
    move: NotRequired[str | None]
    resume: str


class Rebuilt(TypedDict):
    sessions: int
    repairs: int


class Verified(Rebuilt):
    ok: bool
    problems: list[dict[str, Any]]
    files: int


Fate = Literal["needs_you", "will_be_repaired", "left_alone"]
"""What is left alone keeps no session from resuming whole: its issues are minor, or it is a subagent's."""


class Waiting(Refusal):
    session: str
    agent: str
    title: str | None
    project: str | None
    rules: list[str]
    severity: str
    fate: Fate


class LatestRepair(ChangeView):
    session: str | None
    """None for a move, and once the session is forgotten."""
    title: str | None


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
    """It has been watched for less than a week, and not from the start."""


class DatabaseView(TypedDict):
    address: str
    embedded: bool
    healthy: bool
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
    observing: list[Refusal]
    exclude: list[ExclusionView]
    erasures: list[ErasureView]
    config_files: list[str]
    """The files that the settings were read from."""
    missing_projects: list[MissingProject]
    bytes_read: int
    database: DatabaseView
    archive: dict[str, Any]
    search_index: dict[str, Any]
    unhealed_damage: int
    """In riffd's own records, since `verify` last ran."""
    issues_open: int
    issues_by_severity: dict[str, int]
    sessions_with_issues: int
    sessions_by_fate: dict[str, int]
    waiting: list[Waiting]
    latest_repairs: list[LatestRepair]
    warnings: list[dict[str, Any]]
    errors: list[dict[str, str]]
    sync: SyncStatus | None
    """None while it is off."""


class Metrics(Totals):
    archive_bytes: int
    issues_open: dict[str, int]
    issues_repaired: dict[str, int]
    errors: int | None
    detection_latency: dict[str, Any] | None
    database_healthy: bool
    repetition: dict[str, Any] | None
    sync: SyncStatus | None


Page = dict[str, Any]
"""The values of one of the dashboard's templates. They are not public."""
