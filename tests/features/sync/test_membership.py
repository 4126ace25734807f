"""Forgetting, leaving, and replacing the key."""

import pytest

from riffd.base.errors import RiffdError
from riffd.features.sync.address import Address
from riffd.features.sync.history import FileHistory, Revision
from riffd.features.sync.notes import FileNote
from tests.features.sync.machines import SESSION, run

OTHER = f"{SESSION[:-1]}2"


async def forget(machine, session=SESSION):
    await machine.ask("forget", session=str(machine.path(session)), cwd="/")


async def test_forget_reaches_the_server_and_every_archive_and_spares_the_rest(group, a, b, c):
    a.talk("SECRET")
    a.write(a.home.client / f"file-history/{SESSION}/abc@v1", "SECRET")
    await run(a, b)
    for machine in (a, b):
        machine.talk(f"SECRET_{machine.name}")
    a.talk("kept", a.path(OTHER))
    await run(a, b, a, c)
    c.talk("SECRET_unsent")
    await forget(b)
    await run(b)
    assert len(await group.engine.rows("sync_piece")) == 1
    await run(a, c, b, late := await group.add("late"))
    assert len(await group.engine.rows("sync_piece")) == 1
    for machine in (a, b, c, late):
        assert b"SECRET" not in machine.archived()
        assert b"ASK_kept" in machine.archived()
        assert machine.status["to_take"] + machine.status["to_send"] == 0
        assert machine.problems == {}
    assert a.path().exists()
    assert late.sessions == [late.path(OTHER)]


async def test_a_forget_from_before_sync_is_no_order_but_keeps_the_session_out(group, a):
    a.talk("1")
    b = await group.machine("b")
    b.write(b.path(), a.path().read_bytes())
    await run(b)
    await forget(b)
    await run(await group.join(b), a, b, a)
    assert b"ASK_1" in a.archived()
    assert b.archived() == b""


async def test_a_session_whose_forget_is_lifted_on_both_syncs_again(a, b):
    a.talk("1")
    await run(a, b)
    await forget(a)
    await run(a, b, a)
    for machine in (a, b):
        await machine.ask("lift", session=SESSION, cwd="/")
    a.talk("2")
    await run(a, b, a)
    assert b.path().read_bytes() == a.path().read_bytes()
    assert b.copies == []


async def test_a_machine_that_leaves_sends_its_last_and_then_nothing(a, b):
    a.talk("1")
    assert await a.ask("sync_leave") == {"others_told": True}
    a.talk("2")
    await run(a, b)
    assert b.path().read_bytes().count(b"ASK_") == 1
    assert b.status["machines"][1]["has_left"]
    assert not (a.home.data / "sync/key").exists()


async def test_a_machine_can_leave_without_the_server_and_come_back(group, a, b):
    a.talk("1")
    await run(a, b)
    b.link.is_down = True
    assert await b.ask("sync_leave") == {"others_told": False}
    b.link.is_down = False
    b.talk("2")
    await run(await group.join(b), a)
    assert a.path().read_bytes() == b.path().read_bytes()
    assert a.problems == {}


async def test_the_last_machine_to_leave_erases_the_rows(group, a, b):
    a.talk("1")
    await run(a, b)
    for machine in (a, b):
        await machine.ask("sync_leave")
    assert await group.engine.snapshot() == {"sync_card": [], "sync_note": [], "sync_piece": []}


async def test_a_new_key_shuts_out_the_lost_machine_and_keeps_what_it_wrote(group, a, b, c):
    lost, old_key = c, group.key
    lost.talk("1")
    await run(lost, a, b)
    client = a.home.register_client(a.path())
    lost.talk("2")
    await run(lost)
    group.key = (await a.ask("sync_rekey"))["key"]
    a.talk("later", a.path(OTHER))
    await run(a, b, lost)
    assert "the key was replaced on a" in b.status["error"]
    assert lost.sessions == [lost.path()]
    with pytest.raises(RiffdError, match="that key has been replaced"):
        await b.ask("sync_join", key=old_key)
    with client:
        client.kill()
    await run(await group.join(b), a, late := await group.add("late"))
    for machine in (a, b, late):
        assert machine.path().read_bytes() == lost.path().read_bytes()
        assert len(machine.sessions) == 2
        assert machine.problems == {}
    assert {machine["host"] for machine in late.status["machines"]} == {"a", "b", "late"}


async def test_a_note_that_cannot_be_taken_does_not_stop_a_new_key(group, a, b):
    history = FileHistory((Revision.new(1, "0" * 64),), "m", "b")
    b.service.sync.member.group.post("bad", FileNote(Address("claude", "../x", "claude:x", "-app"), (history,)))
    await run(b)
    assert (await a.ask("sync_rekey"))["key"] != group.key


async def test_the_old_key_opens_nothing_that_is_left(group, a):
    a.talk("1")
    await run(a)
    old = a.service.sync.key().group
    await a.ask("sync_rekey")
    rows = await group.engine.snapshot()
    assert [table for table in rows for row in rows[table] if old in str(row["id"])] == ["sync_card"]
    assert len(rows["sync_piece"]) == 1


async def test_init_never_replaces_a_key(a):
    with pytest.raises(RiffdError, match="already on"):
        await a.ask("sync_init")


async def test_a_damaged_key_file_stops_only_sync(group, a):
    (a.home.data / "sync/key").write_text("riffd1-noise")
    a.talk("1")
    await run(await a.start())
    assert "connect again, or run `riffd sync join`" in a.status["error"]
    assert b"ASK_1" in a.archived()
    await run(await group.join(a))
    assert a.problems == {}
