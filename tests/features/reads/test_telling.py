"""The hook tells the user of an open session that it is damaged."""

import json

import pytest

from tests.acting import append
from tests.agents.claude import stuck
from tests.builder import broken_chain, killed_in_a_call, line_of, turns
from tests.features.reads.hooked_client import in_process


async def told(service, path, event="UserPromptSubmit", **fields):
    await service.scheduler.follow_now(str(path))
    payload = {"hook_event_name": event, "session_id": path.stem, "transcript_path": str(path), **fields}
    return json.loads(await in_process(service)(json.dumps(payload).encode()) or "{}")


@pytest.mark.parametrize("event", ["UserPromptSubmit", "Stop", "PreToolUse"])
async def test_damage_that_will_cost_history_is_told_once_to_the_user_alone(home, start_service, event):
    service, path = await start_service(), home.write(broken_chain())
    assert await told(service, path, event) == {
        "systemMessage": "riffd: this session has damage that will cost history. The record's parent is not in the "
        f"file, which cuts it off from the 10 messages before it. Quit, and run `riffd resume {path.stem[:8]}`."
    }
    assert await told(service, path, event) == {}


async def test_a_refusal_is_told_once_however_often_it_comes(home, start_service):
    service, path = await start_service(), home.write(transcript := stuck.refused("odd\nreason"))
    assert "can block it. The API refused the last request: “API Error: 400 odd reason”" in str(
        await told(service, path)
    )
    append(path, line_of(transcript.user("again")) + line_of(transcript.api_error("odd reason")))
    assert await told(service, path) == {}


@pytest.mark.parametrize("transcript", [turns(), killed_in_a_call()], ids=["healthy", "minor"])
async def test_nothing_is_said_of_a_session_that_resumes_whole(home, start_service, transcript):
    assert await told(await start_service(), home.write(transcript)) == {}


async def test_the_line_is_kept_for_a_moment_when_the_user_sees_it(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    assert await told(service, path, "PreToolUse", agent_id="a1") == {}
    assert await told(service, path, "PreCompact") == {}
    assert "systemMessage" in await told(service, path)
