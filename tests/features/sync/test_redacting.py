import shutil
import zlib
from functools import partial

import pytest

from tests.acting import FULL_SIZE
from tests.features.erase.searching import COVERED, KEY, holders, sha256
from tests.features.sync.killing import killed_at
from tests.features.sync.machines import run

pytestmark = pytest.mark.slow

OTHER = "5e551010-0000-4000-8000-000000000002"


async def on_the_server(machine):
    """Everything there, as a holder of the key reads it."""
    key, opened = machine.service.sync.key(), []
    for table, rows in (await machine.link._engine.snapshot()).items():
        for row in (row for row in rows if row["id"].value[1][0] == key.group):
            name = " ".join(map(str, [table.removeprefix("sync_"), *row["id"].value[1][1:]]))
            opened.append(key.unseal(row["data"], name))
    return b"".join(opened)


def still_kept(*machines):
    return [order.wrapped for machine in machines for order in machine.service.journal.redaction_jobs]


async def check_clean(*machines):
    await run(*machines, *machines)
    for machine in machines:
        assert holders(machine.home.path) == []
        assert machine.copies == []
        assert machine.problems == {}
        assert machine.status["to_take"] == 0
        assert machine.path().read_bytes() == machines[0].path().read_bytes()
    assert KEY.encode() not in await on_the_server(machines[0])
    assert still_kept(*machines) == []


async def test_it_goes_from_the_server_and_the_other_machines(a, b, group):
    a.talk(KEY)
    a.write(a.folder / "memory" / "MEMORY.md", KEY)
    await run(a, b)
    b.talk("more")
    await run(b, a)
    old = sha256(a.path().read_bytes())
    title = zlib.crc32(ascii(f"ASK_{KEY}.").encode())
    assert title.to_bytes(4) in await on_the_server(a)

    done = await a.ask("redact", secret=KEY)

    assert done["synced"] is True
    assert done["awaited_machines"] == ["b"]
    assert KEY.encode() not in await on_the_server(a)
    [wrapped] = still_kept(a)
    await check_clean(b, a)
    for gone in (wrapped, old.encode(), title.to_bytes(4)):
        assert gone not in await on_the_server(a)
        assert not [
            file for each in (a, b) for file in (each.home.data / "sync").iterdir() if gone in file.read_bytes()
        ]
    assert (await b.ask("verify"))["problems"] == []
    b.talk("later")
    await check_clean(b, a, await group.add("late"))
    assert f"ASK_{COVERED}." in a.path().read_text()
    assert "SAY_later" in a.path().read_text()


async def test_a_machine_that_was_away_and_went_on_does_not_bring_it_back(a, b, c):
    a.talk(KEY)
    await run(a, b, c)
    b.talk(f"again {KEY}")
    b.talk(f"only here {KEY}", b.path(OTHER))
    await run(b)
    await a.ask("redact", secret=KEY)
    await run(c, a)
    assert holders(a.home.path) == holders(c.home.path) == []
    b.talk(f"unsent {KEY}")
    await check_clean(b, a, c)
    assert f"SAY_unsent {COVERED}" in c.path().read_text()
    assert COVERED in c.path(OTHER).read_text()


async def test_a_machine_that_is_behind_gets_the_rest_in_one_run(a, b):
    a.talk(KEY)
    await run(a, b)
    a.talk("more", is_broken=True)
    await run(a)
    assert a.service.journal.changes
    await a.ask("redact", secret=KEY)
    await run(b)
    assert b.path().read_bytes() == a.path().read_bytes()
    await check_clean(a, b)


async def test_one_that_never_had_it_keeps_up(a, b):
    a.talk("clean")
    await run(a, b)
    a.talk(KEY)
    await run(a)
    await a.ask("redact", secret=KEY)
    await run(b)
    assert COVERED in b.path().read_text()
    await check_clean(a, b)


