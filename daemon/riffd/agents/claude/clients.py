"""Detects whether a Claude Code client has a session open.

It reads the client's session registry, and the name and working directory of the user's own processes.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from riffd.agents.claude.layout import client_folder, may_be_project_of
from riffd.base import system
from riffd.base.files import open_file
from riffd.base.liveness import Evidence, Liveness
from riffd.base.processes import ClientProcesses, is_running
from riffd.transcript.agent import lazy
from riffd.transcript.client import Client, FindClient
from riffd.transcript.summary import Summary

_MAX_ENTRY_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class _Registration:
    path: str
    pid: int
    session_id: object
    is_local: bool
    started: str | None
    written_at: float

    @property
    def is_running(self) -> bool:
        if not (self.is_local and is_running(self.pid)):
            return False
        return not system.is_pid_reused(self.pid, self.started, self.written_at)


class SessionRegistry:
    def __init__(self, watched: Sequence[Path]) -> None:
        self._registries = {f"{folder}/sessions" for folder in (client_folder(), *(w.parent for w in watched))}
        self._processes = ClientProcesses("claude", "claude.exe")
        self._last_entries: dict[str, str] = {}
        """For each transcript, the registry file that last listed it."""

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
        folder, directories = os.path.basename(os.path.dirname(path)), (summary.project, summary.last_directory)
        return self._processes.working_in(
            lambda directory: directory in directories or may_be_project_of(folder, directory),
            fresh=fresh,
            is_accounted_for=lambda pid: any(entry.pid == pid and entry.is_running for entry in registrations),
        )

    def _registrations(self, path: str) -> Iterator[_Registration]:
        """Yield the registry's entries, starting with the one that last listed this transcript.

        That order saves each of many open sessions from reading every entry.
        """
        if (last := self._last_entries.pop(path, None)) and (entry := _read_registration(last)):
            yield entry
        nearby = {f"{path[: match.start()]}/sessions" for match in re.finditer("/projects(?=/)", path)}
        for registry in self._registries | nearby:
            try:
                names = os.listdir(registry)
            except OSError:
                continue
            # The `.key` files there belong to the client.
            entries = (_read_registration(f"{registry}/{name}") for name in names if name.endswith(".json"))
            yield from filter(None, entries)


def _read_registration(path: str) -> _Registration | None:
    """Return None for an entry that is being rewritten. Its process then counts as unregistered."""
    try:
        with open_file(path) as file:
            entry = json.loads(file.read(0, _MAX_ENTRY_BYTES))
        pid, domain, started = int(entry["pid"]), entry.get("pidDomain"), entry.get("procStart")
    except Exception:
        return None
    is_local = not isinstance(domain, str) or system.is_own_pid_domain(domain)
    start = None if started is None else str(started)
    return _Registration(path, pid, entry.get("sessionId"), is_local, start, file.status.st_mtime)


class ClaudeClient(Client):
    hooks = lazy("riffd.agents.claude.hooks:ClaudeHooks")

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return SessionRegistry(watched)

    def write_samples(self) -> dict[Path, bool]:
        from riffd.agents.claude.samples import write_samples

        return write_samples(client_folder() / "projects")
