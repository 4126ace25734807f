"""The requests that the sync feature answers, and their results, whose fields are public."""

from typing import TypedDict

from riffd.api.request import Request
from riffd.api.results import ErasureView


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


class Joined(TypedDict):
    server: str
    machines: list[str]
    running: bool
    store_text: bool


class NewKey(Joined):
    key: str


class ShownKey(TypedDict):
    key: str


class LeftGroup(TypedDict):
    others_told: bool


class SyncInitRequest(Request[NewKey], kw_only=True):
    handler = "riffd.features.sync.operations:sync_init"


class SyncJoinRequest(Request[Joined], kw_only=True):
    handler = "riffd.features.sync.operations:sync_join"

    key: str


class SyncStatusRequest(Request[SyncStatus], kw_only=True):
    handler = "riffd.features.sync.operations:sync_status"


class SyncKeyRequest(Request[ShownKey], kw_only=True):
    handler = "riffd.features.sync.operations:sync_key"


class SyncRekeyRequest(Request[NewKey], kw_only=True):
    handler = "riffd.features.sync.operations:sync_rekey"


class SyncLeaveRequest(Request[LeftGroup], kw_only=True):
    handler = "riffd.features.sync.operations:sync_leave"
