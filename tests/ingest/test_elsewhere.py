"""A session may be running on another machine, and arrive through a sync tool."""

import time

import pytest

from tests.acting import fix, status
from tests.builder import broken_chain, call, killed_in_a_call, turns
from tests.home import wait_for
from tests.judging import fixed, rules_in

RUNNING = bytes(killed_in_a_call())


def arrive(home, data):
    return home.write(data, ".syncthing.tmp", age=60).rename(home.project / "remote.jsonl")


@pytest.mark.parametrize("data", [RUNNING, bytes(turns())[:-40]], ids=["a running call", "half a line"])
async def test_an_unfinished_end_is_left_to_a_client_that_was_never_seen(home, start_service, data):
    service, path = await start_service(), arrive(home, data)
    await service.catch_up()
    assert path.read_bytes() == data
    assert (await status(service))["issues_open"] == 0


async def test_it_is_damage_after_a_long_while(home, start_service, monkeypatch):
    service, started = await start_service(), time.time_ns()
    # A file's clock lags, and only a file that changed under the service has its minor issues repaired.
    wait_for(lambda: arrive(home, RUNNING).stat().st_ctime_ns > started)
    path = home.project / "remote.jsonl"
    await service.catch_up()
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    await service.catch_up()
    assert path.read_bytes() == fixed(RUNNING)


async def test_it_is_damage_at_once_when_a_local_client_has_gone(home, start_service):
    service, path = await start_service(), arrive(home, RUNNING)
    client = home.register_client(path)
    await service.catch_up()
    client.kill()
    client.wait()
    await (await start_service()).catch_up()
    assert path.read_bytes() == fixed(RUNNING)


async def test_a_session_that_began_here_may_go_on_elsewhere(home, start_service):
    service, path = await start_service(), arrive(home, bytes(turns(1))[:-40])
    client = home.register_client(path)
    await service.catch_up()
    client.kill()
    client.wait()
    arrive(home, RUNNING)
    await service.catch_up()
    assert path.read_bytes() == RUNNING


async def test_the_repair_of_other_damage_makes_up_no_result_but_fix_does(home, start_service):
    (transcript := broken_chain()).assistant(call("running"))
    service, path = await start_service(), arrive(home, transcript)
    await service.catch_up()
    assert rules_in(path.read_bytes()) == ["missing-result"]
    await fix(service, path)
    assert rules_in(path.read_bytes()) == []
