"""The requests that the repair feature answers, and their results, whose fields are public."""

from typing import NotRequired, TypedDict

from riffd.api.request import Request
from riffd.api.results import ChangeView, Described, IssueView, LocatedSession, Page, RefusalView, Undone


class Preview(Described):
    id: None


class ConversionView(TypedDict):
    id: str
    at: str
    agent: str
    session: str
    """The copy."""


class Repairs(TypedDict):
    conversions: list[ConversionView]
    repairs: list[ChangeView]
    total: int


class SkippedFile(RefusalView):
    error: bool
    live: bool


Copy = TypedDict(
    "Copy",
    {"from": str, "path": str | None, "session": str | None, "branch": int, "rules": list[str], "resume": str | None},
)


class FixResult(TypedDict):
    dry_run: bool
    files: int
    repairs: list[Preview | ChangeView]
    skipped: list[SkippedFile]
    remaining: list[IssueView]
    copies: NotRequired[list[Copy]]


class FixForecast(TypedDict, total=False):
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


class Explanation(LocatedSession):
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
    after_fix: FixForecast | None
    after_unsafe_fix: FixForecast | None
    branches: list[BranchView]
    move: NotRequired[str | None]
    resume: str


class NextStep(TypedDict):
    command: str
    why: list[str]
    """Sentences that say what the command does, and what it costs."""
    otherwise: str | None
    """A second choice, if there is one with another outcome."""


class FullExplanation(Explanation):
    project_is_gone: bool
    is_obsolete: bool
    """Whether the file is in an old format that current clients do not load."""
    hit_usage_limit: bool
    """Whether the last request failed because the account has reached a limit."""
    next_step: NextStep | None
    last_accepted_line: int | None
    """Where `fix --copy --last-accepted` would end, if the conversation ends in a refusal."""
    notes: list[str]


class FixRequest(Request[FixResult], kw_only=True):
    handler = "riffd.features.repair.fix:fix"

    targets: list[str]
    cwd: str
    dry_run: bool = False
    unsafe: bool = False
    force: bool = False
    duplicates: bool = False
    keep_undone: bool = False
    agent: str | None = None


class CopyRequest(Request[FixResult], kw_only=True):
    handler = "riffd.features.repair.fix:copy"

    targets: list[str]
    cwd: str
    branch: int = 1
    last_accepted: bool = False
    dry_run: bool = False
    unsafe: bool = False
    duplicates: bool = False


class ExplainRequest(Request[FullExplanation], kw_only=True):
    handler = "riffd.features.repair.explain:explain"

    session: str
    cwd: str


class LatestRequest(Request[str], kw_only=True):
    handler = "riffd.features.repair.explain:latest"

    cwd: str
    agent: str | None = None


class RepairsRequest(Request[Repairs], kw_only=True):
    """Lists repairs, newest first. A `limit` of zero means no limit."""

    handler = "riffd.features.repair.audit:repairs"

    repair_id: str | None = None
    session: str | None = None
    agent: str | None = None
    cwd: str = "/"
    limit: int = 0


class UndoRequest(Request[Undone], kw_only=True):
    handler = "riffd.features.repair.audit:undo"

    repair_id: str
    force: bool = False


class RepairsPageRequest(Request[Page], kw_only=True):
    handler = "riffd.features.repair.audit:repairs_page"

    page: int = 1
    agent: str | None = None


class RepairPageRequest(Request[Page], kw_only=True):
    """`repair_id` may be a prefix. Unless exactly one repair matches, the result lists the `choices`."""

    handler = "riffd.features.repair.audit:repair_page"

    repair_id: str


class OverviewPageRequest(Request[Page], kw_only=True):
    handler = "riffd.features.repair.overview_page:overview_page"

    agent: str | None = None


class ExplainInProjectRequest(Request[FullExplanation], kw_only=True):
    handler = "riffd.features.repair.agent_queries:explain_in_project"
    shows_text = True

    project: str
    session: str
