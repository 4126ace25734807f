"""Is the client gone? Reads the session registry, and the name and working directory of the user's own processes."""

import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import psutil

from riffd import paths, system
from riffd.transcript.summary import Summary
from riffd.watch.layout import may_be_project_of, owner_of, session_id_of
from riffd.watch.tailer import Stamp, open_file

_PROCESS_LIST_SECONDS = 1.0
_MAX_ENTRY_BYTES = 1 << 16


class Evidence(Enum):
    RECENT_WRITE = auto()
    REGISTERED = auto()
    OTHER_PID_DOMAIN = auto()
    UNREGISTERED_PROCESS = auto()


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a transcript counts as live."""

    evidence: Evidence
    reason: str
    seconds_left: float = 0.0
    """Of the quiet period, for a recent write."""


@dataclass(frozen=True, slots=True)
class _Registration:
    path: str
    pid: int
    session_id: object
    is_local: bool
    started: object

    @property
    def is_running(self) -> bool:
        if not (self.is_local and _is_running(self.pid)):
            return False
        return self.started is None or system.process_start(self.pid) in (None, str(self.started))


class Clients:
    def __init__(self, quiet_seconds: float, watched: list[Path]) -> None:
        self._quiet_seconds = quiet_seconds
        self._registries = {f"{folder}/sessions" for folder in (paths.client_folder(), *(w.parent for w in watched))}
        self._processes: list[psutil.Process] = []
        self._listed_at = float("-inf")
        self._last_holders: dict[str, str] = {}
        """The registry file that last named each transcript."""
        self._first_seen: dict[str, tuple[Stamp, float]] = {}
        """Since when, by the monotonic clock, each file that is dated in the future has been as it is."""

    def hold(self, path: str, summary: Summary, *, force: bool = False, fresh: bool = False) -> Hold | None:
        """The first evidence that the transcript is live. Ask with `fresh` just before writing."""
        writes = filter(None, map(self._recent_write, {path, main_transcript(path, summary)}))
        recent = max(writes, key=lambda hold: hold.seconds_left, default=None)
        return recent or self.holder(path, summary, force=force, fresh=fresh)

    def holder(self, path: str, summary: Summary, *, force: bool = False, fresh: bool = False) -> Hold | None:
        """The same, from processes alone. `force` overrules the evidence that is only a guess."""
        path = main_transcript(path, summary)
        session_id, registrations = session_id_of(path), []
        for entry in self._registrations(path):
            if entry.session_id == session_id and entry.is_running:
                self._last_holders[path] = entry.path
                return Hold(Evidence.REGISTERED, f"a client (pid {entry.pid}) has the session open")
            registrations.append(entry)
        if force:
            return None
        if any(entry.session_id == session_id and not entry.is_local for entry in registrations):
            reason = (
                "a client in a container or on another machine may have it open; `riffd fix --force` overrules this"
            )
            return Hold(Evidence.OTHER_PID_DOMAIN, reason)
        if (pid := self._unregistered_client(path, summary, registrations, fresh)) is not None:
            reason = f"a claude process (pid {pid}) may be working in its project; `riffd fix --force` overrules this"
            return Hold(Evidence.UNREGISTERED_PROCESS, reason)
        return None

    def _recent_write(self, path: str) -> Hold | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        now = time.time()
        # A time in the future says nothing about when the file was written.
        if past := [each for each in (status.st_mtime, status.st_ctime) if each <= now + 1]:
            self._first_seen.pop(path, None)
            age, reason = now - past[0], "it was written in the last {:g} s"
        else:  # The clock was set back, or a file server's is ahead. Only watching the file tells which.
            stamp, seen = Stamp.of(status), self._first_seen.get(path)
            if seen is None or seen[0] != stamp:
                seen = self._first_seen[path] = stamp, time.monotonic()
            age, reason = time.monotonic() - seen[1], "it is dated in the future, and not yet seen to rest for {:g} s"
        if (left := self._quiet_seconds - age) <= 0 or not self._quiet_seconds:
            return None
        return Hold(Evidence.RECENT_WRITE, reason.format(self._quiet_seconds), left)

    def _registrations(self, path: str) -> Iterator[_Registration]:
        """The last holder comes first, so that many open sessions do not each read every entry."""
        if (last := self._last_holders.pop(path, None)) and (entry := _read_registration(last)):
            yield entry
        beside = {f"{path[: match.start()]}/sessions" for match in re.finditer("/projects(?=/)", path)}
        for registry in self._registries | beside:
            try:
                names = os.listdir(registry)
            except OSError:
                continue
            # The `.key` files there belong to the client.
            entries = (_read_registration(f"{registry}/{name}") for name in names if name.endswith(".json"))
            yield from filter(None, entries)

    def _unregistered_client(
        self, path: str, summary: Summary, registry: list[_Registration], fresh: bool
    ) -> int | None:
        def search() -> int | None:
            pids = (process.pid for process in self._processes if _may_work_on(process, path, summary))
            return next((pid for pid in pids if not any(e.pid == pid and e.is_running for e in registry)), None)

        # Listing every process is the costly part, and a known one that is still there settles the question.
        if (pid := search()) is None and (fresh or time.monotonic() - self._listed_at > _PROCESS_LIST_SECONDS):
            self._processes, self._listed_at = _own_clients(), time.monotonic()
            return search()
        return pid


def main_transcript(path: str, summary: Summary) -> str:
    """A subagent is live with its session. Client 2.0 keeps its file beside that session's."""
    if summary.is_subagent and summary.session_id and owner_of(path) is None and "/" not in summary.session_id:
        return os.path.join(os.path.dirname(path), f"{summary.session_id.replace(chr(0), '')}.jsonl")
    return owner_of(path) or path


def _read_registration(path: str) -> _Registration | None:
    """An entry that is being rewritten reads as none, and its process then counts as unregistered."""
    try:
        with open_file(path) as file:
            entry = json.loads(file.read(0, _MAX_ENTRY_BYTES))
        pid, domain, started = int(entry["pid"]), entry.get("pidDomain"), entry.get("procStart")
    except Exception:
        return None
    is_local = not isinstance(domain, str) or system.is_own_pid_domain(domain)
    return _Registration(path, pid, entry.get("sessionId"), is_local, started)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False


def _own_clients() -> list[psutil.Process]:
    clients = []
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            if process.uids().real == os.getuid() and process.name() in ("claude", "claude.exe"):
                clients.append(process)
        except psutil.Error:
            continue
    return clients


def _may_work_on(process: psutil.Process, path: str, summary: Summary) -> bool:
    if not process.is_running() or not _is_running(process.pid):
        return False
    try:
        directory = process.cwd()
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False
    in_project = may_be_project_of(os.path.basename(os.path.dirname(path)), directory)
    return in_project or not directory or directory in (summary.project, summary.last_directory)
