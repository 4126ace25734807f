"""The follower's in-memory state for the files that are being written. An idle file has only its entry."""

import time
from dataclasses import dataclass, field

from riffd.base.files import FileStamp, Tail
from riffd.ingest.losses import LossTracker
from riffd.storage.archive import Appender
from riffd.transcript.checker import Checker

IDLE_SECONDS = 600
_MAX_STATES = 128
_MAX_RECENT_BYTES = 512 << 20
"""A larger file's state takes so much memory that it is kept only once the file has been seen to grow."""


@dataclass(slots=True)
class FollowState:
    checker: Checker
    tail: Tail = field(default_factory=Tail)
    appender: Appender = field(default_factory=Appender)
    losses: LossTracker = field(default_factory=LossTracker)
    used_at: float = 0.0
    checked_at: float = 0.0
    check_seconds: float = 0.0
    """`checked_at` is when all rules last ran, and this is how long they took."""
    has_grown: bool = False
    saved_size: int = 0
    """How many bytes the checkpoint covered from which this state was loaded."""


class ActiveFiles:
    def __init__(self) -> None:
        self._states: dict[str, FollowState] = {}
        self._started_ns = time.time_ns()

    def __contains__(self, path: str) -> bool:
        return path in self._states

    def get(self, path: str) -> FollowState | None:
        return self._states.get(path)

    def has_changed_since_start(self, stamp: FileStamp) -> bool:
        return stamp.ctime_ns >= self._started_ns

    def keep(self, path: str, state: FollowState, stamp: FileStamp, *, awaits_client: bool) -> None:
        """Keep the state in memory if the file is likely to grow."""
        states = self._states
        states.pop(path, None)
        is_recent = time.time() - stamp.mtime_ns / 1e9 < IDLE_SECONDS and stamp.size <= _MAX_RECENT_BYTES
        if self.has_changed_since_start(stamp) or ((is_recent or awaits_client) and len(states) < _MAX_STATES):
            state.used_at, states[path] = time.monotonic(), state
        if len(states) > _MAX_STATES:
            # Files that have not grown since they were first read are evicted first.
            del states[min(states, key=lambda each: (states[each].has_grown, states[each].used_at))]

    def release(self, path: str) -> None:
        self._states.pop(path, None)

    def retire(self, idle_seconds: float) -> list[str]:
        """Drop the state of idle files. Return those that need a full read, as an append verifies only the edges."""
        idle = {path: state for path, state in self._states.items() if time.monotonic() - state.used_at >= idle_seconds}
        for path in idle:
            del self._states[path]
        return [path for path, state in idle.items() if state.has_grown]
