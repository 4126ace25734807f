import os
import shutil

import anyio
import pytest

from riffd.features.repair.policy import MAX_REPAIRS_PER_ISSUE
from riffd.storage.bus import Bus
from riffd.storage.events import EntryChanged, IssueOpened, IssueResolved
from tests.acting import about, append, fix, problems, query, status
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, killed_in_a_call, line_of, result, turns
from tests.home import FIXTURES, PUBLIC
from tests.judging import fixed, needs_public


async def reasons(service):
    return [waiting["reason"] for waiting in (await status(service))["waiting"]]


async def test_a_restart_reads_no_unchanged_file_again(home, start_service):
    for data in (turns(), killed_in_a_call(), b'{"not":"a transcript"}\n'):
        home.write(data)
    changed = home.write(turns(1))
    await (await start_service()).catch_up()
    append(changed, line_of({"type": "mode"}))
    await (service := await start_service()).catch_up()
    assert service.statistics.bytes_read == changed.stat().st_size
    assert (now := await status(service))["sessions"] == 3
    assert now["issues_open"] == 1


async def test_issue_events_open_when_the_client_goes_and_resolve_when_cured(home, start_service):
    service, transcript = await start_service(mode="observe"), killed_in_a_call()
    events, path = service.bus.subscribe(IssueOpened, IssueResolved), home.write(transcript)
    client = home.register_client(path)
    await service.catch_up()
    assert events.take() == ([], False)
    client.kill()
    client.wait()
    await service.catch_up()
    append(path, line_of(transcript.user(result("t2"))))
    await service.catch_up()
    opened, resolved = events.take()[0]
    assert opened.issue.rule == "missing-result"
    assert resolved == IssueResolved(opened.key, opened.issue)


def test_a_subscriber_that_falls_behind_is_told_and_holds_up_nobody():
    bus = Bus()
    slow = bus.subscribe(EntryChanged)
    for number in range(5000):
        bus.publish(EntryChanged(str(number)))
    events, missed = slow.take()
    bus.close()
    assert len(events) == 1024
    assert missed


async def test_an_event_is_not_lost_when_another_task_takes_events_during_the_wait():
    bus = Bus()
    events = bus.subscribe(EntryChanged)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(events.wait)
        await anyio.wait_all_tasks_blocked()
        events.take()
        bus.publish(EntryChanged("key"))
    assert events.take() == ([EntryChanged("key")], False)
    bus.close()


async def test_a_copy_is_another_session_and_a_move_is_the_same_one(home, start_service):
    service, path = await start_service(), home.write(turns())
    await service.catch_up()
    copied = home.write(turns(), f"../copy/{path.name}")
    await service.catch_up()
    moved = home.write(b"", f"../worktree/{path.name}")
    path.replace(moved)
    await service.catch_up()
    assert sorted(await query(service, "SELECT VALUE path FROM session")) == [
        str(copied.resolve()),
        str(moved.resolve()),
    ]


async def test_an_edit_in_the_middle_that_an_append_hid_is_found_once_the_file_is_idle(home, start_service):
    service, path = await start_service(), home.write(turns(30), age=0)
    await service.catch_up()
    path.write_bytes(bytes(turns(31)).replace(b"USER_15", b"EDIT_15"))
    await service.catch_up()
    assert service.follower.retire(0) == [str(path)]
    await service.catch_up()
    assert await query(service, "SELECT VALUE line FROM message WHERE text = 'EDIT_15'") == [71]


@pytest.mark.parametrize(
    ("transcript", "name", "settings", "reason"),
    [
        (killed_in_a_call(), None, {}, "minor"),
        (broken_chain(), None, {"mode": "observe"}, "observe mode"),
        (subagent().turn(1).turn(2, parent=None), "s/subagents/agent-1.jsonl", {}, "subagent"),
    ],
    ids=["old and minor", "observe mode", "subagent"],
)
async def test_the_daemon_leaves_alone_what_fix_repairs(home, start_service, transcript, name, settings, reason):
    path = home.write(transcript, name)
    await (service := await start_service(**settings)).catch_up()
    assert path.read_bytes() == bytes(transcript)
    assert reason in (await reasons(service))[0]
    await fix(service, path)
    assert path.read_bytes() == fixed(transcript) != bytes(transcript)


