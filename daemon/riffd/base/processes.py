"""Finds a client among the user's own processes, by its name or script and its working directory."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from riffd.base import paths, system
from riffd.base.liveness import Evidence, Liveness

_PROCESS_LIST_SECONDS = 1.0
# Newer versions of Node.js name their main thread, and Linux shows that as the process's name.
_SCRIPT_RUNNERS = frozenset({"node", "nodejs", "MainThread", "node-MainThread", "bun"})
_VERSION = re.compile(r"\d+\.\d+\.\d")


@dataclass(frozen=True, slots=True)
class ClientElsewhere(Liveness):
    """Evidence from a process whose working directory is not the session's project."""

    rests_on_last_write: bool = False
    """The process counts only because it may have made the transcript's last write."""


class ClientProcesses:
    """The processes that are named `program` or one of `aliases`, or that run a script which `is_script` accepts."""

    def __init__(self, program: str, *aliases: str, is_script: Callable[[str], bool] | None = None) -> None:
        self._program = program
        self._names = {program, *aliases}
        self._is_script = is_script
        self._processes: list[psutil.Process] = []
        self._listed_at = float("-inf")

    def working_in(
        self,
        is_project: Callable[[str], bool],
        *,
        fresh: bool,
        is_accounted_for: Callable[[int], bool] = lambda _: False,
    ) -> Liveness | None:
        """Find a process whose working directory is the project or is unknown. `fresh` bypasses the cached list."""

        def search() -> int | None:
            pids = (process.pid for process in self._processes if _may_work_in(process, is_project))
            return next((pid for pid in pids if not is_accounted_for(pid)), None)

        # Listing every process is the costly part, and is needless if a cached process still matches.
        if (pid := search()) is None and (fresh or time.monotonic() - self._listed_at > _PROCESS_LIST_SECONDS):
            self._processes, self._listed_at = self._list(), time.monotonic()
            pid = search()
        if pid is None:
            return None
        who = f"a {self._program} process (pid {pid})"
        reason = f"{who} may be working in its project; `riffd fix --force` overrules this"
        return Liveness(Evidence.UNREGISTERED_PROCESS, reason, pid=pid)

    def working_elsewhere(
        self, may_have_opened: Callable[[int], bool], *, rests_on_last_write: bool
    ) -> ClientElsewhere | None:
        """Find a process that may have the session open from any folder. Call `working_in` first to list them."""
        for process in self._processes:
            if process.is_running() and is_running(process.pid) and may_have_opened(process.pid):
                who = f"a {self._program} process (pid {process.pid})"
                reason = f"{who} may have opened it from another folder; `riffd fix --force` overrules this"
                return ClientElsewhere(
                    Evidence.UNREGISTERED_PROCESS, reason, pid=process.pid, rests_on_last_write=rests_on_last_write
                )
        return None

    def _list(self) -> list[psutil.Process]:
        clients = []
        for pid, name in system.own_processes():
            if name in self._names or name in _SCRIPT_RUNNERS or _VERSION.match(name):
                with system.suppress_process_errors():
                    if self._is_client(process := psutil.Process(pid), name):
                        clients.append(process)
        return clients

    def _is_client(self, process: psutil.Process, name: str) -> bool:
        """macOS names a process after its executable file, ignoring symlinks and any title that the process sets."""
        if name in self._names:
            return True
        words = process.cmdline()
        if words and os.path.basename(words[0]) in self._names:
            return True
        if name in _SCRIPT_RUNNERS:
            return self._is_script is not None and any(map(self._is_script, words))
        return f"/{self._program}/versions/" in process.exe()


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False


def is_same_folder(directory: str, project: str | None) -> bool:
    """A process's working directory has its symlinks resolved, but the project that a client recorded may not."""
    return project is not None and "\0" not in project and directory in (project, os.path.realpath(project))


def may_use_files_at(pid: int, path: str, *variables: str) -> bool:
    """Whether the process shares riffd's home, or `path` is below its own home or a folder named in `variables`.

    Only `HOME` and these variables are looked up in its environment. An unreadable environment counts as a match.
    """
    with system.suppress_process_errors():
        environment = psutil.Process(pid).environ()
        if not (home := environment.get("HOME")) or os.path.realpath(home) == os.path.realpath(paths.home()):
            return True
        folders = filter(None, (home, *map(environment.get, variables)))
        return any(paths.is_below(path, os.path.realpath(folder)) for folder in folders)
    return True


def _may_work_in(process: psutil.Process, is_project: Callable[[str], bool]) -> bool:
    if not process.is_running() or not is_running(process.pid):
        return False
    try:
        directory = process.cwd()
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False
    return not directory or is_project(directory)
