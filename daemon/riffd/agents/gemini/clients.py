"""Finds a client that may have a session open. The client keeps no registry, and holds no file open."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from riffd.agents.gemini import layout
from riffd.base import system
from riffd.base.liveness import Liveness
from riffd.base.processes import ClientProcesses, is_same_folder, may_use_files_at
from riffd.transcript.client import Client, FindClient
from riffd.transcript.summary import Summary

# A client that resumes a session takes a while to write its first line.
_STARTING_SECONDS = 60
_ACP_OPTION = re.compile(r"--(acp|experimental-acp|experimentalAcp)(=true)?")


def _is_script(argument: str) -> bool:
    return os.path.basename(argument) in ("gemini", "gemini.js") or argument.endswith("/gemini-cli/dist/index.js")


class GeminiClientFinder:
    def __init__(self) -> None:
        self._processes = ClientProcesses("gemini", is_script=_is_script)

    def __call__(self, path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
        if force:
            return None
        projects = list(filter(None, (layout.project_at(path), summary.project)))
        in_project = self._processes.working_in(
            lambda directory: not projects or any(is_same_folder(directory, each) for each in projects),
            fresh=fresh,
            is_accounted_for=lambda pid: _has_not_opened(pid, path),
        )
        return in_project or self._processes.working_elsewhere(
            lambda pid: _may_be_acp_server(pid, path), rests_on_last_write=True
        )


def _may_be_acp_server(pid: int, path: str) -> bool:
    """Under the Agent Client Protocol, an editor names each session's project, and the process never changes to it."""
    with system.suppress_process_errors():
        is_server = any(map(_ACP_OPTION.fullmatch, psutil.Process(pid).cmdline()))
        return is_server and not _has_not_opened(pid, path) and may_use_files_at(pid, path, "GEMINI_CLI_HOME")
    return False


def _has_not_opened(pid: int, path: str) -> bool:
    """A client writes to a session as it opens it, so it has not opened a file that is unchanged since it started."""
    with system.suppress_process_errors():
        process, status = psutil.Process(pid), os.stat(path)
        may_resume = any(argument.startswith(("--resume", "-r")) for argument in process.cmdline())
        is_starting = may_resume and time.time() - process.create_time() < _STARTING_SECONDS
        return not is_starting and system.started_after(pid, max(status.st_mtime, status.st_ctime))
    return False


class GeminiClient(Client):
    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return GeminiClientFinder()
