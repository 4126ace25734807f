import json
import os
from collections import Counter

import pytest

from riffd.agents.claude.hooks import read_payload
from tests.features.reads.hooked_client import HookedClient, in_process
from tests.features.reads.read_sequences import run_sequence
from tests.home import FIXTURES, wait_for

TEXT = "alpha\nbeta\ngamma\n" * 100


@pytest.fixture
def connect(home, start_service):
    async def connect(reads=None, **client_options):
        service = await start_service(reads={"signal_legitimate": True} if reads is None else reads)
        client = HookedClient(in_process(service), home.path / "app", home.project, **client_options)
        (client.folder / "a.txt").write_text(TEXT)
        return client

    return connect


async def test_a_second_read_gets_the_whole_signal_before_it_runs(connect):
    client = await connect({})
    first, second, third = [await client.read("a.txt") for _ in range(3)]
    assert first.before == {}
    assert first.after == {}
    assert second.after == {}
    assert second.before.keys() == {"hookEventName", "additionalContext"}
    assert second.signal == {
        "duplicate_detected": True,
        "tool_name": "Read",
        "file_path": str(client.folder / "a.txt"),
        "pattern": None,
        "previous_call": second.signal["previous_call"] | {"message_number": 1},
        "analysis": {"is_legitimate": False, "false_positive": False, "reason_ignored": None},
        "token_impact": {"estimated_waste_this_call": 425, "session_total_waste": 425, "potential_savings": 425},
        "actionable_suggestion": "REUSE_PREVIOUS_OUTPUT",
        "signature": third.signal["signature"],
    }
    assert second.signal["previous_call"].keys() == {"message_number", "time_ago_seconds", "time_ago_human"}
    assert third.signal["token_impact"]["session_total_waste"] == 850


@pytest.mark.parametrize("is_sent", [False, True])
async def test_a_legitimate_repeat_is_signalled_only_on_request(connect, is_sent):
    client = await connect({"signal_legitimate": is_sent})
    await client.read("a.txt")
    await client.edit("a.txt", "other")
    used = await client.read("a.txt")
    assert used.verdict == ("verification_after_modification" if is_sent else None)
    if is_sent:
        assert used.signal["actionable_suggestion"] == "PROCEED_AS_PLANNED"
        assert set(used.signal["token_impact"].values()) == {0}


async def test_a_change_that_keeps_the_size_and_the_mtime_is_seen(connect):
    client = await connect()
    await client.read("a.txt")
    status = (path := client.folder / "a.txt").stat()
    path.write_text(TEXT.upper())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (await client.read("a.txt")).verdict == "verification_after_modification"


async def test_a_range_is_its_own_call_and_only_its_lines_count(connect):
    client = await connect()
    await client.read("a.txt")
    assert (await client.read("a.txt", offset=2, limit=2)).verdict is None
    (client.folder / "a.txt").write_text("ALPHA\nbeta\ngamma\nmore")
    assert (await client.read("a.txt", offset=2, limit=2)).verdict == "waste"
    (client.folder / "a.txt").write_text("ALPHA\nbeta\nGAMMA\nmore")
    assert (await client.read("a.txt", offset=2, limit=2)).verdict == "verification_after_modification"


async def test_a_late_repeat_is_a_refresh(connect):
    client = await connect({"signal_legitimate": True, "stale_seconds": 0})
    await client.read("a.txt")
    assert (await client.read("a.txt")).verdict == "stale_context_refresh"


async def test_a_call_without_an_output_has_failed(connect):
    client = await connect()
    await client.read("b.txt")
    assert (await client.read("b.txt")).verdict == "previous_call_failed"


@pytest.mark.parametrize(
    ("event", "source", "verdict"),
    [
        ("PreCompact", None, "context_lost"),
        ("SessionStart", "clear", "context_lost"),
        ("SessionStart", "resume", "waste"),
    ],
)
async def test_a_compaction_or_a_clear_loses_the_output(connect, event, source, verdict):
    client = await connect()
    await client.read("a.txt")
    await client.event(event, source=source)
    assert [(await client.read("a.txt")).verdict for _ in range(2)] == [verdict, "waste"]


async def test_a_rewind_loses_only_what_came_after_its_target(connect):
    client = await connect()
    await client.read("a.txt", limit=1)
    target = client.transcript.last
    client.prompt()
    await client.read("a.txt")
    client.prompt(parent=target)
    assert (await client.read("a.txt")).verdict == "context_lost"
    assert (await client.read("a.txt", limit=1)).verdict == "waste"


async def test_the_transcript_need_not_be_on_disk(connect):
    client = await connect()
    await client.read("a.txt")
    client.path.unlink()
    assert (await client.read("a.txt")).verdict == "waste"


async def test_a_file_that_changes_during_the_call_is_not_trusted(connect):
    client = await connect({"block": True})
    fields = {"tool_name": "Read", "tool_input": {"file_path": "a.txt"}, "tool_use_id": "t1"}
    await client.event("PreToolUse", **fields)
    (client.folder / "a.txt").write_text("between")
    await client.event("PostToolUse", **fields, tool_response={"file": {"content": "between"}})
    (client.folder / "a.txt").write_text(TEXT)
    used = await client.read("a.txt")
    assert used.before == {}
    assert used.after == {}


async def test_a_fifo_is_never_opened(connect):
    client = await connect()
    os.mkfifo(client.folder / "pipe")
    fields = {"tool_name": "Read", "tool_input": {"file_path": "pipe"}}
    await client.event("PreToolUse", **fields, tool_use_id="t1")
    await client.event("PostToolUse", **fields, tool_use_id="t1", tool_response={"file": {"content": "x"}})
    assert await client.event("PreToolUse", **fields, tool_use_id="t2") == {}


