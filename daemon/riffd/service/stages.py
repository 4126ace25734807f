"""How far the daemon has got with a large backlog, and how long the rest may take."""

import time
from typing import Literal, NamedTuple

Name = Literal["checking", "tables"]
"""Every file is checked and archived first, and only then are the tables filled."""

_SECONDS_BEFORE_ESTIMATE = 1


class Stage(NamedTuple):
    name: Name
    done_bytes: int
    total_bytes: int
    files_left: int
    seconds_left: float | None
    """For this stage alone, at its pace so far. None until there is a pace."""


class StageMeter:
    """It knows only what it is told is left, so it has to be told as a stage begins."""

    def __init__(self, name: Name) -> None:
        self.name = name
        self._started_at = time.monotonic()
        self._done = self._left = 0

    def note(self, bytes_left: int, files_left: int) -> Stage:
        self._done += max(0, self._left - bytes_left)
        self._left = bytes_left
        seconds = time.monotonic() - self._started_at
        has_pace = self._done and seconds >= _SECONDS_BEFORE_ESTIMATE
        estimate = seconds * bytes_left / self._done if has_pace else None
        return Stage(self.name, self._done, self._done + bytes_left, files_left, estimate)