async def test_a_live_transcript_is_never_written(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    client = home.register_client(path)
    await service.catch_up()
    assert str(client.pid) in (await fix(service, path, force=True))["skipped"][0]["reason"]
    assert path.read_bytes() == bytes(broken_chain())
    assert await reasons(service) == [f"a client (pid {client.pid}) has the session open"]


async def test_damage_that_keeps_coming_back_is_repaired_a_bounded_number_of_times(home, start_service):
    service = await start_service()
    for _ in range(MAX_REPAIRS_PER_ISSUE + 2):
        home.write(broken_chain(), "again.jsonl")
        await service.catch_up()
    assert len(service.journal.changes) == MAX_REPAIRS_PER_ISSUE
    assert "came back" in (await reasons(service))[0]


async def test_a_disabled_rule_and_an_excluded_project_are_left_out(home, start_service):
    path = home.write(broken_chain())
    home.write(broken_chain(), "../-home-dev-secret/s.jsonl")
    await (
        service := await start_service(rules={"disabled": ["broken-chain"]}, exclude=["/home/dev/secret"])
    ).catch_up()
    assert (now := await status(service))["sessions"] == 1
    assert now["issues_open"] == 0
    assert now["repairs"] == 0
    await (await start_service(exclude=["*secret"])).catch_up()
    assert path.read_bytes() == bytes(turns())


async def test_a_session_that_is_excluded_while_live_is_not_read_when_its_client_goes(home, start_service):
    client = home.register_client(path := home.write(transcript := killed_in_a_call()))
    await (await start_service()).catch_up()
    archived = path.stat().st_size
    append(path, line_of(transcript.user(result("t2"))))
    client.kill()
    client.wait()
    (service := await start_service(exclude=[home.project.name])).repairer.recheck(str(path))
    await service.catch_up()
    assert service.catalog.at(str(path)).current.size == archived
    assert not service.follower.awaiting_clients


async def test_odd_files_and_ids_cause_no_hang_and_no_write_outside(home, start_service, tmp_path):
    outside = tmp_path / "outside.jsonl"
    outside.write_bytes(bytes(broken_chain()))
    escaping = bytes(broken_chain(session="../../../x", isSidechain=False, agentId="../y")).replace(b'"t1"', b'"../z"')
    odd = [home.write(escaping, name) for name in ("...jsonl", "-rf \n\x1b[2J'\".jsonl", f"{'é' * 120}.jsonl")]
    home.write(turns(1, session="../../../x", isSidechain=True), "agent-1.jsonl")
    home.write(broken_chain(), os.fsdecode(b"\xff.jsonl"))
    (home.project / "link.jsonl").symlink_to(outside)
    (home.project / "loop").symlink_to(home.projects)
    (home.project / "folder.jsonl").mkdir()
    os.mkfifo(home.project / "pipe.jsonl")
    before = set(home.path.parent.glob("*")) | set(home.projects.rglob("*"))
    await (service := await start_service()).catch_up()
    for name in ("link.jsonl", "pipe.jsonl", "folder.jsonl"):
        await service.scheduler.follow_now(str(home.project / name))
    await about(service, "restore", odd[1])
    assert outside.read_bytes() == bytes(broken_chain())
    assert {path.read_bytes() for path in odd} == {fixed(escaping)}
    assert set(home.projects.rglob("*")) <= before
    assert sorted(path.name for path in home.path.iterdir()) == [".claude", "data"]
    assert ["UTF-8" in error["message"] for error in (await status(service))["errors"]] == [True]
    assert await problems(service) == []


@pytest.mark.parametrize(
    "folder", [FIXTURES / "recorded", pytest.param(PUBLIC, marks=needs_public)], ids=["recorded", "public"]
)
async def test_healthy_transcripts_are_synced_and_neither_flagged_nor_changed(home, start_service, folder):
    service = await start_service()
    shutil.copytree(folder, home.projects, ignore=shutil.ignore_patterns("damaged_*"), copy_function=shutil.copyfile)
    before = {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in home.projects.rglob("*.jsonl")}
    await service.catch_up()
    assert {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in before} == before
    counts = await query(service, "[count(SELECT 1 FROM session), count(SELECT 1 FROM issue)]")
    assert counts == [sum(size > 0 for _, size in before.values()), 0]
    assert await problems(service) == []