@pytest.mark.parametrize(("tool", "pattern"), [("Grep", "alpha"), ("Glob", "*.txt")])
async def test_a_search_is_waste_until_its_folder_changes(connect, tool, pattern):
    client = await connect()
    wait_for(client.has_settled)
    await client.use(tool, pattern=pattern)
    again = await client.use(tool, pattern=pattern, path=".")
    assert again.verdict == "waste"
    assert again.signal["pattern"] == pattern
    assert again.after == {}
    (client.folder / "b.txt").write_text("alpha")
    assert (await client.use(tool, pattern=pattern)).verdict == "verification_after_modification"


async def test_a_search_of_a_large_tree_is_judged_by_its_output_and_never_blocked(connect):
    client = await connect({"block": True})
    for number in range(301):
        (client.folder / f"{number}.log").touch()
    await client.use("Glob", pattern="*.txt")
    again = await client.use("Glob", pattern="*.txt")
    assert again.before == {}
    assert again.verdict == "waste"
    await client.edit("a.txt", "other")
    assert (await client.use("Glob", pattern="*.txt")).verdict is None


async def test_blocking_never_denies_a_call_twice_running(connect):
    client = await connect({"block": True})
    assert [(await client.read("a.txt")).is_blocked for _ in range(5)] == [False, True, False, True, False]


async def test_a_read_that_the_edit_guard_would_demand_is_not_blocked(connect):
    client = await connect({"block": True})
    await client.read("a.txt")
    os.utime(client.folder / "a.txt", (1, 1))
    used = await client.read("a.txt")
    assert not used.is_blocked
    assert used.verdict == "waste"


async def test_each_agent_has_its_own_outputs(connect):
    client = await connect()
    verdicts = [(await client.read("a.txt", agent)).verdict for agent in (None, "one", "two", "one", None)]
    assert verdicts == [None, None, None, "waste", "waste"]


async def test_an_older_client_is_never_blocked_and_hears_nothing_while_a_subagent_runs(connect):
    client = await connect({"block": True}, names_agents=False)
    await client.read("a.txt")
    await client.event("PreToolUse", tool_name="Task")
    assert [(await client.read("a.txt", "sub", **rest)).verdict for rest in ({}, {"limit": 1})] == [None, None]
    await client.event("SubagentStop")
    await client.event("PostToolUse", tool_name="Task", tool_response={"status": "completed", "agentId": "sub"})
    assert (await client.read("a.txt", limit=1)).verdict is None
    used = await client.read("a.txt")
    assert not used.is_blocked
    assert used.verdict == "waste"


async def test_an_older_client_hears_nothing_until_its_background_subagent_stops(connect):
    client = await connect(names_agents=False)
    await client.read("a.txt")
    await client.event("PreToolUse", tool_name="Task")
    await client.event("PostToolUse", tool_name="Task", tool_response={"status": "async_launched", "agentId": "sub"})
    await client.event("Stop")
    assert (await client.read("a.txt")).verdict is None
    await client.event("SubagentStop", agent_id="sub")
    assert (await client.read("a.txt")).verdict == "waste"


async def test_the_oldest_client_is_told_after_the_call(connect):
    client = await connect(names_agents=False, gives_ids=False)
    await client.read("a.txt")
    assert "REUSE_PREVIOUS_OUTPUT" in (await client.read("a.txt")).after["additionalContext"]


@pytest.mark.parametrize("path", sorted((FIXTURES / "hook-payloads").iterdir()), ids=lambda path: path.stem)
async def test_recorded_payloads_are_silent_until_a_read_comes_again(home, start_service, path):
    send = in_process(await start_service())
    (home.path / "app").mkdir()
    (home.path / "app" / "c.txt").write_text("OUT_3 gamma\n")
    payloads = path.read_bytes().replace(b"/home/dev", bytes(home.path)).splitlines()
    assert {await send(payload) for payload in payloads} == {b""}
    read = next(each for each in map(json.loads, payloads) if "c.txt" in str(each.get("tool_input")))
    assert b"REUSE_PREVIOUS_OUTPUT" in await send(json.dumps({**read, "tool_use_id": "again"}).encode())


async def test_a_payload_that_makes_no_sense_gets_no_answer(connect):
    client = await connect()
    await client.read("a.txt")
    inputs = [None, [], {"file_path": 7}, {"file_path": ""}, {"file_path": "a\0"}, {"file_path": "a.txt", "offset": []}]
    for arguments in inputs:
        for event in ("PreToolUse", "PostToolUse"):
            assert await client.event(event, tool_name="Read", tool_input=arguments, tool_response=7) == {}
    assert await client.event("PreToolUse", tool_name="Bash", tool_input={"file_path": "a.txt"}) == {}
    assert (await client.read("a.txt")).verdict == "waste"


@pytest.mark.slow
async def test_generated_sessions_get_few_false_signals_and_miss_few_wasteful_reads(home, start_service):
    send, counts = in_process(await start_service()), Counter()
    for seed in range(500):
        counts += await run_sequence(seed, send, home.path / f"app{seed}", home.project)
    assert counts["wasteful reads"] > 500
    assert counts["false"] < 0.02 * counts["signals"], counts
    assert counts["caught reads"] >= 0.95 * counts["wasteful reads"], counts


def test_a_lone_surrogate_does_not_cost_a_payload():
    payload = read_payload(rb'{"hook_event_name":"PostToolUse","session_id":"s","tool_response":"cut \ud83d"}')
    assert payload.tool_response == "cut \ufffd"
