"""A session whose check is costly. These tests make every session count as one."""

import threading

import anyio
import pytest
from anyio import to_thread

from riffd.agents.claude.checker import ClaudeChecker
from riffd.ingest import checks
from tests.acting import about, append
from tests.builder import broken_chain, line_of, turns


@pytest.fixture
def held_check(monkeypatch):
    """The check of a session of 20 lines or more sets the first event, and waits for the second."""
    started, released, check = threading.Event(), threading.Event(), ClaudeChecker.check

    def held(checker, *arguments, **options):
        if checker.session.lines >= 20:
            started.set()
            assert released.wait(20)
        return check(checker, *arguments, **options)

    monkeypatch.setattr(checks, "LONG_FROM_LINES", 20)
    monkeypatch.setattr(ClaudeChecker, "check", held)
    yield started, released
    released.set()


def rules_of(service, path):
    return [issue.rule for issue in service.catalog.at(str(path)).issues]


async def test_other_sessions_are_followed_while_a_long_one_is_checked(home, start_service, held_check):
    service, (started, released) = await start_service(), held_check
    long, others = home.write(turns(4).turn(5, parent="missing")), [home.write(broken_chain()) for _ in range(3)]
    async with anyio.create_task_group() as tasks:
        service.scheduler.queue(str(long))
        tasks.start_soon(service.scheduler.catch_up)
        await to_thread.run_sync(started.wait, 20)
        for other in others:
            service.scheduler.queue(str(other))
        await anyio.wait_all_tasks_blocked()
        assert [rules_of(service, other) for other in others] == [["broken-chain"]] * 3
        assert rules_of(service, long) == []
        released.set()
    assert rules_of(service, long) == ["broken-chain"]


async def test_a_session_that_is_removed_during_its_check_is_not_archived_again(home, start_service, held_check):
    service, (started, released), path = await start_service(), held_check, str(home.write(turns(5)))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(service.scheduler.follow_now, path)
        await to_thread.run_sync(started.wait, 20)
        service.catalog.remove(service.catalog.at(path).key)
        released.set()
    assert list(service.catalog.folder.iterdir()) == []


async def test_a_folder_of_long_sessions_leaves_room_for_an_active_one(home, start_service, held_check):
    service, (started, released), transcript = await start_service(), held_check, turns(1)
    await service.scheduler.follow_now(str(active := home.write(transcript)))
    async with anyio.create_task_group() as tasks:
        for _ in range(20):
            service.scheduler.prioritise(str(home.write(turns(5))))
        tasks.start_soon(service.scheduler.catch_up)
        await to_thread.run_sync(started.wait, 20)
        append(active, b"torn\n" + line_of(transcript.user("more")))
        service.scheduler.prioritise(str(active))
        await anyio.wait_all_tasks_blocked()
        found = rules_of(service, active)
        released.set()
    assert found == ["unreadable-line"]


async def test_a_file_that_a_session_gains_while_it_is_forgotten_goes_too(home, start_service, held_check):
    service, (started, released), path = await start_service(), held_check, home.write(turns(5))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(service.scheduler.follow_now, str(path))
        await to_thread.run_sync(started.wait, 20)
        tasks.start_soon(about, service, "forget", path)
        await anyio.wait_all_tasks_blocked()
        await service.scheduler.follow_now(str(home.write(b"output", f"{path.stem}/tool-results/t1.txt")))
        gained = len(service.catalog.entries) - 1
        released.set()
    assert gained == 1
    assert list(service.catalog.folder.iterdir()) == []


async def test_a_plain_append_puts_a_costly_check_off_and_damage_does_not(home, start_service, monkeypatch):
    monkeypatch.setattr(checks, "CHEAP_CHECK_SECONDS", 0)
    monkeypatch.setattr(checks, "_CHECK_SHARE", float("inf"))
    service, transcript = await start_service(quiet_seconds=600), broken_chain()
    await service.scheduler.follow_now(str(path := home.write(transcript)))
    checked, check = [], ClaudeChecker.check
    monkeypatch.setattr(ClaudeChecker, "check", lambda *each, **options: checked.append(1) or check(*each, **options))
    append(path, line_of(transcript.user("plain")))
    await service.scheduler.follow_now(str(path))
    assert checked == []
    assert rules_of(service, path) == ["broken-chain"]
    append(path, line_of(transcript.user(" ")))
    await service.scheduler.follow_now(str(path))
    assert rules_of(service, path) == ["broken-chain", "blank-text"]


async def test_a_check_that_was_put_off_comes_due(home, start_service, monkeypatch):
    monkeypatch.setattr(checks, "CHEAP_CHECK_SECONDS", 0)
    service, transcript = await start_service(quiet_seconds=600), broken_chain()
    await service.scheduler.follow_now(str(path := home.write(transcript)))
    append(path, line_of(transcript.user("plain")))
    await service.scheduler.follow_now(str(path))
    assert service.follower.due() == []
    later = checks.time.monotonic() + 3600
    with monkeypatch.context() as patch:
        patch.setattr(checks.time, "monotonic", lambda: later)
        assert service.follower.due() == [str(path)]
