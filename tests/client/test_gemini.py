"""The real Gemini CLI on every fixture, before and after its repair, and against its own sweep."""

import os
import re
import time

import pytest

from tests.acting import about, fix
from tests.agents.gemini.builder import Session, turns
from tests.agents.gemini.sessions import BEYOND_REPAIR, DAMAGED, HEALTHY, SESSIONS, dated
from tests.agents.gemini.subject import MARKER, SUBJECT
from tests.agents.subject import LATEST
from tests.facade import perform
from tests.features.search.asking import caught_up
from tests.features.sync.homes import Host, pair
from tests.resume_kit.gemini.client import GeminiClient
from tests.resume_kit.gemini.mock_api import call
from tests.rule_fixtures import fixture_of

pytestmark = [pytest.mark.client, pytest.mark.timeout(900)]
exhaustive = pytest.mark.exhaustive


def said(*numbers):
    return [f"{word}_{number}" for number in numbers for word in ("USER", "SAY", "OUT", "DONE")]


CASES = {name: (SESSIONS[name], said(1, 2, 3)) for name in DAMAGED} | {
    "second_client_started": (SESSIONS["second_client_started"], said(1, 2)),
    "removed_while_live": (SESSIONS["removed_while_live"], said(3)),
    "legacy_torn": (SESSIONS["legacy_torn"], said(1, 2, 3)[:-1]),
    "null_part": (SESSIONS["null_part"], [each for each in said(1, 2, 3) if each != "DONE_2"]),
    "compression_patch_torn": (SESSIONS["compression_patch_torn"], ["SUMMARY_1", *said(3, 4)]),
    "kept_call_without_result": (
        fixture_of("gemini", "gemini-missing-result"),
        ["SUMMARY_1", "USER_1", "SAY_1", "DONE_1", "USER_2", "DONE_2"],
    ),
    "legacy_prompt_starts_with_slash": (turns(1).document.replace(b'"USER_1', b'"/tmp USER_1'), said(1)),
    "whole_response_lost": (
        b"".join(line for line in turns(1).lines if b"SAY_1" not in line),
        ["USER_1", "OUT_1", "DONE_1"],
    ),
}


def sample(names, *in_ci):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=[exhaustive] * (n not in in_ci)) for n in names])


@pytest.fixture
def client(home):
    (home.path / "app").mkdir()
    with GeminiClient(home.path) as client:
        yield client


@pytest.fixture
def place(home):
    return lambda data, name=None: SUBJECT.place(home.path, data, home.path / "app", name)


def resume(client, session=LATEST):
    """The markers that reach the model, or None if the resume fails."""
    turn = client.say(client.home / "app", "continue", session)
    return MARKER.findall(turn.sent) if turn.accepted else None


def id_of(path):
    return re.search(rb'"sessionId": ?"([\w-]{36})"(?!.*"sessionId")', path.read_bytes(), re.DOTALL)[1].decode()


@sample(CASES, "two_clients")
async def test_a_damaged_session_fails_or_loses_history_and_is_whole_once_repaired(client, place, start_service, name):
    data, whole = CASES[name]
    place(dated(data))
    assert resume(client) != whole
    for path in client.transcripts():
        path.unlink()
    await fix(await start_service(), path := place(dated(data)))
    assert MARKER.findall(SUBJECT.sent(path.read_bytes())) == whole
    assert resume(client, id_of(path)) == whole
    assert (await fix(await start_service(quiet_seconds=0), path))["repairs"] == []


@sample(["prompt_starts_with_slash", "glued", "late_result", "two_clients", "orphan_result", "empty_tool_name"])
async def test_a_repair_still_works_after_a_resume_has_recorded_what_it_skipped(client, place, start_service, name):
    path = place(dated(SESSIONS[name]))
    resume(client)
    await fix(await start_service(quiet_seconds=0), path)
    assert resume(client) == said(1, 2, 3)


