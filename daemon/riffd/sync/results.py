"""What sync reports. These fields are public: add to them, and never change one."""

from typing import TypedDict

from riffd.sessions.results import ErasureView


class MachineView(TypedDict):
    id: str
    host: str
    is_this: bool
    last_seen_at: str | None
    """By the server's clock, as is `seconds_since_seen`."""
    seconds_since_seen: int | None
    to_take: int
    """Files that it has still to take, as far as this machine can tell."""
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
    """The file has taken the copy's place, which can be deleted."""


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


class Left(TypedDict):
    others_told: bool
