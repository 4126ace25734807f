"""A repair follows its client's exit. The quiet period here is so long that only the exit can explain one."""

import os

import anyio
import pytest

from riffd.base.liveness import Evidence
from riffd.base.source import BytesSource
from riffd.editing import changes
from riffd.editing.plan import extend_plan, plan_repair, safe_fixes
from riffd.ingest.liveness import ClientLiveness
from riffd.transcript.summary import NO_SUMMARY
from tests.acting import append
from tests.builder import broken_chain, call, killed_in_a_call, line_of, result, text, turns
from tests.judging import INSPECTOR, fixed, rules_in

FOREVER = 3600


@pytest.fixture
async def service(start_service):
    return await start_service(quiet_seconds=FOREVER)


async def working(service, until):
    with anyio.fail_after(60):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(service.scheduler.run)
            tasks.start_soon(service.worker.run)
            await anyio.wait_all_tasks_blocked()
            await until()
            tasks.cancel_scope.cancel()


async def comes_true(condition):
    while not condition():
        await anyio.sleep(0.01)


async def seen(service, path):
    await service.scheduler.follow_now(str(path))
    await anyio.wait_all_tasks_blocked()


@pytest.mark.parametrize("transcript", [broken_chain(), killed_in_a_call()], ids=["damaged", "killed in a call"])
async def test_a_session_is_repaired_as_its_client_exits(home, service, transcript):
    client = home.register_client(path := home.write(transcript, age=0))

    async def scene():
        await seen(service, path)
        assert path.read_bytes() == bytes(transcript)
        client.kill()
        await comes_true(lambda: service.journal.changes)

    await working(service, scene)
    assert path.read_bytes() == fixed(transcript)


async def test_what_a_client_writes_after_it_leaves_the_registry_is_waited_for(home, service):
    client = home.register_client(path := home.write(transcript := broken_chain(), age=0))

    async def scene():
        await seen(service, path)
        (home.client / "sessions" / f"{client.pid}.json").unlink()
        transcript.leaf(transcript.last)
        append(path, line_of(transcript.records[-1]))
        await seen(service, path)
        assert path.read_bytes() == bytes(transcript)
        client.kill()
        await comes_true(lambda: service.journal.changes)

    await working(service, scene)
    assert path.read_bytes() == fixed(transcript)


def test_an_exit_does_not_free_a_session_that_a_second_client_holds(home):
    home.register_client(path := home.write(turns(), age=0))
    (clients := ClientLiveness(FOREVER, [])).note_exit(str(path))
    assert clients.why_live(str(path), NO_SUMMARY).evidence is Evidence.REGISTERED


def test_a_touch_after_the_exit_starts_the_quiet_period_again(home):
    """A client that resumes touches the transcript before it registers."""
    path = home.write(turns(), age=10)
    (clients := ClientLiveness(FOREVER, [])).note_exit(str(path))
    assert clients.why_live(str(path), NO_SUMMARY) is None
    os.utime(path)
    assert clients.why_live(str(path), NO_SUMMARY).evidence is Evidence.RECENT_WRITE


@pytest.mark.parametrize(("last_line", "plans"), [("metadata", 1), ("a message", 2)])
async def test_the_plan_made_while_the_client_rests_serves_unless_more_is_said(
    home, start_service, monkeypatch, last_line, plans
):
    service, made = await start_service(), []
    monkeypatch.setattr(changes, "plan_repair", lambda *given: made.append(1) or plan_repair(*given))
    client = home.register_client(path := home.write(transcript := broken_chain()))
    await service.catch_up()
    await service.catch_up()
    assert len(made) == 1
    transcript.leaf(transcript.last) if last_line == "metadata" else transcript.user("USER_last")
    append(path, line_of(transcript.records[-1]))
    client.kill()
    client.wait()
    await service.catch_up()
    assert path.read_bytes() == fixed(transcript)
    assert len(made) == plans


def test_a_ready_plan_is_given_up_if_a_later_line_hangs_from_what_it_removes():
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(call("t2"))
    transcript.user(result("t2"))
    transcript.assistant(text(""))
    plan = plan_repair(BytesSource(bytes(transcript)), INSPECTOR, safe_fixes)
    transcript.node("system", subtype="turn_duration")
    transcript.user("USER_3")
    assert rules_in(transcript) == ["blank-text"]
    assert extend_plan(plan, BytesSource(bytes(transcript)), INSPECTOR) is None
