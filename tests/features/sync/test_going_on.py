"""A session goes on at another machine."""

import os
import time

import pytest

from riffd.features.sync.events import SessionSent, SessionTaken
from tests.acting import append
from tests.builder import line_of
from tests.features.sync.machines import SESSION, run

pytestmark = pytest.mark.slow


async def test_a_session_goes_from_a_to_b_and_back(a, b):
    a.talk("1")
    await run(a, b)
    assert b.path().read_bytes() == a.path().read_bytes()
    b.talk("2")
    await run(b, a)
    assert b"ASK_2" in a.path().read_bytes()
    assert a.path().read_bytes() == b.path().read_bytes()
    assert a.sessions == [a.path()]
    assert {**a.problems, **b.problems} == {}


async def test_sending_and_taking_are_events(a, b):
    sent, taken = a.service.bus.subscribe(SessionSent), b.service.bus.subscribe(SessionTaken)
    size = len(b"".join(a.talk("1")))
    await run(a, b, a, b)
    assert [event.size for event in sent.take()[0]] == [size]
    assert [(event.machine, event.size, event.placed) for event in taken.take()[0]] == [("a", size, True)]


async def test_a_session_that_was_swept_before_sync_began_stays_in_the_archive_until_it_is_restored(group):
    old = await group.machine("old")
    old.talk("1")
    side = old.write(old.folder / SESSION / "tool-results/out.txt", "OUTPUT")
    await run(old)
    old.path().unlink()
    side.unlink()
    await run(await group.join(old), new := await group.add("new"))
    assert new.sessions == []
    assert b"ASK_1" in new.archived()
    await old.ask("restore", session=SESSION, cwd="/")
    await run(old, new)
    assert new.path().read_bytes() == old.path().read_bytes()
    assert (new.folder / SESSION / "tool-results/out.txt").read_text() == "OUTPUT"


async def test_an_append_is_no_repair_and_keeps_the_file(a, b):
    a.talk("1")
    await run(a, b)
    inode = b.path().stat().st_ino
    a.talk("2")
    await run(a, b)
    assert b.path().stat().st_ino == inode
    assert b.service.journal.changes == {}


async def test_an_append_sends_its_own_size_from_either_machine(a, b):
    a.talk("1")
    append(a.path(), line_of({"type": "note", "noise": os.urandom(1 << 20).hex()}))
    await run(a, b, a)
    for sender, taker in ((a, b), (b, a)):
        before = sender.link.bytes_sent
        sender.talk(sender.name)
        await run(sender)
        assert sender.link.bytes_sent - before < 5000
        await run(taker)
        assert taker.path().read_bytes() == sender.path().read_bytes()


async def test_side_files_travel_with_their_modes(a, b):
    a.talk("1")
    inside = [f"{SESSION}/tool-results/out.txt", f"{SESSION}/workflows/run/deep/state.json", "memory/MEMORY.md"]
    beside = [f"file-history/{SESSION}/abc@v1", f"tasks/{SESSION}/1.json"]
    for name in inside:
        a.write(a.folder / name, name)
    for name in beside:
        a.write(a.home.client / name, name).chmod(0o755)
    await run(a, b)
    assert [(b.folder / name).read_text() for name in inside] == inside
    assert [(b.home.client / name).read_text() for name in beside] == beside
    assert (b.home.client / beside[0]).stat().st_mode & 0o777 == 0o755


async def test_a_rewritten_side_file_is_replaced_and_stays_in_the_archive(a, b):
    a.talk("1")
    a.write(a.home.client / f"tasks/{SESSION}/1.json", "PENDING, and longer")
    await run(a, b)
    a.write(a.home.client / f"tasks/{SESSION}/1.json", "DONE")
    await run(a, b)
    assert (b.home.client / f"tasks/{SESSION}/1.json").read_text() == "DONE"
    assert b"PENDING" in b.archived()
    assert b.service.journal.changes == {}


async def test_new_memory_under_the_name_of_a_deleted_file_arrives(a, b):
    a.talk("1")
    a.write(a.folder / "memory/todo.md", "OLD")
    await run(a, b)
    for machine in (a, b):
        (machine.folder / "memory/todo.md").unlink()
    await run(a, b, a)
    assert not (a.folder / "memory/todo.md").exists()
    b.write(b.folder / "memory/todo.md", "NEW")
    await run(b, a)
    assert (a.folder / "memory/todo.md").read_text() == "NEW"


async def test_an_open_session_is_not_written_until_its_client_has_gone(a, b):
    a.talk("1")
    await run(a, b)
    client, before = b.home.register_client(b.path()), b.path().read_bytes()
    a.talk("2")
    await run(a, b)
    assert b.path().read_bytes() == before
    assert f"pid {client.pid}" in b.status["waiting"][0]["reason"]
    await run(b)
    log_size = (b.home.data / "sync/state.sqlite-wal").stat().st_size
    await run(b, b)
    assert (b.home.data / "sync/state.sqlite-wal").stat().st_size == log_size, "waiting writes to the disk"
    client.kill()
    client.wait()
    await run(b)
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_a_session_that_is_open_elsewhere_is_shown_so(a, b):
    client = a.home.register_client(a.path())
    a.talk("1")
    await run(a, b)
    assert b.status["machines"][1]["open_sessions"] == [SESSION]
    assert (await b.ask("sessions"))["sessions"][0]["open_on"] == "a"
    client.kill()
    client.wait()
    await run(a, b)
    assert b.status["machines"][1]["open_sessions"] == []


