"""The daemon stops editing the sessions of an untested client when one rule fires on most of them."""

import re
from random import Random

import pytest

from riffd.transcript.formats import NEWEST_TESTED
from tests.acting import about, fix, status
from tests.agents.formats import RULES, damaged, jsonl, records_of, with_new_id, written_by
from tests.agents.subjects import SUBJECTS
from tests.resume_kit.resume import CURRENT

UNTESTED = {"claude": "2.1.359", "codex": "0.177.5", "gemini": None, "pi": None}
ENOUGH = {"claude": 3, "codex": 3, "gemini": 6, "pi": 6}
each_agent = pytest.mark.parametrize("agent", UNTESTED)


def place(home, agent, count, *, healthy=False, version=None, year=b"2099"):
    """Sessions of an untested client, with their bytes. Where a client records no version, the date tells."""
    placed = {}
    for seed in range(count):
        records = records_of(SUBJECTS[agent].healthy(Random(seed))) if healthy else damaged(agent)
        data = with_new_id(jsonl(*written_by(version or UNTESTED[agent], agent, records)))
        path = SUBJECTS[agent].place(home.path, re.sub(rb'(?<=")20\d\d(?=-\d\d-\d\dT)', year, data))
        placed[path] = path.read_bytes()
    return placed


def edited(placed):
    return sum(path.read_bytes() != data for path, data in placed.items())


@each_agent
async def test_it_stops_says_why_and_holds_after_a_restart(home, start_service, agent):
    placed = place(home, agent, ENOUGH[agent])
    for _ in range(2):
        await (service := await start_service()).catch_up()
        assert edited(placed) == 0
        shown = await status(service)
        assert f"`{RULES[agent]}` fires on {len(placed)} of" in shown["errors"][0]["message"]
        assert {each["fate"] for each in shown["waiting"]} == {"needs_you"}
    path = next(iter(placed))
    assert "automatic repairs are stopped" in (await about(service, "explain", path))["notes"][0]
    assert (await fix(service, path))["repairs"]


@each_agent
def test_a_first_start_repairs_nothing_before_the_count_is_in(home, agent):
    placed = place(home, agent, 40)
    daemon = home.daemon()
    assert daemon.wait_until(sessions=40, sessions_with_issues=40)["repairs"] == 0
    daemon.stop()
    assert edited(placed) == 0


def test_a_running_daemon_repairs_the_few_damaged_sessions_of_a_new_release(home):
    place(home, "claude", 8, healthy=True)
    placed = place(home, "claude", 3)
    home.daemon().wait_until(sessions=11, repairs=3)
    assert edited(placed) == 3


@each_agent
async def test_repaired_sessions_still_count(home, start_service, agent):
    early = place(home, agent, ENOUGH[agent] - 1)
    await (await start_service()).catch_up()
    assert edited(early) == len(early)
    late = place(home, agent, 1)
    await (await start_service()).catch_up()
    assert edited(late) == 0


@each_agent
async def test_a_tested_client_is_repaired_however_many_sessions_are_damaged(home, start_service, agent):
    placed = place(home, agent, 6, version=str(NEWEST_TESTED[agent].version), year=b"2026")
    await (await start_service()).catch_up()
    assert edited(placed) == 6


async def test_repairs_resume_once_most_sessions_are_healthy(home, start_service):
    placed = place(home, "claude", 3)
    await (service := await start_service()).catch_up()
    place(home, "claude", 3, healthy=True)
    await service.catch_up()
    assert edited(placed) == 3
    assert (await status(service))["errors"] == []


async def test_the_next_release_is_stopped_from_its_first_session(home, start_service):
    placed = place(home, "claude", 3) | place(home, "claude", 1, version="2.1.360")
    await (await start_service()).catch_up()
    assert edited(placed) == 0


@each_agent
def test_the_newest_tested_release_is_the_one_that_the_client_tests_use(agent):
    assert str(NEWEST_TESTED[agent].version) == (SUBJECTS[agent].versions or [CURRENT])[-1]
