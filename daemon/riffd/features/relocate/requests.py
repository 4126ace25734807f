"""The requests that the relocate feature answers, and their results, whose fields are public."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

from riffd.api.request import Request
from riffd.api.results import MovedSession, RefusalView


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
    skipped: list[RefusalView]


MovedFile = TypedDict("MovedFile", {"from": str, "to": str})


class SkippedMove(RefusalView):
    session: str | None


class Moved(TypedDict):
    id: str | None
    old: str
    new: str
    dry_run: bool
    moved: list[MovedSession]
    memory: list[MovedFile]
    skipped: list[SkippedMove]
    notes: list[str]


class Exported(TypedDict):
    path: str
    version: int | None


class OpenElsewhere(TypedDict):
    machine: str
    seconds_since_seen: int
    is_silent: bool


class OtherSide(TypedDict):
    """The other session of a divergence."""

    session: str
    machine: str | None
    """None for this machine."""


class SessionLocation(TypedDict):
    title: str | None
    path: str
    archive_only: bool
    project: str | None
    project_is_gone: bool
    moved_to: str | None
    clones: list[str]
    """If the project's folder is gone, the matching folder in each clone of its repository."""
    is_foreign: bool
    """Whether the session has never been on this machine's disk."""
    elsewhere: OpenElsewhere | None
    other_side: OtherSide | None
    held: str | None
    """Why a client is believed to have the session open."""
    surely_held: bool
    client: list[str]
    """The command that resumes the session when run in its project's folder."""


class MoveRequest(Request[Moved], kw_only=True):
    handler = "riffd.features.relocate.moving:move"

    old: str
    new: str
    cwd: str = "/"
    dry_run: bool = False
    force: bool = False


class RestoreRequest(Request[Restored], kw_only=True):
    handler = "riffd.features.relocate.restoring:restore"

    session: str
    cwd: str
    version: int | None = None
    force: bool = False
    to: str | None = None
    dry_run: bool = False


class RestoreManyRequest(Request[RestoredMany], kw_only=True):
    """Without `sessions`, it restores all that are missing here. `project` with `to` preserves the subfolders."""

    handler = "riffd.features.relocate.restoring:restore_many"

    sessions: Sequence[str]
    cwd: str
    project: str | None = None
    agent: str | None = None
    force: bool = False
    to: str | None = None
    dry_run: bool = False


class SessionLocationRequest(Request[SessionLocation], kw_only=True):
    handler = "riffd.features.relocate.session_location:session_location"

    session: str
    cwd: str
    force: bool = False
    may_be_unwatched: bool = False


class NoteCloneRequest(Request[None], kw_only=True):
    """Tells riffd of the git clone that a folder is in."""

    handler = "riffd.features.relocate.session_location:note_clone"

    cwd: str


class ExportRequest(Request[Exported], kw_only=True):
    handler = "riffd.features.relocate.export:export"

    session: str
    cwd: str
    output: str
    markdown: bool = False
    version: int | None = None
    from_database: bool = False


SessionState = Literal["open", "archived", "damaged", "diverged", "ok"]


class PickerRow(NamedTuple):
    """It travels as an array, because thousands of rows have to reach the picker's first frame."""

    path: str
    id: str
    title: str
    agent: str
    project: str
    branch: str
    machine: str
    """The machine that has the session open or wrote its last message.

    It is empty for this machine. For a diverged session, it is always the name of the last writer.
    """
    active_at: float
    state: SessionState
    is_here: bool
    """Whether the session belongs to the current repository."""


class PickerList(TypedDict):
    rows: list[PickerRow]
    """Newest first."""
    here: str
    """The name of the current repository, or outside git of the current folder."""
    agents: dict[str, str]
    """The title of each agent, by its name."""


class Passage(NamedTuple):
    speaker: str
    text: str
    matches: list[tuple[int, int]]


class TextHits(TypedDict):
    sessions: list[tuple[str, list[Passage]]]
    """Each session's path and matching passages, best first."""
    elsewhere: list[str]
    """The paths of the matching sessions that were left out for being in other projects."""
    notes: list[str]


class PickerListRequest(Request[PickerList], kw_only=True):
    handler = "riffd.features.relocate.picker.operations:picker_list"
    shows_text = True

    cwd: str
    agent: str | None = None


class PickerSearchRequest(Request[TextHits], kw_only=True):
    handler = "riffd.features.relocate.picker.operations:picker_search"
    shows_text = True

    cwd: str
    query: str
    everywhere: bool
    agent: str | None = None


class LastTurnsRequest(Request[list[Passage]], kw_only=True):
    handler = "riffd.features.relocate.picker.operations:last_turns"
    shows_text = True

    path: str


class NamesSessionRequest(Request[bool], kw_only=True):
    """Tells a session's id or path from words to search for."""

    handler = "riffd.features.relocate.picker.operations:names_session"

    cwd: str
    typed: str