async def test_half_a_line_of_a_running_client_is_held_back(a, b):
    a.home.register_client(a.path())
    a.talk("1")
    await run(a, b)
    whole = a.path().read_bytes()
    append(a.path(), b'{"type":"no')
    await run(a, b)
    assert b.path().read_bytes() == whole
    append(a.path(), b'te"}\n')
    await run(a, b)
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_only_the_machine_that_wrote_last_repairs_and_the_repair_travels(group, b):
    writer = await group.add("writer", mode="observe")
    writer.talk("1")
    writer.talk("2", is_broken=True)
    broken = writer.path().read_bytes()
    await run(writer, b)
    assert b.path().read_bytes() == broken
    assert "writer wrote it last" in (await b.ask("status"))["waiting"][0]["reason"]
    await writer.start(mode="auto")
    await run(writer, b)
    assert writer.path().read_bytes() != broken
    assert b.path().read_bytes() == writer.path().read_bytes()
    assert [change.actor for change in b.service.journal.changes.values()] == ["sync"]
    assert (await b.ask("status"))["issues_open"] == 0


@pytest.mark.parametrize("where", ["where it was repaired", "where the repair arrived"])
async def test_an_undo_travels_and_outlasts_later_turns_on_either_machine(group, b, where):
    writer = await group.add("writer", mode="observe")
    writer.talk("1")
    writer.talk("2", is_broken=True)
    broken = writer.path().read_bytes()
    await run(writer, b)
    await run(await writer.start(mode="auto"), b)
    undoing = writer if where == "where it was repaired" else b
    await undoing.ask("undo", repair_id=next(iter(undoing.service.journal.changes)))
    await undoing.service.worker.work()
    await run(writer, b, writer)
    assert writer.path().read_bytes() == b.path().read_bytes() == broken
    for machine in (writer, b):
        assert (await machine.ask("status"))["sessions_by_fate"]["needs_you"] == 1
    for talker in (b, writer):
        broken += b"".join(talker.talk(talker.name))
        await run(talker, writer, b)
        assert writer.path().read_bytes() == b.path().read_bytes() == broken
    assert writer.copies + b.copies == []


async def test_a_machine_that_never_saw_the_original_of_a_repair_has_it_in_its_archive(group, a):
    a.talk("1")
    lines = a.talk("2", is_broken=True)
    await run(a)
    await run(late := await group.add("late"))
    assert lines[0] not in late.path().read_bytes()
    assert lines[0] in late.archived()
    assert (await late.ask("status"))["issues_open"] == 0


@pytest.mark.parametrize("way", ["undo", "restore"])
async def test_going_back_to_a_version_with_fewer_turns_takes_none_from_the_others(a, b, way):
    a.talk("1")
    await run(a, b)
    a.talk("2", is_broken=True)
    b.link.is_down = True
    await run(a, b)
    a.path().write_bytes(a.path().read_bytes().replace(b"SAY_1", b"SAY_ONE"))
    b.link.is_down = False
    await run(a, b)
    if way == "undo":
        await b.ask("undo", repair_id=next(iter(b.service.journal.changes)))
    else:
        await b.ask("restore", session=SESSION, cwd="/", version=1, force=True)
    await run(b, a)
    assert b"ASK_2" not in b.path().read_bytes()
    assert b"ASK_2" in a.path().read_bytes()


async def test_what_is_no_transcript_any_more_stops_nothing_and_makes_no_session(group, a, b):
    a.talk("1")
    await run(a, b)
    a.path().write_bytes(b"not JSON\n")
    await run(a, b, late := await group.add("late"))
    assert b.sessions == [b.path()]
    assert b"ASK_1" in b.path().read_bytes()
    assert late.path().read_bytes() == b.path().read_bytes()
    assert late.problems == {}


async def test_a_truncation_does_not_travel(a, b):
    a.talk("1")
    short = a.path().read_bytes()
    a.talk("2")
    await run(a, b)
    whole = b.path().read_bytes()
    for cut in (short, b""):
        a.path().write_bytes(cut)
        await run(a, b, a)
        assert b.path().read_bytes() == whole
        assert a.path().read_bytes() == cut
    assert a.copies + b.copies == []


async def test_a_deletion_neither_travels_nor_is_undone(a, b):
    a.talk("1")
    await run(a, b)
    b.path().unlink()
    await run(b, a)
    a.talk("2")
    await run(a, b)
    assert not b.path().exists()
    await b.ask("restore", session=SESSION, cwd="/")
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_folders_that_were_copied_by_hand_merge_without_copies(group):
    one, other = await group.machine("one"), await group.machine("other")
    one.talk("1")
    other.write(other.path(), one.path().read_bytes())
    other.talk("2")
    await run(await group.join(one), await group.join(other), one)
    assert one.path().read_bytes() == other.path().read_bytes()
    assert one.copies + other.copies == []


async def test_observe_mode_writes_nothing_for_the_client(group, a):
    watcher = await group.add("watcher", mode="observe")
    a.talk("1")
    await run(a, watcher)
    assert not watcher.home.projects.exists()
    await run(await watcher.start(mode="auto"))
    assert watcher.path().read_bytes() == a.path().read_bytes()


async def test_the_mtime_is_the_writers_but_never_in_the_future_nor_due_for_the_sweep(a, b):
    now, sessions = time.time(), [f"{SESSION[:-1]}{n}" for n in range(3)]
    for session, age in zip(sessions, (3600, -86400 * 400, 86400 * 400), strict=True):
        a.talk(session, a.path(session))
        os.utime(a.path(session), (now - age,) * 2)
    await run(a, b)
    usual, future, ancient = (now - b.path(session).stat().st_mtime for session in sessions)
    assert abs(usual - 3600) < 1
    assert -600 < future <= 0
    assert 28 * 86400 < ancient < 30 * 86400
