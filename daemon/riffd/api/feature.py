"""The hooks by which a feature extends the daemon and the command line. Each hook is optional."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypedDict, runtime_checkable

from riffd.base.text import TextMask

if TYPE_CHECKING:
    from riffd.base.app import App
    from riffd.storage.entry import Entry
    from riffd.views import View


Part = str | tuple[str, str]
"""Text, or text and its style."""


Line = list[Part]


class Section(Enum):
    """The groups of commands in `riffd --help`."""

    START = "Get started"
    RESUME = "Get a stuck session going again"
    REVIEW = "See what riffd did, or take it back"
    FIND = "Find past work"
    RELOCATE = "Bring sessions back, or take them elsewhere"
    ERASE = "Remove what must not be kept"
    REPETITION = "Find and stop repetition"
    DATABASE = "Ask the database"
    MAINTAIN = "Look after riffd itself"


class Command(NamedTuple):
    """A click command, whose module is imported only when the command is used."""

    name: str
    module: str
    section: Section
    position: int
    """The command's position within its section."""
    summary: str
    """The first sentence of its help. It is repeated here, so that `riffd --help` imports no command."""


class Phase(IntEnum):
    """The order in which `riffd run --once` does the work that the daemon does concurrently."""

    INGEST = auto()
    RECEIVE = auto()
    REPAIR = auto()
    ERASE = auto()
    SEND = auto()
    DERIVE = auto()
    STORE = auto()


class Task(NamedTuple):
    """Background work, in up to three forms."""

    phase: Phase
    run: Callable[[], Coroutine[Any, Any, object]] | None = None
    """The daemon runs this until it stops."""
    catch_up: Callable[[], Awaitable[object]] | None = None
    """`riffd run --once` calls this to do the work that is due now."""
    drain: Callable[[], Awaitable[object]] | None = None
    """The daemon runs this once during shutdown, within a deadline."""


class HealthFinding(TypedDict):
    """One thing about riffd's health that the user should know. `status` and the dashboard only render these."""

    kind: str
    severity: Literal["error", "warning", "notice"]
    """An error puts the safety of transcripts in doubt. A warning needs the user, and a notice does not."""
    message: str
    command: str | None
    """The whole command to run next, if there is one."""


class StatusReport(NamedTuple):
    """A feature's part of `riffd status`."""

    fields: Mapping[str, object] = {}
    findings: Sequence[HealthFinding] = ()


class RemoteClient(NamedTuple):
    """A client that had a session open on another machine when that machine was last seen."""

    host: str
    seconds_since_seen: int
    is_silent: bool
    """Whether the machine has been silent for so long that it is probably asleep or off."""


class Divergence(NamedTuple):
    """The other side of a session that was continued on two machines."""

    other: "Entry"
    is_own_side: bool
    """Whether the session itself is this machine's side, so that `other` is the copy."""


class Feature:
    """A feature's `__init__.py` has one subclass. Every command loads it, so its hooks import what they need.

    A feature may also implement a protocol of a lower layer, which that layer finds with `App.extensions`.
    """

    commands: ClassVar[Sequence[Command]] = ()
    data_parts: ClassVar[Sequence[tuple[str, str]]] = ()
    """Each large folder that the feature has in the data folder, and its name in the report of disk use."""

    def __init__(self, app: "App") -> None:
        self.app = app

    def finish_writes(self) -> None:
        """Completes an interrupted write. This runs before the archive is healed, which would take it for damage."""

    def migrate(self) -> None:
        """Converts what an earlier release stored for the feature. It may be interrupted and run again."""

    async def recover(self) -> None:
        """Resumes whatever else was interrupted. It runs whenever the data folder is opened."""

    def views(self) -> "Iterable[View]":
        """Returns the feature's views. The view runner feeds them, and applies exclusion and erasure to them."""
        return ()

    def tasks(self) -> Iterable[Task]:
        return ()

    async def after_changes(self) -> None:
        """Called when a command without a daemon has changed a transcript, and is about to exit."""

    async def rebuild(self) -> None:
        """Discards the feature's derived data, for `riffd rebuild`."""

    def has_failed(self) -> bool:
        """Whether `riffd run --once` has to exit with an error."""
        return False

    async def status(self) -> StatusReport:
        return StatusReport()

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        """Returns the feature's labelled lines for the end of `riffd status`."""
        return ()

    async def metrics(self) -> Mapping[str, Any]:
        """Returns fields for `riffd metrics --json`. Dictionaries from several features under one name are merged."""
        return {}

    def pulse(self) -> object:
        """Returns a hashable value that changes whenever what the dashboard shows of the feature changes."""
        return None

    async def on_new_clone(self) -> None:
        """Called when `riffd resume` runs in a git clone that riffd did not know, before it looks for the session."""

    def notice_for(self, entry: "Entry") -> str | None:
        """Returns what the hook should tell the user in an open session. It must be quick. A text is shown once."""
        return None

    def divergence_of(self, entry: "Entry") -> Divergence | None:
        return None

    def open_elsewhere(self, entry: "Entry") -> RemoteClient | None:
        return None


@runtime_checkable
class SecretSource(Protocol):
    """A feature that finds secrets. Both methods first scan whatever is new in `entries`."""

    async def secret_mask(self, entries: "Sequence[Entry]" = ()) -> TextMask:
        """Returns a mask for all the secrets that were found, in any entry."""

    async def secrets_in(self, entries: "Sequence[Entry]") -> list[str]:
        """Returns the kind of each secret that these entries hold."""


class FoundSecrets:
    """The component through which any feature keeps secrets out of text. Without a `SecretSource`, there are none."""

    def __init__(self, source: SecretSource | None) -> None:
        self._source = source

    @classmethod
    def build(cls, app: "App") -> Self:
        return cls(next(iter(app.extensions(SecretSource)), None))

    async def mask(self, entries: "Sequence[Entry]" = ()) -> TextMask:
        return await self._source.secret_mask(entries) if self._source else TextMask()

    async def kinds_in(self, entries: "Sequence[Entry]") -> list[str]:
        return await self._source.secrets_in(entries) if self._source else []
