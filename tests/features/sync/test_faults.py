"""A server that lies or loses, a disk that is full, a clock that is wrong."""

import errno
import os
import shutil
import time

import anyio
import pytest

from riffd.features.sync import key as keys
from riffd.features.sync.address import Address
from riffd.features.sync.history import FileHistory, Revision
from riffd.features.sync.notes import FileNote
from tests.features.sync.machines import SESSION, run

OTHER = f"{SESSION[:-1]}2"


def warnings(machine):
    return " ".join(machine.status["warnings"])


async def flip_a_byte(engine, table):
    for row in await engine.rows(table):
        await engine.run(
            "UPDATE $id SET data = $data", id=row["id"], data=row["data"][:-1] + bytes([row["data"][-1] ^ 1])
        )


async def swap(engine, table):
    rows = await engine.rows(table)
    for row, other in zip(rows, [*rows[1:], rows[0]], strict=True):
        await engine.run("UPDATE $id SET data = $data", id=row["id"], data=other["data"])


async def plant(engine, table):
    """Sealed as it should be, with another key."""
    await engine.run(f"UPDATE {table} SET data = $data", data=keys.Key.new().seal(b"PLANTED\n", ""))


async def change_the_type(engine, table):
    await engine.run(f"UPDATE {table} SET data = {{ text: 'PLANTED' }}")


@pytest.mark.parametrize("table", ["sync_piece", "sync_note"])
@pytest.mark.parametrize("harm", [flip_a_byte, swap, plant, change_the_type])
async def test_a_row_that_was_tampered_with_is_noticed_stops_nothing_else_and_is_sent_again(group, a, b, harm, table):
    a.talk("1")
    a.talk("2", a.path(OTHER))
    await run(a)
    await harm(group.engine, table)
    a.talk("3", a.path(third := f"{SESSION[:-1]}3"))
    await run(a, b)
    assert b.sessions == [b.path(third)]
    assert ("a piece of it on the server is damaged" if table == "sync_piece" else "missing or damaged") in warnings(b)
    await run(a, b)
    assert [path.read_bytes() for path in b.sessions] == [path.read_bytes() for path in a.sessions]
    assert b.problems == {}


async def test_a_note_that_is_held_back_is_noticed(group, a, b):
    a.talk("1")
    await run(a, b)
    a.talk("2")
    await run(a)
    await group.engine.run("DELETE sync_note")
    await run(b)
    assert "one of its notes on the server is missing" in warnings(b)
    await run(a, b)
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_a_rollback_is_noticed_by_all_and_takes_nothing_back(group, a, b):
    a.talk("1")
    await run(a, b)
    snapshot = await group.engine.snapshot()
    a.talk("2")
    await run(a, b)
    await group.engine.go_back_to(snapshot)
    await run(b)
    assert "older state" in warnings(b)
    assert b"ASK_2" in b.path().read_bytes()
    await run(late := await group.add("late"))
    assert "older state" in warnings(late)
    assert late.sessions == []
    await run(a, b, late, a, late, b)
    assert late.path().read_bytes() == a.path().read_bytes()
    assert warnings(b) + warnings(late) == ""


async def test_a_server_that_was_wiped_is_filled_again(group, a, b, log):
    a.talk("1")
    await run(a)
    await group.engine.run("REMOVE TABLE sync_card; REMOVE TABLE sync_note; REMOVE TABLE sync_piece")
    await run(a, a, b, b)
    assert b.path().read_bytes() == a.path().read_bytes()
    assert any("the server has lost or rolled back" in line for line in log)


async def test_old_pieces_leave_the_server_and_any_machine_sends_them_again_for_a_late_one(group, a, b):
    a.talk("1")
    await run(a, b)
    await group.engine.run("UPDATE sync_piece SET at -= 91 * 86400")
    a.talk("2")
    a.service.sync.member.state.local.expired_at -= 86400
    await run(a, b)
    assert len(await group.engine.rows("sync_piece")) == 1
    await run(late := await group.add("late"))
    assert "no longer has all of it" in late.status["waiting"][0]["reason"]
    await run(b, late)
    assert late.path().read_bytes() == a.path().read_bytes()
    assert late.problems == {}


async def test_a_file_has_one_note_however_often_it_grows(group, a):
    for number in range(5):
        a.talk(str(number))
        await run(a)
    assert len(await group.engine.rows("sync_note")) == 1


async def test_a_newer_riffds_data_stops_only_that_machine_until_the_upgrade(a, b, c, monkeypatch):
    a.talk("1")
    c.talk("2", c.path(OTHER))
    await run(c)
    with monkeypatch.context() as newer:
        newer.setattr(keys, "FORMAT", 2)
        await run(a)
    await run(b)
    assert "is of a newer riffd (format 2, and this one knows 1); upgrade riffd" in warnings(b)
    assert b.sessions == [b.path(OTHER)]
    monkeypatch.setattr(keys, "FORMAT", 2)
    await run(await b.start())
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_a_full_disk_leaves_the_file_as_it_was(a, b, monkeypatch):
    a.talk("1")
    await run(a, b)
    a.talk("2")
    a.talk("3", a.path(OTHER))
    await run(a)
    before, write = b.path().read_bytes(), os.write

    def write_a_little(descriptor, data):
        if os.fstat(descriptor).st_ino == b.path().stat().st_ino:
            return write(descriptor, data[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "write", write_a_little)
        await b.service.sync.catch_up(b.service.eraser)
    assert warnings(b).count("No space left on device") == 2
    assert b.path().read_bytes() == before
    assert os.listdir(b.folder) == [b.path().name]
    await run(b)
    assert [path.read_bytes() for path in b.sessions] == [path.read_bytes() for path in a.sessions]


async def test_a_wrong_clock_is_a_warning_and_decides_nothing(a, b, monkeypatch):
    a.talk("1")
    await run(a, b)
    now = time.time
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: now() - 86400)
        b.talk("2")
        os.utime(b.path(), (1, 1))
        await run(b, b)
        assert "clock is 1,440 min behind the server's" in warnings(b)
    await run(a)
    assert a.path().read_bytes() == b.path().read_bytes()