@pytest.mark.parametrize("is_here", [True, False])
async def test_a_live_session_waits_on_either_side(a, b, is_here):
    a.talk(KEY)
    await run(a, b)
    live, other = (a, b) if is_here else (b, a)
    client = live.home.register_client(live.path())
    await a.start()
    await b.start()
    await a.ask("redact", secret=KEY)
    live.talk(f"again {KEY}")
    await run(a, b, a, b)
    assert KEY in live.path().read_text()
    assert holders(other.home.path) == []
    client.kill()
    client.wait()
    await live.start()
    await check_clean(live, other)
    assert f"SAY_again {COVERED}" in other.path().read_text()


async def test_it_travels_once_the_server_is_back(a, b):
    a.talk(KEY)
    await run(a, b)
    a.link.is_down = True
    assert (await a.ask("redact", secret=KEY))["synced"] is False
    assert holders(a.home.path) == []
    a.link.is_down = False
    await a.start()
    await check_clean(a, b)


async def test_diverged_copies_are_reached_and_go_on_following(a, b):
    a.talk(KEY)
    await run(a, b)
    a.talk("left")
    b.talk(f"right {KEY}")
    await run(a, b, a)
    await a.ask("redact", secret=KEY)
    await run(b, a, b)
    b.talk("further")
    await run(b, a, b)
    for machine in (a, b):
        assert holders(machine.home.path) == []
        assert len(machine.copies) == 1
        assert machine.problems == {}
    assert "SAY_further" in a.copies[0].read_text()
    assert KEY.encode() not in await on_the_server(a)


async def test_a_machine_that_is_put_back_from_a_backup_is_held_until_it_redacts(a, b, tmp_path):
    a.talk(KEY)
    await run(a, b)
    await b.close()
    shutil.copytree(b.home.path, tmp_path / "backup")
    await b.start()
    await a.ask("redact", secret=KEY)
    await check_clean(b, a)
    await b.close()
    shutil.rmtree(b.home.path)
    shutil.copytree(tmp_path / "backup", b.home.path)
    await b.start()
    b.talk(f"again {KEY}")
    await run(b, a, b, a)
    assert holders(a.home.path) == []
    assert "run `riffd redact`" in " ".join(b.status["warnings"])
    await b.ask("redact", secret=KEY)
    await run(a, b, a)
    assert holders(a.home.path) == holders(b.home.path) == []
    assert f"SAY_again {COVERED}" in a.path().read_text()


async def test_a_machine_that_only_observes_waits_for_its_user(a, b):
    a.talk(KEY)
    await run(a, b)
    await b.start(mode="observe")
    await a.ask("redact", secret=KEY)
    await run(b)
    assert KEY in b.path().read_text()
    assert "observe mode" in b.problems["redaction"]
    await b.ask("redact", secret=KEY)
    await check_clean(a, b)


@pytest.mark.parametrize("step", range(6, 100) if FULL_SIZE else [30, 70])
@pytest.mark.parametrize("is_here", [True, False])
async def test_a_kill_on_either_side_leaves_the_group_in_step(a, b, is_here, step):
    """The order is on the disk after six steps, and either side is through within a hundred."""
    a.talk(KEY)
    await run(a, b)
    if is_here:
        was_killed = await killed_at(step, a, partial(a.ask, "redact", secret=KEY))
    else:
        await a.ask("redact", secret=KEY)
        was_killed = await killed_at(step, b, b.run_once)
    assert was_killed or step > 70
    assert not was_killed or step < 99
    b.talk("after")
    await check_clean(b, a)
    assert "SAY_after." in a.path().read_text()


async def test_two_secrets_that_wait_for_one_session_both_go(a, b):
    a.talk(f"{KEY} and pw-4Hx9-made-up")
    await run(a, b)
    client = a.home.register_client(a.path())
    await a.start()
    await a.ask("redact", secret=KEY)
    await a.ask("redact", secret="pw-4Hx9-made-up")
    b.talk("meanwhile")
    await run(b, a)
    client.kill()
    client.wait()
    await a.start()
    await check_clean(a, b)
    assert holders(a.home.path, "4Hx9") == holders(b.home.path, "4Hx9") == []
    assert "SAY_meanwhile" in a.path().read_text()
