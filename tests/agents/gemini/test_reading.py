"""A message is written several times, and many to a line. Everything that shows it does so once."""

import pytest

from riffd.base.source import BytesSource
from riffd.features.duplicates.counting import DuplicateCounter, find_duplicates
from riffd.transcript.reading import records_in
from tests.acting import append, exported, problems, query
from tests.agents.gemini.builder import Session, turns
from tests.agents.gemini.sessions import HEALTHY, SESSIONS, dated
from tests.agents.gemini.subject import MARKER, SUBJECT
from tests.facade import perform
from tests.features.search.asking import caught_up, hits

THREE_TURNS = [f"{word}_{number}" for number in (1, 2, 3) for word in ("USER", "SAY", "OUT", "DONE")]


def checkpoints_only():
    (session := turns()).checkpoint()
    session.checkpoint()
    return b"".join([session.lines[0], *session.lines[-2:]])


SHAPES = {name: SESSIONS[name] for name in ("basic", "legacy", "result_only_in_call", "duplicate_result", "glued")}
SHAPES["checkpoints"] = checkpoints_only()
each_shape = pytest.mark.parametrize("data", SHAPES.values(), ids=SHAPES)


def markers_in(data):
    return MARKER.findall(" ".join(record.text for _, record in records_in(SUBJECT.agent.records, BytesSource(data))))


@each_shape
def test_each_message_is_read_once_and_in_order(data):
    assert markers_in(data) == THREE_TURNS


def test_the_turn_that_a_compression_kept_is_read_once():
    assert markers_in(SESSIONS["compressed"]) == [*THREE_TURNS, "SUMMARY_1", "USER_4", "SAY_4", "OUT_4", "DONE_4"]


def test_what_was_withdrawn_is_still_read():
    assert markers_in(SESSIONS["abort_stream"]) == [each for each in THREE_TURNS if each != "DONE_2"]


def test_a_prompt_that_is_typed_again_is_read_again():
    session = turns(1)
    session.compress("SUMMARY_1", list(session.messages.values())[1])
    assert markers_in(session.turn(1).data).count("USER_1") == 2


@pytest.mark.parametrize("name", HEALTHY)
def test_no_healthy_recording_has_a_duplicate(name):
    assert find_duplicates(SUBJECT.agent, BytesSource(SESSIONS[name]), DuplicateCounter("", 0)) == []


async def said_in_the_table(service):
    rows = await query(service, "SELECT id, text FROM message ORDER BY id")
    return MARKER.findall(" ".join(row["text"] or "" for row in rows))


@each_shape
async def test_the_tables_the_export_and_the_search_show_each_message_once(home, start_service, data):
    path = SUBJECT.place(home.path, dated(data))
    service = await caught_up(start_service, mode="observe")
    assert await said_in_the_table(service) == THREE_TURNS
    assert MARKER.findall((await exported(service, path, markdown=True)).decode()) == THREE_TURNS
    for marker in ("USER_2", "SAY_2", "OUT_2"):
        assert len(await hits(service, marker, everything=True)) == 1
    assert await problems(service) == []


@pytest.mark.parametrize("name", ["basic", "legacy", "checkpoints"])
async def test_the_dashboard_shows_each_message_once_with_each_result_in_its_call(home, start_service, name):
    SUBJECT.place(home.path, dated(SHAPES[name]))
    (entry,) = (service := await caught_up(start_service)).catalog.sessions()
    page = await perform(service, "session_page", {"session": entry.key})
    blocks = [block for record in page["records"] for block in record["blocks"]]
    texts = [each["text"] for block in blocks for each in block.get("results") or block.get("passages") or [block]]
    assert MARKER.findall(" ".join(texts)) == THREE_TURNS


async def test_a_response_has_one_row_with_its_calls_when_riffd_restarts_between_its_lines(home, start_service):
    lines = turns(1).lines
    bare = next(index for index, line in enumerate(lines) if b"SAY_1" in line)
    path = SUBJECT.place(home.path, b"".join(lines[: bare + 1]))
    for line in (b"", *lines[bare + 1 : bare + 5]):
        append(path, line)
        service = await caught_up(start_service)
    assert await said_in_the_table(service) == ["USER_1", "SAY_1", "OUT_1"]
    assert (await query(service, "SELECT VALUE calls.len() FROM message WHERE calls")) == [1]
    assert len(await hits(service, "SAY_1", everything=True)) == 1
    assert await problems(service) == []


def test_an_answer_that_really_comes_twice_is_a_duplicate():
    answer = "The handler returns early when the file is missing, so the second test never reaches the assertion."
    answer += " I moved that check behind the parser, added a case for an empty folder, and ran the whole suite again."
    (session := Session()).prompt("USER_1")
    session.say(answer)
    session.say(answer)
    assert len(find_duplicates(SUBJECT.agent, BytesSource(session.data), DuplicateCounter("", 0))) == 1


@pytest.mark.parametrize(("second", "repeats"), [("print(1)", 1), ("print(2)", 0)])
async def test_a_file_that_is_read_again_unchanged_is_a_repeated_read(home, start_service, second, repeats):
    (session := Session()).prompt("USER_1")
    for output in ("print(1)", second):
        session.finish(session.schedule(session.say(""), name="read_file", file_path="main.py"), output)
    SUBJECT.place(home.path, session.data)
    found = await query(await caught_up(start_service), "SELECT VALUE file_path FROM reread WHERE wasted")
    assert found == ["/home/dev/app/main.py"] * repeats
