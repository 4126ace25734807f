"""A first start: every file is checked and archived, newest first, and only then are the tables filled."""

import asyncio
from types import SimpleNamespace

import anyio
import pytest

from riffd.ingest import backlog
from riffd.ingest.backlog import StageMeter
from riffd.storage.load_settings import load_settings
from tests.builder import turns
from tests.facade import open_service


@pytest.fixture
def paths(home):
    """Newest first. Together they are a notable backlog, and the oldest alone is not."""
    large = turns(1)
    large.user("x" * (2 << 20))
    return [home.write(data, age=days * 86400) for days, data in enumerate((large, turns(), turns(), turns()), 1)]


@pytest.fixture
async def service(paths):
    async with open_service(load_settings(), "daemon") as service:
        await service.scheduler.sweep()
        yield service


async def test_checking_comes_first_and_the_tables_next(service, paths, log):
    assert service.backlog.stage().name == "checking"
    assert service.backlog.stage().total_bytes == sum(path.stat().st_size for path in paths)
    await service.scheduler.catch_up()
    assert service.backlog.stage().name == "tables"
    assert log.count("INFO every session is checked and archived") == 1
    await service.store.flush()
    assert service.backlog.stage() is None


async def test_checking_lasts_until_the_last_small_file(service, paths):
    assert service.backlog.is_protecting()
    await service.scheduler.follow_now(str(paths[0]))
    assert service.backlog.stage().files_left == 3
    assert service.backlog.stage().done_bytes == paths[0].stat().st_size
    await service.scheduler.catch_up()
    assert not service.backlog.is_protecting()


async def test_the_newest_files_are_checked_first(service, paths):
    await service.scheduler.catch_up()
    assert [entry.path for entry in service.catalog.sessions()] == list(map(str, paths))


async def test_only_a_live_session_gets_its_rows_meanwhile(home, service, monkeypatch):
    live = home.write(turns(), age=0)
    await service.backlog.read_everything()
    monkeypatch.setattr(service.backlog, "is_protecting", lambda: True)
    task = asyncio.create_task(service.store.run())
    with anyio.fail_after(30):
        while not (stored := await service.database.select("SELECT VALUE path FROM session")):
            await anyio.sleep(0.01)
    await anyio.sleep(0.3)
    task.cancel()
    assert stored == await service.database.select("SELECT VALUE path FROM session") == [str(live)]


def test_the_estimate_follows_the_pace_so_far(monkeypatch):
    monkeypatch.setattr(backlog, "time", SimpleNamespace(monotonic=iter((0, 0, 2, 4)).__next__))
    meter = StageMeter("checking")
    assert meter.note(1000, 9).seconds_left is None
    assert meter.note(800, 7).seconds_left == 8
    assert meter.note(900, 8).total_bytes == 1100
