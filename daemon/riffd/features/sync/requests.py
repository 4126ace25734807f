"""The requests that the sync feature answers, and their results, whose fields are public."""

from typing import Literal, TypedDict

from riffd.api.request import Request
from riffd.api.results import ErasureView

REPLY_PREFIX = "riffd-host "
"""Marks the line that holds a `HostState`, because a login script may print other lines before it."""
SILENT_SECONDS = 150
"""A machine writes its status every minute, so one that is silent for longer may be off."""

Standing = Literal["up_to_date", "behind", "unknown", "left"]


class MachineView(TypedDict):
    id: str
    host: str
    is_this: bool
    last_seen_at: str | None
    """This and `seconds_since_seen` use the server's clock."""
    seconds_since_seen: int | None
    to_take: int
    """The number of files that the machine still has to pull, as far as this machine can tell."""
    has_left: bool
    standing: Standing
    """It is `up_to_date` only while this machine reaches the relay and has heard from the other lately."""
    open_sessions: list[str]


class WaitingView(TypedDict):
    session: str | None
    """None for a project's memory and plans."""
    name: str
    machine: str
    reason: str


class ProjectView(TypedDict):
    project: str
    machine: str
    sessions: list[str]
    repository: str | None
    clones: list[str]
    """The local clones of the repository. If there are several, the user has to choose."""


class DivergedView(TypedDict):
    session: str | None
    path: str
    machine: str
    copy_session: str | None
    copy_path: str
    is_merged: bool
    """Whether the file has superseded the copy, so that the copy can be deleted."""


class SyncStatus(TypedDict):
    on: bool
    server: str | None
    error: str | None
    next_step: str | None
    """What the user has to do before a data folder that was restored on this machine can sync."""
    is_current: bool
    """Whether the other fields come from the relay, and not only from what was last heard of it."""
    warnings: list[str]
    machines: list[MachineView]
    to_send: int
    to_take: int
    waiting: list[WaitingView]
    waiting_for_project: list[ProjectView]
    diverged: list[DivergedView]
    erasures: list[ErasureView]
    bytes_sent: int
    bytes_taken: int
    titles: dict[str, str]
    """The titles of the sessions that the other fields name, by id."""


class Joined(TypedDict):
    server: str
    machines: list[str]
    running: bool
    store_text: bool
    tables_on_relay: bool
    """Whether the queryable tables, which are not encrypted, are on the same server."""


class Connected(Joined):
    host: str
    host_running: bool
    host_data_folder: str
    warnings: list[str]


class HostState(TypedDict):
    """What an SSH host tells a machine that connects to it. Releases may differ between the two, so only add fields."""

    host: str
    key: str | None
    """The key of its group, if it is that group's relay."""
    other_relay: str | None
    """The address of its group's relay, if that is elsewhere."""
    running: bool
    data_folder: str


class NewKey(Joined):
    key: str


class Rekeyed(NewKey):
    host_has_key: bool | None
    """Whether the SSH host was given the new key, or None if the relay is not on one."""


class ShownKey(TypedDict):
    key: str


class LeftGroup(TypedDict):
    others_told: bool


class SyncInitRequest(Request[NewKey], kw_only=True):
    handler = "riffd.features.sync.operations:sync_init"


class SyncJoinRequest(Request[Joined], kw_only=True):
    handler = "riffd.features.sync.operations:sync_join"

    key: str


class SyncConnectRequest(Request[Connected], kw_only=True):
    handler = "riffd.features.sync.operations:sync_connect"

    host: str
    riffd: str = ""
    agent_socket: str | None = None
    """The SSH agent of the user's shell. The daemon uses it only to explain why its own login was refused."""


class SyncAcceptRequest(Request[HostState], kw_only=True, forbid_unknown_fields=False):
    handler = "riffd.features.sync.operations:sync_accept"

    origin: str
    may_start: bool = False
    """Whether a host that is in no group starts one."""
    key: str | None = None
    """The key that the host is to use, provided that its current one is `replaces`."""
    replaces: str | None = None


class SyncStatusRequest(Request[SyncStatus], kw_only=True):
    handler = "riffd.features.sync.operations:sync_status"


class SyncKeyRequest(Request[ShownKey], kw_only=True):
    handler = "riffd.features.sync.operations:sync_key"


class SyncRekeyRequest(Request[Rekeyed], kw_only=True):
    handler = "riffd.features.sync.operations:sync_rekey"


class SyncLeaveRequest(Request[LeftGroup], kw_only=True):
    handler = "riffd.features.sync.operations:sync_leave"
