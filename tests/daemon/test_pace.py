"""An idle daemon sleeps longer, and misses nothing by it."""

import subprocess
import sys

import anyio
import pytest

from riffd.storage import bus as pace
from riffd.storage.bus import Bus
from riffd.storage.events import EntryChanged
from tests.builder import broken_chain
from tests.home import Daemon, wait_for

_DOZING_AT_ONCE = """
import sys
from riffd.__main__ import main
from riffd.storage import bus as pace
from riffd.features.tables.view import TablesView

doze = pace.IdleTracker.sleep_while_idle

async def announced(self, *seconds):
    if self.is_idle:
        print(sys._getframe(1).f_code.co_filename, flush=True)
    await doze(self, *seconds)

pace.IDLE_AFTER_SECONDS, pace.IdleTracker.sleep_while_idle, TablesView.poll_seconds = 0.5, announced, 0.1
main()
"""


@pytest.mark.parametrize(("still_seconds", "sleepers"), [(0, 2), (60, 0)])
async def test_tasks_doze_only_while_all_is_still_and_an_event_wakes_them(monkeypatch, still_seconds, sleepers):
    monkeypatch.setattr(pace, "IDLE_AFTER_SECONDS", still_seconds)
    bus, awake = Bus(), []

    async def sleep_while_idle():
        awake.append(await bus.pace.sleep_while_idle())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sleep_while_idle)
        tasks.start_soon(sleep_while_idle)
        await anyio.wait_all_tasks_blocked()
        assert len(awake) == 2 - sleepers
        bus.publish(EntryChanged("key"))
        await anyio.wait_all_tasks_blocked()
        assert len(awake) == 2


def test_a_dozing_daemon_repairs_and_stores_what_is_written(home):
    home.project.mkdir(parents=True)
    process = home.spawn([sys.executable, "-c", _DOZING_AT_ONCE, "run"], stdout=subprocess.PIPE, text=True)
    awake = {"watching.py", "worker.py", "runner.py"}
    while awake:
        awake.discard(next(process.stdout).strip().rpartition("/")[2])
    path = home.write(damaged := bytes(broken_chain()))
    wait_for(lambda: path.read_bytes() != damaged)  # A request would wake it too.
    wait_for(lambda: Daemon(process, None).query("SELECT VALUE path FROM repair") == [str(path)])
