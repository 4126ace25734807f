"""Two files with one session id, of which the client resumes only the one that was updated last."""

import json
from random import Random

import pytest

from riffd.api.sessions import SessionDirectory
from tests.acting import about, fix, undo
from tests.agents.gemini.builder import Session, turns
from tests.agents.gemini.subject import SUBJECT
from tests.agents.refused import markers, place_split_session
from tests.facade import perform
from tests.features.search.asking import caught_up, hits

ID = "290a418e-98b8-47e0-aa4e-dd0de0e7c2af"


@pytest.fixture
def project(home):
    (home.path / "app").mkdir()
    return home.path / "app"


def later_file_of(earlier, **header):
    """A session that starts a day later, with other message ids and the same session id."""
    later = Session(Random(1), days_old=1)
    later.lines[0] = json.dumps(later.header | {"sessionId": earlier.id} | header).encode() + b"\n"
    return later


def place_both(home, project, earlier, later):
    names = (f"session-2026-01-0{day}T00-00-{earlier.id[:8]}.jsonl" for day in (1, 2))
    return [SUBJECT.place(home.path, each.data, project, next(names)) for each in (earlier, later)]


def issues_by_path(service):
    return {entry.path: [issue.rule for issue in entry.issues] for entry in service.catalog.sessions() if entry.issues}


async def test_the_id_names_the_file_that_the_client_resumes_and_both_report_the_loss(home, project, start_service):
    whole, resumed = place_split_session(home.path, project)
    service = await caught_up(start_service)
    assert (await about(service, "explain", ID[:8]))["path"] == str(resumed)
    assert [entry.path for entry in service.app.get(SessionDirectory).named(ID)] == [str(resumed)]
    assert issues_by_path(service) == {str(whole): ["gemini-shadowed-file"], str(resumed): ["gemini-split-session"]}
    for path in (whole, resumed):
        assert (await about(service, "explain", path))["next_step"]["command"] == f"riffd resume --unsafe {ID}"
    assert (await fix(service, ID))["repairs"] == []
    assert len(await hits(service, "USER_2")) == 1


async def test_the_fix_joins_the_files_and_its_undo_parts_them(home, project, start_service):
    whole, resumed = place_split_session(home.path, project)
    before = whole.read_bytes(), resumed.read_bytes()
    (repair,) = (await fix(service := await caught_up(start_service), ID, unsafe=True))["repairs"]
    sent = SUBJECT.sent(resumed.read_bytes())
    assert len(markers(sent)) == 12
    assert sent.index("DONE_3") < sent.index("Subtask: finish now.")
    assert sorted(each.name for each in whole.parent.iterdir()) == [f"{whole.name}.bak", resumed.name]
    await service.catch_up()
    assert issues_by_path(service) == {}
    await undo(service, repair["id"])
    assert (whole.read_bytes(), resumed.read_bytes()) == before


async def test_a_log_gets_the_lost_turns_ahead_of_its_own(home, project, start_service):
    _, resumed = place_both(home, project, earlier := turns(2), later_file_of(earlier).turn(3))
    await fix(await start_service(), earlier.id, unsafe=True)
    assert SUBJECT.sent(resumed.read_bytes()).count("USER_") == 3
    assert [each for each in SUBJECT.sent(resumed.read_bytes()).split('"') if "USER_" in each][-1] == "USER_3"
    assert SUBJECT.api_faults(resumed.read_bytes()) == []


async def test_forget_erases_both_files_from_the_archive(home, project, start_service):
    place_split_session(home.path, project)
    await about(service := await caught_up(start_service), "forget", ID)
    assert (await perform(service, "sessions", {}))["sessions"] == []


@pytest.mark.parametrize("shape", ["summary", "repeated", "subagent", "other session", "outlived"])
async def test_a_second_file_that_loses_nothing_is_no_issue(home, project, start_service, shape):
    earlier = turns(2)
    headers = {"subagent": {"kind": "subagent"}, "other session": {"sessionId": f"{earlier.id[:-4]}0000"}}
    later = later_file_of(earlier, **headers.get(shape, {}))
    if shape == "summary":
        later.prompt("<state_snapshot>SUMMARY_1</state_snapshot>")
    if shape == "repeated":
        later.turn(1).turn(2)
    if shape == "outlived":  # The later file is a side conversation, and the client resumes the earlier one.
        earlier.write({"$set": {"lastUpdated": "2999-01-01T00:00:00.000Z"}})
    paths = place_both(home, project, earlier, later.turn(3))
    assert issues_by_path(service := await caught_up(start_service)) == {}
    assert (await about(service, "explain", earlier.id))["path"] == str(paths[shape in ("summary", "repeated")])


@pytest.mark.parametrize(
    ("kind", "prompts", "is_subagent"), [("subagent", 2, True), (None, 1, True), (None, 2, False), ("main", 1, False)]
)
async def test_a_subagents_file_with_its_parents_id_is_no_main_session(
    home, project, start_service, kind, prompts, is_subagent
):
    (parent := turns(2)).write({"$set": {"lastUpdated": "2999-01-01T00:00:00.000Z"}})
    later = later_file_of(parent, kind=kind)
    for number in range(prompts):
        later.turn(3 + number)
    paths = list(map(str, place_both(home, project, parent, later)))
    service = await caught_up(start_service)

    listed = (await perform(service, "sessions", {}))["sessions"]

    assert sorted(each["path"] for each in listed) == paths[: 1 if is_subagent else 2]
    assert (await perform(service, "session_page", {"session": parent.id}))["session"]["path"] == paths[0]
