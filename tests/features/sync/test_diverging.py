"""Both sides went on."""

import json
import re

from riffd.features.sync.events import SessionDiverged
from tests.acting import append
from tests.builder import line_of
from tests.features.sync.machines import SESSION, run


async def diverge(*machines):
    machines[0].talk("base")
    await run(*machines)
    for machine in machines:
        machine.talk(machine.name)
    await run(*machines, *machines)


def markers(path):
    return re.findall(r'"ASK_(.*?)\."', path.read_text())


async def test_each_keeps_its_own_and_gets_the_others_as_a_new_session(a, b):
    await diverge(a, b)
    assert markers(a.path()) == ["base", "a"]
    assert markers(b.path()) == ["base", "b"]
    assert list(map(markers, a.copies)) == [["base", "b"]]
    assert list(map(markers, b.copies)) == [["base", "a"]]
    assert {json.loads(line)["sessionId"] for line in a.copies[0].read_bytes().splitlines()} == {a.copies[0].stem}


async def test_it_is_said_once(a, b):
    events = a.service.bus.subscribe(SessionDiverged)
    await diverge(a, b)
    b.talk("more")
    await run(b, a)
    assert [(event.machine, event.copy) for event in events.take()[0]] == [("b", str(a.copies[0]))]
    await run(await a.start())
    assert [alert["event"] for alert in a.alerts] == ["sync_diverged"]
    assert [(each["session"], each["copy_session"]) for each in a.status["diverged"]] == [(SESSION, a.copies[0].stem)]


async def test_three_machines_and_further_rounds_add_no_copies(a, b, c):
    await diverge(a, b, c)
    for number in range(3):
        for machine in (a, b, c):
            machine.talk(f"{machine.name}{number}")
        await run(a, b, c, a, b)
    expected = [["base", name, f"{name}0", f"{name}1", f"{name}2"] for name in "abc"]
    for machine in (a, b, c):
        assert sorted(map(markers, machine.sessions)) == expected


async def test_a_third_machine_follows_one_side_and_can_carry_it_on(group, a, b):
    await diverge(a, b)
    await run(c := await group.add("c"))
    c.talk("c")
    await run(c, a, b)
    for machine in (a, b):
        assert sorted(map(markers, machine.sessions)) == sorted(map(markers, c.sessions))
    assert len(c.sessions) == 2


async def test_a_copy_that_the_user_goes_on_in_travels_as_a_session_of_its_own(a, b):
    await diverge(a, b)
    (copy,) = b.copies
    b.talk("in the copy", copy)
    await run(b, a)
    a.talk("and back", a.path(copy.stem))
    await run(a, b, a, b)
    assert markers(copy) == ["base", "a", "in the copy", "and back"]
    assert b.copies == [copy]


async def test_a_copy_that_the_user_went_on_in_is_never_overwritten(a, b):
    await diverge(a, b)
    (copy,) = b.copies
    b.talk("in the copy", copy)
    a.talk("more")
    await run(a, b)
    assert sorted(map(markers, b.copies)) == [["base", "a", "in the copy"], ["base", "a", "more"]]


async def test_a_copy_that_is_repaired_before_it_is_first_sent_travels_with_its_original(a, b):
    await diverge(a, b)
    b.link.is_down = True
    broken, _ = b.talk("in the copy", b.copies[0], is_broken=True)
    await run(b)
    b.link.is_down = False
    await run(b, a)
    assert broken not in b.copies[0].read_bytes()
    assert broken in a.archived()


async def test_what_both_sides_deleted_before_they_heard_of_each_other_stays_in_the_archive(a, b):
    a.talk("base")
    await run(a, b)
    for machine in (a, b):
        machine.talk(machine.name)
    await run(b)
    await a.service.backlog.read_everything()
    for machine in (a, b):
        machine.path().unlink()
    await run(a, b)
    await run(await b.start())
    assert b.sessions == []
    assert b"ASK_a" in b.archived()


async def test_a_deleted_copy_stays_deleted(a, b):
    await diverge(a, b)
    b.copies[0].unlink()
    a.talk("more")
    await run(a, b)
    assert b.copies == []
    assert b.status["diverged"] == []
    assert b"ASK_more" in b.archived()


