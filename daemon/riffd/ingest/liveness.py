"""Whether a client may still be writing a transcript."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from riffd.agents import agent_of
from riffd.base.app import App
from riffd.base.dictionaries import put
from riffd.base.files import FileStamp
from riffd.base.liveness import Evidence, Liveness
from riffd.base.processes import ClientElsewhere, is_running
from riffd.storage.places import owner_of
from riffd.transcript.summary import Summary

MAX_QUIET_WAIT_SECONDS = 30
_MAX_EXITS = 256


class ClientLiveness:
    def __init__(self, quiet_seconds: float, watched: Sequence[Path]) -> None:
        self._quiet_seconds = quiet_seconds
        self._finder_of = cache(lambda agent: agent.client.client_finder(watched))
        self._first_seen: dict[str, tuple[FileStamp, float]] = {}
        """For each file with a future timestamp, its stamp and the monotonic time since which it is unchanged."""
        self._mtime_at_exit: dict[str, int] = {}
        """The mtime of each transcript when its client exited."""
        self._project_clients: dict[str, int] = {}
        """The pid of the client that was last seen working in each transcript's project."""
        self._mtime_at_project_client_exit: dict[str, int] = {}
        """The mtime of each transcript when that client exited. That client accounts for every write until then."""

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.settings.quiet_seconds, app.settings.watch)

    def note_exit(self, path: str) -> None:
        """Record that the client has exited, so that its writes need no quiet period. Any later write does."""
        with suppress(OSError):
            put(self._mtime_at_exit, path, mtime := os.stat(path).st_mtime_ns, _MAX_EXITS)
            if (pid := self._project_clients.pop(path, None)) is not None and not is_running(pid):
                put(self._mtime_at_project_client_exit, path, mtime, _MAX_EXITS)

    def why_live(self, path: str, summary: Summary, *, force: bool = False, fresh: bool = False) -> Liveness | None:
        """Return the first evidence that the file is live. Pass `fresh` just before writing.

        A subagent is live whenever its session is.
        """
        writes = filter(None, map(self._recent_write, {path, owner_of(path, summary) or path}))
        recent = max(writes, key=lambda write: write.seconds_left, default=None)
        return recent or self.client_of(path, summary, force=force, fresh=fresh)

    def client_of(self, path: str, summary: Summary, *, force: bool = False, fresh: bool = False) -> Liveness | None:
        """Like `why_live`, but from processes alone. `force` overrules evidence that is only a guess."""
        main = owner_of(path, summary) or path
        live: Liveness | None = self._finder_of(agent_of(path))(main, summary, force=force, fresh=fresh)
        if isinstance(live, ClientElsewhere):
            return None if live.rests_on_last_write and self._is_last_write_explained(main) else live
        if live is not None and live.pid is not None:
            put(self._project_clients, main, live.pid, _MAX_EXITS)
        return live

    def _is_last_write_explained(self, path: str) -> bool:
        with suppress(OSError):
            return self._mtime_at_project_client_exit.get(path) == os.stat(path).st_mtime_ns
        return False

    def seconds_until_quiet(self, path: str, summary: Summary) -> float:
        """Return how long a command should wait.

        It is zero if the file is quiet, otherwise live, or the wait too long.
        """
        live = self.why_live(path, summary)
        return live.seconds_left if live and live.seconds_left < MAX_QUIET_WAIT_SECONDS else 0.0

    def _recent_write(self, path: str) -> Liveness | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        if self._mtime_at_exit.get(path) == status.st_mtime_ns:
            return None
        now = time.time()
        # A time in the future says nothing about when the file was written.
        if past := [each for each in (status.st_mtime, status.st_ctime) if each <= now + 1]:
            self._first_seen.pop(path, None)
            age, reason = now - past[0], "it was written in the last {:g} s"
        else:  # The clock was set back, or a file server's clock is ahead. Only observation gives the file's age.
            stamp, seen = FileStamp.of(status), self._first_seen.get(path)
            if seen is None or seen[0] != stamp:
                seen = self._first_seen[path] = stamp, time.monotonic()
            age, reason = time.monotonic() - seen[1], "it is dated in the future, and not yet seen to rest for {:g} s"
        if (left := self._quiet_seconds - age) <= 0 or not self._quiet_seconds:
            return None
        return Liveness(Evidence.RECENT_WRITE, reason.format(self._quiet_seconds), left)
