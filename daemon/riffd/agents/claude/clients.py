"""Is the client gone? Reads the session registry, and the name and working directory of the user's own processes."""

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from riffd import system
from riffd.agents.claude.layout import client_folder, may_be_project_of
from riffd.transcript.agent import Evidence, Liveness
from riffd.transcript.summary import Summary
from riffd.watch.tailer import open_file

_PROCESS_LIST_SECONDS = 1.0
_MAX_ENTRY_BYTES = 1 << 16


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


class Registry:
    def __init__(self, watched: Sequence[Path]) -> None:
        self._registries = {f"{folder}/sessions" for folder in (client_folder(), *(w.parent for w in watched))}
        self._processes: list[psutil.Process] = []
        self._listed_at = float("-inf")
        self._last_entries: dict[str, str] = {}
        """The registry file that last named each transcript."""

    def __call__(self, path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
        session_id, registrations = os.path.basename(path).removesuffix(".jsonl"), []
        for entry in self._registrations(path):
            if entry.session_id == session_id and entry.is_running:
                self._last_entries[path] = entry.path
                return Liveness(Evidence.REGISTERED, f"a client (pid {entry.pid}) has the session open", pid=entry.pid)
            registrations.append(entry)
        if force:
            return None
        if any(entry.session_id == session_id and not entry.is_local for entry in registrations):
            reason = (
                "a client in a container or on another machine may have it open; `riffd fix --force` overrules this"
            )
            return Liveness(Evidence.OTHER_PID_DOMAIN, reason)
        if (pid := self._unregistered_client(path, summary, registrations, fresh)) is not None:
            reason = f"a claude process (pid {pid}) may be working in its project; `riffd fix --force` overrules this"
            return Liveness(Evidence.UNREGISTERED_PROCESS, reason, pid=pid)
        return None

    def _registrations(self, path: str) -> Iterator[_Registration]:
        """The one that last named it comes first, so that many open sessions do not each read every entry."""
        if (last := self._last_entries.pop(path, None)) and (entry := _read_registration(last)):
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
    for pid in system.own_processes_named(("claude", "claude.exe")):
        with suppress(psutil.Error):
            clients.append(psutil.Process(pid))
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
