"""Why a file counts as open in a running client."""

from dataclasses import dataclass
from enum import Enum, auto

from riffd.base.errors import RiffdError


class Evidence(Enum):
    RECENT_WRITE = auto()
    REGISTERED = auto()
    OTHER_PID_DOMAIN = auto()
    UNREGISTERED_PROCESS = auto()


@dataclass(frozen=True, slots=True)
class Liveness:
    """Why a transcript counts as live."""

    evidence: Evidence
    reason: str
    seconds_left: float = 0.0
    """For a recent write, the time that remains of the quiet period."""
    pid: int | None = None
    """The client's process on this machine, whose exit the daemon waits for."""


class LiveError(RiffdError):
    """A client may be writing the transcript."""