async def test_a_session_that_was_cut_and_went_on_replaces_nothing(a, b):
    a.talk("1")
    short = a.path().read_bytes()
    a.talk("2")
    await run(a, b)
    a.path().write_bytes(short)
    a.talk("3")
    await run(a, b)
    assert markers(b.path()) == ["1", "2"]
    assert list(map(markers, b.copies)) == [["1", "3"]]


def bookkeeping(machine, **fields):
    append(machine.path(), line := line_of({"type": "last-prompt", "sessionId": SESSION, "on": machine.name, **fields}))
    return line


async def test_a_client_that_was_left_open_and_exits_late_has_not_gone_on(a, b):
    a.talk("1")
    await run(a, b)
    client = a.home.register_client(a.path())
    b.talk("2")
    await run(b, a)
    line = bookkeeping(a)
    with client:
        client.kill()
    await run(a, b, a)
    assert markers(a.path()) == ["1", "2"]
    assert a.path().read_bytes() == b.path().read_bytes()
    assert a.copies + b.copies == []
    assert line in a.archived()
    assert line in b.archived()


async def test_a_session_that_was_only_opened_on_both_sides_stays_one(a, b):
    a.talk("1")
    await run(a, b)
    bookkeeping(a)
    bookkeeping(b)
    await run(a, b, a)
    assert a.path().read_bytes() == b.path().read_bytes()
    assert a.copies + b.copies == []


async def test_a_new_title_is_not_given_up(a, b):
    a.talk("1")
    await run(a, b)
    line = bookkeeping(a, type="custom-title", customTitle="Mine")
    b.talk("2")
    await run(a, b, a)
    assert a.path().read_bytes().endswith(line)
    assert list(map(markers, a.copies)) == [["1", "2"]]


async def test_an_unasked_repair_gives_way_to_a_turn_and_is_made_again(group, b):
    a = await group.add("away", mode="observe")
    a.talk("1")
    a.talk("2", is_broken=True)
    await run(a, b)
    await a.start(mode="auto")
    a.link.is_down = True
    await run(a)
    assert len(a.service.journal.changes) == 1
    b.talk("3")
    a.link.is_down = False
    await run(b, a, b)
    assert markers(a.path()) == ["1", "2", "3"]
    assert (await a.ask("status"))["issues_open"] == 0
    assert a.copies + b.copies == []


async def change_memory_on_both(a, b):
    a.talk("1")
    a.write(a.folder / "memory/MEMORY.md", "base\n")
    await run(a, b)
    a.write(a.folder / "memory/MEMORY.md", "base\nfrom a\n")
    b.write(b.folder / "memory/MEMORY.md", "from b\n")
    await run(a, b, a)


def memory(machine):
    return {path.name.partition("-")[0]: path.read_text() for path in (machine.folder / "memory").iterdir()}


async def test_memory_that_both_sides_changed_is_kept_twice(a, b):
    await change_memory_on_both(a, b)
    assert memory(a) == {"MEMORY.md": "base\nfrom a\n", "MEMORY.from": "from b\n"}
    assert memory(b) == {"MEMORY.md": "from b\n", "MEMORY.from": "base\nfrom a\n"}
    assert "MEMORY.from-b-" in a.status["diverged"][0]["copy_path"]
    assert len(a.alerts) == 1


async def test_deleting_the_other_version_of_memory_settles_the_conflict(a, b):
    await change_memory_on_both(a, b)
    a.write(a.folder / "memory/MEMORY.md", "merged\n")
    next((a.folder / "memory").glob("*.from-*")).unlink()
    await run(a, b)
    assert memory(b)["MEMORY.md"] == "merged\n"
    assert a.status["diverged"] == []
    assert [each["is_merged"] for each in b.status["diverged"]] == [True]
    b.write(b.folder / "memory/MEMORY.md", "and on\n")
    next((b.folder / "memory").glob("*.from-*")).unlink()
    await run(b, a, b)
    assert memory(a) == memory(b) == {"MEMORY.md": "and on\n"}


async def test_memory_that_one_side_shortened_and_the_other_lengthened_is_a_conflict(a, b):
    a.talk("1")
    a.write(a.folder / "memory/MEMORY.md", "one\ntwo\n")
    await run(a, b)
    a.write(a.folder / "memory/MEMORY.md", "one\n")
    b.write(b.folder / "memory/MEMORY.md", "one\ntwo\nthree\n")
    await run(a, b, a)
    assert memory(a) == {"MEMORY.md": "one\n", "MEMORY.from": "one\ntwo\nthree\n"}
