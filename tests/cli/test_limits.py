"""Commands whose processes are killed, or run short of memory or room."""

import os
import resource
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

from riffd.base.errors import RiffdError
from tests.builder import turns
from tests.home import RIFFD

# The command, with a fault in place of reading a file.
FAULTY = """
import os, sys
from riffd.cli.main import run
from riffd.ingest import scanning
def detect(*_):
    {fault}
scanning.history_of, scanning._PARALLEL_FROM_BYTES, os.sched_getaffinity = detect, {parallel_from}, lambda _: (0, 1)
run()
"""


def finish(home, command, limit=None):
    preexec_fn = limit and partial(resource.setrlimit, limit[0], (limit[1], limit[1]))
    process = home.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=preexec_fn)
    error = process.communicate(timeout=30)[1].decode()
    return process.returncode, error


@pytest.mark.parametrize("command", [["scan"], ["service", "install"]])
@pytest.mark.parametrize(
    ("fault", "parallel_from", "cause"),
    [
        ("os.kill(os.getpid(), 9)", 0, "a worker process was killed"),
        ("raise KeyError('private')", 0, "unexpected KeyError"),
        ("raise KeyError('private')", 1 << 30, "unexpected KeyError, at <string>:6"),
    ],
)
@pytest.mark.slow
def test_a_fault_in_a_scan_ends_it_with_one_line(home, command, fault, parallel_from, cause):
    for _ in range(4):
        home.write(turns())
    code, error = finish(
        home, [sys.executable, "-c", FAULTY.format(fault=fault, parallel_from=parallel_from), *command]
    )
    assert code == 2
    assert cause in error
    assert len(error.splitlines()) == 1
    assert "private" not in error


def test_a_scan_that_runs_out_of_memory_names_the_limit(home):
    home.write(turns())
    os.truncate(home.write(bytes(turns()) + b'{"type":"user","text":"'), 1 << 30)
    code, error = finish(home, [RIFFD, "scan"], (resource.RLIMIT_AS, 256 << 20))
    assert code == 2
    assert "out of memory, under a memory limit of 256 MiB" in error
    assert "Traceback" not in error


@pytest.mark.parametrize(
    ("limit", "cause"),
    [((resource.RLIMIT_AS, 400 << 20), "memory limit of 400 MiB"), ((resource.RLIMIT_FSIZE, 2000), "too large")],
)
@pytest.mark.slow
def test_an_engine_that_meets_a_limit_is_not_called_corrupt(home, limit, cause):
    code, error = finish(home, [RIFFD, "query", "RETURN 1"], limit)
    assert code == 2
    assert cause in error
    assert "rebuild" not in error


async def test_an_engine_that_is_killed_is_not_called_corrupt(start_service):
    database = (await start_service()).database
    await database.select("RETURN 1")
    (engine,) = (child for child in psutil.Process().children() if "riffd.surreal.engine" in child.cmdline())
    engine.send_signal(signal.SIGKILL)
    with pytest.raises(RiffdError, match="was killed") as raised:
        await database.write("RETURN 1")
    assert "rebuild" not in str(raised.value)
