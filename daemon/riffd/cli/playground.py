"""Runs the daemon on the samples, in a temporary home folder."""

import os
import shlex
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from riffd.agents import AGENTS
from riffd.api import client
from riffd.api.output import JsonObject
from riffd.api.requests import StatusRequest
from riffd.api.results import Status
from riffd.base import system
from riffd.base.errors import RiffdError
from riffd.features.duplicates.requests import DuplicatesPageRequest
from riffd.features.reads.requests import WastePageRequest
from riffd.features.repair.requests import RepairsRequest
from riffd.features.search.requests import SessionsPageRequest

_KEPT_VARIABLES = ("PATH", "PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ", "TERM", "COLORTERM", "NO_COLOR", "COLUMNS")
_PATIENCE_SECONDS = 30


@contextmanager
def playground() -> Iterator[JsonObject]:
    """Yields what the daemon did. Inside the context, all of riffd in this process sees only the temporary home."""
    with tempfile.TemporaryDirectory(prefix="riffd-demo-") as folder, _with_home(Path(folder).resolve()):
        samples = {path: is_deleted for agent in AGENTS for path, is_deleted in agent.client.write_samples().items()}
        with _daemon(Path(folder) / "daemon.log") as wait_until:
            wait_until(lambda status: status["sessions"] == len(samples) and _is_idle(status))
            deleted = list(filter(samples.get, samples))
            for path in deleted:
                path.unlink()
            wait_until(lambda status: status["sessions_archive_only"] == len(deleted) and _is_idle(status))
            yield _report()


def demo_program() -> str:
    """Returns a command that runs riffd on the temporary home from any shell. Call it inside `playground`."""
    variables = [f"{name}={value}" for name, value in os.environ.items()]
    command = shlex.join(["env", "-i", *variables, sys.executable, "-P", "-m", "riffd"])
    (script := Path.home() / "riffd").write_text(f'exec {command} "$@"\n')
    return shlex.join(["sh", str(script)])


def _is_idle(status: Status) -> bool:
    return not status["backlog_bytes"] and all(each["reason"] != "it is next" for each in status["waiting"])


def _report() -> JsonObject:
    status, ask = client.ask_daemon(StatusRequest()), client.ask_daemon
    sessions = ask(SessionsPageRequest())["sessions"]
    repairs = ask(RepairsRequest())["repairs"]
    return {
        "sessions": sessions,
        "repairs": repairs,
        "waiting": status["waiting"],
        "messages_back": status["messages_back"],
        "duplicated_responses": ask(DuplicatesPageRequest())["duplicated"],
        **{name: value for name, value in ask(WastePageRequest()).items() if name.startswith("wasted_")},
    }


@contextmanager
def _with_home(home: Path) -> Iterator[None]:
    """Only the variables that Python and the terminal need are kept, so that no user setting can point outside."""
    original = dict(os.environ)
    kept = {name: value for name, value in original.items() if name.startswith(_KEPT_VARIABLES)}
    user_packages = site.getuserbase()  # `pip install --user` puts riffd itself below the real home.
    os.environ.clear()
    os.environ.update(kept, HOME=str(home), PYTHONUSERBASE=user_packages, RIFFD_ELSEWHERE_SECONDS="0")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)


@contextmanager
def _daemon(log_path: Path) -> Iterator[Callable[[Callable[[Status], bool]], None]]:
    """Yields a function that waits until the daemon's status meets a condition."""
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "riffd", "run"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C goes only to the demo, which then stops the daemon.
            preexec_fn=system.die_with_parent,
        )

    def wait_until(condition: Callable[[Status], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(client.NoDaemonError):
                if condition(client.ask_daemon(StatusRequest())):
                    return
            time.sleep(0.05)
        last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
        what = "stopped" if process.poll() is not None else f"did not finish in {_PATIENCE_SECONDS} s"
        raise RiffdError(f"the demo's daemon {what}; its log ends with: {last_line}")

    try:
        yield wait_until
    finally:
        process.terminate()
        process.wait()
