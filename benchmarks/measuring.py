"""Runs whole processes in a throwaway home, and measures them with their children."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.home import Home


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    peak_mib: float
    """Of the largest single process."""


@contextmanager
def fresh_home() -> Iterator[Home]:
    with tempfile.TemporaryDirectory(prefix="riffd-benchmark-") as folder:
        home = Home(folder)
        home.projects.mkdir(parents=True)
        search_path = os.environ.get("PATH", os.defpath)
        os.environ.clear()  # So that this process finds that home's daemon and settings, and no others.
        os.environ.update(home.environment, PATH=search_path)
        try:
            yield home
        finally:
            home.stop_everything()


# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
wall = time.perf_counter() - started
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss)
"""


def run(home: Home, command: Sequence[object], expected: Sequence[int] = (0,)) -> Cost:
    launcher = home.spawn([sys.executable, "-I", "-S", "-c", _LAUNCHER, *map(str, command)], stdout=subprocess.PIPE)
    code, cpu, wall, peak_kib = map(float, launcher.communicate()[0].split())
    if code not in expected:
        raise RuntimeError(f"{command} exited with {code:.0f}")
    return Cost(cpu, wall, peak_kib / 1024)


def cheapest(home: Home, command: Sequence[object], times: int = 3) -> Cost:
    return min((run(home, command) for _ in range(times)), key=lambda cost: cost.cpu)


def forget_everything(home: Home) -> None:
    shutil.rmtree(home.data, ignore_errors=True)


def _family(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def cpu_so_far(pid: int) -> float:
    """Children that have ended are in their parent's count."""
    total = 0.0
    for process in _family(pid):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def memory_mib(pid: int) -> float:
    total = 0
    for process in _family(pid):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
