"""Finds a pi process that may have a session open.

pi keeps no registry, holds no file open, overwrites its command line, and writes nothing as it opens a session. It can
open a session of any project without changing its own working directory.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from riffd.agents.pi import layout
from riffd.base import system
from riffd.base.liveness import Liveness
from riffd.base.processes import ClientProcesses, is_same_folder, may_use_files_at
from riffd.transcript.client import Client, FindClient
from riffd.transcript.summary import Summary


class PiClientFinder:
    def __init__(self) -> None:
        self._processes = ClientProcesses("pi", "pi-rpc")

    def __call__(self, path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
        def is_project(directory: str) -> bool:
            if layout.project_slug(directory) == os.path.basename(os.path.dirname(path)):
                return True
            is_unknown = summary.project is None and not layout.has_project_folder(path)
            return is_unknown or is_same_folder(directory, summary.project)

        if force:
            return None
        processes = self._processes
        return (
            processes.working_in(is_project, fresh=fresh)
            or processes.working_elsewhere(lambda pid: _may_be_rpc_server(pid, path), rests_on_last_write=False)
            or processes.working_elsewhere(lambda pid: _may_have_written(pid, path), rests_on_last_write=True)
        )


def _can_reach(pid: int, path: str) -> bool:
    return may_use_files_at(pid, path, layout.AGENT_FOLDER, layout.FLAT_FOLDER)


def _may_be_rpc_server(pid: int, path: str) -> bool:
    """In RPC mode, pi is driven through its standard input, and can be told to open any session."""
    return system.has_piped_stdin(pid) and _can_reach(pid, path)


def _may_have_written(pid: int, path: str) -> bool:
    """Whether the file's last change was a plain write after the process started.

    A write sets mtime and ctime to the same value. They differ after riffd has repaired, restored or synced the file.
    """
    with suppress(OSError):
        status = os.stat(path)
        is_plain_write = status.st_mtime_ns == status.st_ctime_ns
        return is_plain_write and not system.started_after(pid, status.st_mtime) and _can_reach(pid, path)
    return False


class PiClient(Client):
    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return PiClientFinder()
