"""The relations and the functions, as a user asks for them."""

import json
import random

import pytest

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.features.tables import outlines
from riffd.transcript.agent import Inspector
from tests.acting import about, append, problems, query, repair_id, undo
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, killed_in_a_call, line_of, turns
from tests.facade import perform
from tests.home import FIXTURES
from tests.rule_fixtures import fixture_of

pytestmark = pytest.mark.slow

LONG = "".join(random.Random(0).choices("abc é😀\n", k=70_000))


def loaded_by_a_resume(path):
    source = BytesSource(path.read_bytes())
    (checker := Inspector(agent_of(str(path)), ()).read(source)).finish()
    return [place.uuid for place in checker.outline(source).loaded]


async def conversation(service, path, field="uuid"):
    return await query(service, f"fn::conversation({json.dumps(str(path))}).{field}")


async def test_a_conversation_is_what_a_resume_loads_of_every_fixture(home, start_service):
    fixtures = enumerate(sorted(FIXTURES.rglob("*.jsonl")))
    paths = [home.write(each.read_bytes(), f"{number}-{each.name}") for number, each in fixtures]
    service = await start_service(mode="observe")
    await service.catch_up()
    stored = set(await query(service, "SELECT VALUE path FROM session"))
    assert len(stored) > 50
    sessions = [path for path in paths if str(path) in stored]
    assert [path.name for path in sessions if await conversation(service, path) != loaded_by_a_resume(path)] == []


async def test_a_repair_brings_back_the_conversation_with_its_long_messages_whole(home, start_service, database):
    service, transcript = await start_service(database=database, mode="observe"), broken_chain()
    transcript.user(LONG)
    path = home.write(transcript)
    await service.catch_up()
    before = await query(service, f"fn::conversation('{path.stem}')")
    assert len(before) == 6
    assert before[-1]["clipped"]
    await repair_id(service, path)
    after = await query(service, f"fn::conversation('{path.stem}')")
    assert len(after) == 16
    assert after[-1]["text"] == LONG
    assert "clipped" not in after[-1]
    assert await query(service, "SELECT VALUE text FROM message WHERE clipped") == [LONG[:1000]]


async def test_a_repair_that_only_appends_makes_earlier_messages_whole(home, start_service):
    service, transcript = await start_service(mode="observe"), turns(0)
    transcript.user(LONG)
    transcript.assistant({"type": "tool_use", "id": "t1", "name": "Bash", "input": {}})
    path = home.write(transcript)
    await service.catch_up()
    await repair_id(service, path)
    assert (await conversation(service, path, "text"))[0] == LONG


@pytest.mark.parametrize("removal", ["store_text", "forget"])
async def test_whole_texts_go_with_the_rest(home, start_service, database, removal):
    service, transcript = await start_service(database=database), broken_chain()
    transcript.user(LONG)
    await repair_id(service, path := home.write(transcript))
    assert await query(service, "count(SELECT 1 FROM long_message)") == 1
    if removal == "forget":
        await about(service, "forget", path)
        assert await query(service, "SELECT * FROM project, outline, has_issue, has_session") == []
    else:
        service = await start_service(database={**database, "store_text": False})
    assert await query(service, "SELECT * FROM long_message") == []


async def test_a_long_live_session_is_outlined_later_and_goes_on_meanwhile(home, start_service, monkeypatch):
    monkeypatch.setattr(outlines, "_SMALL_BYTES", 0)
    monkeypatch.setattr(outlines, "_WAIT_SECONDS_PER_BYTE", 1)
    service, transcript = await start_service(mode="observe"), turns()
    path = home.write(transcript)
    await service.catch_up()
    await service.store.flush()
    append(path, line_of({**transcript.user("REWOUND"), "parentUuid": transcript.records[4]["uuid"]}))
    await service.catch_up()
    assert len(await conversation(service, path)) == 16
    now = outlines.time.monotonic()
    with monkeypatch.context() as later:
        later.setattr(outlines, "time", type("Clock", (), {"monotonic": lambda: now + 1e6}))
        assert await service.store.flush()
    assert (await conversation(service, path, "text"))[4:] == ["DONE_1", "REWOUND"]


async def test_the_functions_take_an_id_as_people_give_it(home, start_service, database):
    service = await start_service(database=database, mode="observe")
    path = home.write(turns(), "0b278550-3f72-5967-b592-676fcaceadc5.jsonl")
    home.write(turns(), "0b27.jsonl")
    home.write(turns(), "old.jsonl", age=40 * 86400)
    await service.catch_up()
    given = [f"'{path.stem}'", "'0b278'", "' 0B278550\\n'", f"'{path}'", f"u'{path.stem}'", "fn::session('0b278')"]
    for name in given:
        assert await query(service, f"fn::session({name}).path") == str(path), name
    assert await query(service, "fn::session('0b27').session_id") == "0b27"
    refusals = {"'0b'": "names several", "'zz'": "no session is named zz", "''": "no session", "'old'": "message_days"}
    for name, reason in refusals.items():
        with pytest.raises(RiffdError, match=reason):
            await query(service, f"fn::conversation({name})")


