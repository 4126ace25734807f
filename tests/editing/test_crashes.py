"""kill -9 at any moment: a transcript is wholly old or wholly repaired, and the next start puts the rest right."""

import json
import os
import random
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import psutil
import pytest

from tests.acting import FULL_SIZE, problems, query
from tests.builder import broken_chain, killed_in_a_call
from tests.editing.writer import Writer, without_written_lines
from tests.home import RIFFD, wait_for
from tests.judging import fixed

pytestmark = pytest.mark.timeout(3600)

DYING = str(Path(__file__).with_name("dying.py"))
REWRITE, APPEND = bytes(broken_chain()), bytes(killed_in_a_call())


def engines_of(home):
    processes = psutil.Process().children(recursive=True) + psutil.Process(1).children()
    found = []
    for process in processes:
        try:
            found += [process] * (str(home.data / "store") in process.cmdline())
        except psutil.Error:
            continue
    return found


async def assert_recovers(home, start_service, originals, writer, *, with_database=True):
    """`originals` maps each transcript to its damaged bytes."""
    if writer is not None:
        writer.stop()
    for path, original in originals.items():
        assert without_written_lines(path) in (original, fixed(original))
    wait_for(lambda: not engines_of(home))
    service = await start_service()
    if writer is not None:
        writer.assert_every_line_is_there_once()
    repaired = sorted(str(path) for path, original in originals.items() if without_written_lines(path) != original)
    assert sorted(change.path for change in service.journal.changes.values()) == repaired
    assert sorted(home.project.iterdir()) == sorted(originals)
    if with_database:
        assert sorted(await query(service, "SELECT VALUE path FROM repair")) == repaired
        assert await problems(service) == []
    assert [path for path in home.data.rglob("*") if "tmp" in path.name or path.name == "staging"] == []
    await start_service(close=True)


@pytest.mark.parametrize(
    ("command", "damaged", "with_writer"),
    [
        pytest.param(command, damaged, with_writer, id=f"{command}-{kind}-{'writer' if with_writer else 'alone'}")
        for command, kind, damaged in (
            ("fix", "rewrite", REWRITE),
            ("fix", "append", APPEND),
            ("run", "rewrite", REWRITE),
        )
        for with_writer in (False, True)
        if FULL_SIZE or (command, kind, with_writer) in (("fix", "rewrite", True), ("fix", "append", False))
    ],
)
@pytest.mark.slow
async def test_a_kill_at_every_step_of_a_repair(home, start_service, command, damaged, with_writer):
    originals, pipes = {}, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    runner = home.spawn([sys.executable, DYING], text=True, **pipes)
    for step in count():
        path = home.write(damaged)
        originals[path] = damaged
        # An append is called off if the file grows meanwhile, so its writer leaves gaps.
        writer = Writer(home, path, 0.002 if damaged is REWRITE else 0.05) if with_writer else None
        arguments = ["fix", str(path)] if command == "fix" else ["run", "--once"]
        print(json.dumps([step, *arguments]), file=runner.stdin, flush=True)
        was_killed = runner.stdout.readline() == "-9\n"
        await assert_recovers(home, start_service, originals, writer, with_database=FULL_SIZE or not was_killed)
        if command == "run" and without_written_lines(path) == damaged:  # Or the next run would start with this one.
            path.unlink()
            del originals[path]
        if not was_killed:
            break
    assert step > 8
    print(f"{step} steps")


@pytest.mark.parametrize("victim", ["daemon", "store", "fix"])
@pytest.mark.slow
async def test_kills_at_random_moments(home, start_service, victim):
    rng, kills = random.Random(victim), 0
    for round_ in range(167 if FULL_SIZE else 2):
        subprocess.run(["rm", "-rf", home.data, home.projects], check=True)
        originals = {home.write(damaged): damaged for damaged in [REWRITE] * 5 + [APPEND] * (victim == "fix")}
        writer = Writer(home, next(iter(originals))) if round_ % 2 else None
        command = [RIFFD, "fix", home.projects] if victim == "fix" else [RIFFD, "run"]
        process = home.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for((home.data / "archive").exists)
        target = wait_for(lambda: engines_of(home))[0] if victim == "store" else process
        time.sleep(rng.uniform(0, 0.4))  # The moment of the kill, not a wait for anything.
        kills += process.poll() is None
        if process.poll() is None:
            os.kill(target.pid, 9)
        if victim == "store":
            wait_for(lambda paths=originals: all(without_written_lines(path) != REWRITE for path in paths))
            process.terminate()
            assert process.wait() == 0
        process.wait()
        await assert_recovers(home, start_service, originals, writer)
    print(f"{kills} kills")