@sample([*HEALTHY, *BEYOND_REPAIR])
async def test_a_resume_sends_what_the_model_of_it_says_and_leaves_nothing_to_repair(
    client, place, start_service, name
):
    place(data := dated(SESSIONS[name]))
    assert resume(client) == MARKER.findall(SUBJECT.sent(data))
    repairs = (await fix(await start_service(quiet_seconds=0), client.transcripts()[-1]))["repairs"]
    assert [repair["rules"] for repair in repairs] == [["gemini-doomed-twin"]] * (name == "legacy")


@exhaustive
async def test_a_fresh_recording_with_tools_is_healthy_and_its_repeated_read_is_found(client, start_service):
    (client.home / "app" / "notes.txt").write_text("OUT_1")
    client.api.replies = [[call("read_file", file_path="notes.txt")]] * 2 + [[{"text": "DONE_1"}]]
    assert client.say(client.home / "app", "USER_1").accepted
    service = await caught_up(start_service)
    assert (await about(service, "explain", client.transcripts()[0]))["issues"] == []
    wasted = await perform(service, "query", {"statements": "SELECT VALUE file_path FROM reread WHERE wasted"})
    assert wasted == [str(client.home / "app" / "notes.txt")]


def start_afresh(client):
    """Any start sweeps the project."""
    assert client.say(client.home / "app", "hello").accepted


def with_empty_twin(place):
    path = place(turns().data)
    place(Session().data, path.name.replace("T00-00", "T00-05"))
    return path


def with_expired_original(place):
    place(dated((session := turns()).document, 40))
    return place(session.data)


@pytest.mark.parametrize("plant", [with_empty_twin, pytest.param(with_expired_original, marks=exhaustive)])
async def test_a_twin_takes_the_session_with_it_unless_it_is_set_aside(client, place, start_service, plant):
    path = plant(place)
    start_afresh(client)
    assert not path.exists()
    await fix(await start_service(), plant(place))
    start_afresh(client)
    assert resume(client, id_of(path)) == said(1, 2, 3)


@exhaustive
@pytest.mark.parametrize("name", ["basic", "legacy"])
async def test_a_session_that_the_sweep_took_survives_the_next_once_restored(client, place, start_service, name):
    session = id_of(path := place(dated(SESSIONS[name], 40)))
    await caught_up(start_service)
    start_afresh(client)
    assert not path.exists()
    await about(await caught_up(start_service), "restore", session)
    start_afresh(client)
    assert resume(client, session) == said(1, 2, 3)


@exhaustive
def test_a_session_that_is_past_its_date_survives_the_sweep_of_the_home_that_it_is_synced_to(tmp_path, server):
    one, other = Host(tmp_path / "one", server), Host(tmp_path / "other", server)
    pair(one, other)
    path = SUBJECT.place(one.home.path, dated(SESSIONS["basic"], 40), one.project)
    os.utime(path, (time.time() - 40 * 86400,) * 2)
    one.run_once()
    other.run_once()
    with GeminiClient(other.home.path) as client:
        start_afresh(client)
        assert resume(client, id_of(path)) == said(1, 2, 3)


@exhaustive
async def test_a_project_that_moves_and_keeps_its_name_gets_a_folder_that_the_client_finds(client, start_service):
    old = client.home / "app"
    assert client.say(old, "USER_1").accepted
    (client.home / "work").mkdir()
    new = old.rename(client.home / "work" / "app")
    await perform(await start_service(quiet_seconds=0), "move", {"old": str(old), "new": str(new), "cwd": "/"})
    assert "USER_1" in client.say(new, "continue", LATEST).sent


@exhaustive
async def test_a_copy_is_a_session_of_its_own(client, place, start_service):
    path = place(dated(SESSIONS["late_result"]))
    (copy,) = (await perform(await start_service(), "copy", {"targets": [str(path)], "cwd": "/"}))["copies"]
    assert resume(client, copy["resume"].split()[-1]) == said(1, 2, 3)