async def test_the_audit_and_what_needs_attention(home, start_service, database):
    service = await start_service(database=database, mode="observe")
    path, other = home.write(broken_chain()), home.write(killed_in_a_call())
    home.write(fixture_of("claude", "bad-thinking"), "z.jsonl")
    await repair_id(service, other)
    await undo(service, await repair_id(service, path))
    await service.catch_up()
    assert await query(service, f"fn::audit('{path.stem[:8]}').kind") == ["repair", "undo"]
    worst, other = await query(service, "fn::needs_attention()")
    assert (worst["session_id"], worst["severity"]) == ("z", "blocks_resume")
    assert (other["path"], other["rule"], other["line"]) == (str(path), "broken-chain", 11)


@pytest.mark.parametrize("first", ["parent", "subagent"])
async def test_the_relations_hold_in_either_order_and_after_a_rebuild(home, start_service, database, first):
    service = await start_service(database=database)
    files = {"parent": (broken_chain(), "main.jsonl"), "subagent": (subagent().turn(1), "main/subagents/agent-a.jsonl")}
    for name in sorted(files, key=lambda name: name != first):
        home.write(*files[name])
        await service.catch_up()
        await service.store.flush()
    for _ in range(2):
        assert await query(service, "fn::session('main')->has_issue->issue.rule") == ["broken-chain"]
        assert await query(service, "fn::session('main')->has_repair->repair.kind") == ["repair"]
        assert await query(service, "fn::session('main')->spawned->session.session_id") == ["agent-a"]
        assert await query(service, "fn::session('agent-a')<-spawned<-session.session_id") == ["main"]
        assert await query(service, "project:`/home/dev/app`->has_session->session.session_id") == ["main"]
        await perform(service, "rebuild", {})
    assert await problems(service) == []


async def test_a_session_whose_directory_changes_changes_its_project(home, start_service):
    service, path = await start_service(), home.write(turns())
    await service.catch_up()
    await service.store.flush()
    home.write(path.read_bytes().replace(b"/home/dev/app", b"/home/dev/new"), path.name)
    await service.catch_up()
    assert await query(service, "SELECT VALUE [path, count(->has_session)] FROM project") == [["/home/dev/new", 1]]


async def test_forks_and_copies(home, start_service, database):
    service, original = await start_service(database=database, mode="observe"), turns()
    home.write(original, "original.jsonl")
    home.write(original, "../-home-dev-other/original.jsonl")
    home.write(turns(1), "old-fork.jsonl", age=40 * 86400)
    home.write(bytes(original).replace(original.records[0]["uuid"].encode(), b"another"), "stranger.jsonl")
    await service.catch_up()
    assert await query(service, "fn::forks('original').session_id") == ["old-fork"]
    assert await query(service, "fn::forks('old-fork').session_id") == ["original"] * 2
    assert await query(service, "fn::forks('stranger')") == []
    assert await query(service, "fn::copies('original').len()") == 2
    namesakes = [home.write(subagent().turn(1), f"{name}/subagents/agent-a.jsonl") for name in ("original", "stranger")]
    await service.catch_up()
    assert await query(service, f"fn::copies('{namesakes[0]}').path") == [str(namesakes[0])]


async def test_a_fork_that_starts_at_a_compaction_is_found(home, start_service):
    service, original = await start_service(mode="observe"), turns()
    original.compact()
    home.write(original.turn(4), "original.jsonl")
    home.write(b"".join(map(line_of, original.records[15:])), "fork.jsonl")
    await service.catch_up()
    assert await query(service, "fn::forks('original').session_id") == ["fork"]


@pytest.mark.parametrize("odd", ["x" * 200_000, "`⟩\\u0000'", "\\ud83d"], ids=["long", "quotes", "surrogate"])
async def test_odd_values_in_a_transcript_cost_no_row(home, start_service, database, odd):
    service, transcript = await start_service(database=database, mode="observe"), turns()
    for value in (b"/home/dev/app", transcript.records[0]["uuid"].encode()):
        home.write(bytes(transcript).replace(value, odd.encode()))
    agent = subagent().turn(1)
    home.write(bytes(agent).replace(agent.last["sessionId"].encode(), odd.encode()), "agent-a.jsonl")
    await service.catch_up()
    assert await service.store.flush(), service.store.problem
    assert await query(service, "count(SELECT 1 FROM outline)") == 3