@pytest.mark.parametrize("harm", ["deleted", "damaged"])
async def test_losing_the_state_loses_nothing_and_adds_no_copy(a, b, harm):
    a.talk("1")
    await run(a, b)
    b.talk("2")
    await run(b, a)
    await b.close()
    state = b.home.data / "sync/state.sqlite"
    state.unlink() if harm == "deleted" else state.write_bytes(b"noise" * 1000)
    a.talk("3")
    await run(a, await b.start(), a)
    b.talk("4")
    await run(b, a)
    assert a.path().read_bytes() == b.path().read_bytes()
    assert a.path().read_bytes().count(b"ASK_") == 4
    assert a.copies + b.copies == []


async def test_a_home_that_is_put_back_from_a_backup_and_goes_on_overwrites_nothing(a, b, tmp_path):
    a.talk("1")
    await run(a, b)
    await a.close()
    shutil.copytree(a.home.path, tmp_path / "backup")
    a.talk("2")
    await run(await a.start(), b)
    await a.close()
    shutil.rmtree(a.home.path)
    shutil.copytree(tmp_path / "backup", a.home.path)
    a.talk("3")
    await run(await a.start(), b, a)
    assert b"ASK_2" in b.path().read_bytes()
    assert b"ASK_3" in b.copies[0].read_bytes()
    assert b"ASK_2" in a.copies[0].read_bytes()


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("project/../../../.bashrc", "-app"),
        ("project//etc/x.jsonl", "-app"),
        ("project/x.jsonl", ".."),
        ("project/x.jsonl", "../.."),
        ("project/x\0.jsonl", "-app"),
        ("config/settings.json", "-app"),
        ("config/hooks/x.jsonl", "-app"),
        ("config/projects/-app/x.jsonl", "-app"),
        ("config/plans/../CLAUDE.md", "-app"),
        ("project/run.sh", "-app"),
        ("project/memory/x.md", "-linked"),
        ("/x.jsonl", "-app"),
        ("", "-app"),
    ],
)
async def test_a_name_that_arrives_never_leads_outside_the_sessions_files(a, b, tmp_path, name, folder):
    (outside := tmp_path / "outside").mkdir()
    (b.home.projects / "-linked").mkdir(parents=True)
    (b.home.projects / "-linked/memory").symlink_to(outside)
    history = FileHistory((Revision.new(1, "0" * 64),), "m", "a")
    a.service.sync.member.group.post("bad", FileNote(Address("claude", name, "claude:x", folder), (history,)))
    a.talk("1")
    await run(a, b)
    assert "so it is refused" in warnings(b)
    assert [path for path in b.home.client.rglob("*") if path.is_file()] == [b.path()]
    assert os.listdir(outside) == []


async def test_a_line_that_a_client_writes_at_the_last_moment_is_kept(a, b, monkeypatch):
    a.talk("1")
    await run(a, b)
    a.talk("2")
    await run(a)
    why_live, written = b.service.clients.why_live, []

    def write_unseen(*arguments, fresh=False, **options):
        if fresh and not written:
            written.extend(b.talk("3"))
        return why_live(*arguments, fresh=fresh, **options)

    monkeypatch.setattr(b.service.clients, "why_live", write_unseen)
    await run(b, b)
    assert b.path().read_bytes().endswith(b"".join(written))
    assert b"ASK_2" not in b.path().read_bytes()
    assert b"ASK_2" in b.copies[0].read_bytes()


async def test_a_side_file_that_is_written_as_it_is_replaced_stays_in_the_archive(a, b, monkeypatch):
    name, replace = f"tasks/{SESSION}/1.json", os.replace
    a.talk("1")
    a.write(a.home.client / name, "PENDING, and longer")
    await run(a, b)
    a.write(a.home.client / name, "DONE")

    def write_unseen(staged, path):
        if str(path) == str(b.home.client / name):
            (b.home.client / name).write_text("LAST_MOMENT")
        replace(staged, path)

    monkeypatch.setattr(os, "replace", write_unseen)
    await run(a, b)
    assert b"LAST_MOMENT" in b.archived()


async def test_run_once_waits_out_a_recent_write(group, a):
    patient = await group.add("patient", quiet_seconds=0.3)
    a.talk("1")
    patient.write(patient.path(), a.path().read_bytes())
    a.talk("2")
    await run(a)
    os.utime(patient.path())
    with anyio.fail_after(60):
        await run(patient)
    assert patient.path().read_bytes() == a.path().read_bytes()


@pytest.mark.parametrize("ending", ["forgotten", "excluded"])
async def test_the_warning_about_a_failed_pull_ends_when_the_file_is_withdrawn(a, b, ending):
    b.path().mkdir(parents=True)
    a.talk("1")
    await run(a, b)
    assert "is in the way" in b.status["warnings"][0]
    if ending == "forgotten":
        await a.ask("forget", session=str(a.path()), cwd="/")
    else:
        await a.start(exclude=[str(a.project)])
    await run(a, b)
    assert b.status["warnings"] == []
