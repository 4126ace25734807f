"""A machine that was away for more rewrites than a note lists still knows whether it is behind or has diverged."""

import msgspec
import pytest

from riffd.features.sync import sending
from riffd.features.sync.history import MAX_REVISIONS, FileHistory, Revision
from tests.acting import append
from tests.agents.subjects import SUBJECTS
from tests.features.sync.agents import Chat, files_of
from tests.features.sync.machines import run

pytestmark = pytest.mark.slow

FEW = 4


@pytest.fixture
def short_notes(monkeypatch):
    monkeypatch.setattr(sending, "MAX_REVISIONS", FEW)


def memory(machine):
    return machine.folder / "memory/MEMORY.md"


def memory_files(machine):
    return {path.name: path.read_text() for path in memory(machine).parent.iterdir()}


async def share_memory(a, *others):
    a.talk("1")
    a.write(memory(a), "first")
    await run(a, *others)


async def edit(machine, count, word="edit"):
    for number in range(count):
        machine.write(memory(machine), f"{number} {word}")
        await machine.service.backlog.read_everything()
    await run(machine)


async def test_more_edits_than_a_note_lists_are_no_divergence(a, b):
    await share_memory(a, b)
    await edit(a, MAX_REVISIONS + 10)
    await run(b, a)
    assert memory_files(b) == {"MEMORY.md": f"{MAX_REVISIONS + 9} edit"}


async def test_the_absent_machine_may_have_written_last_and_two_others_may_take_turns(short_notes, a, b, c):
    await share_memory(a, b, c)
    await edit(b, 1, "by b")
    for turn in range(FEW):
        for machine in (a, c):
            await run(machine)
            await edit(machine, 2, f"by {machine.name} in turn {turn}")
    await run(b, a, c)
    assert memory_files(a) == memory_files(b) == memory_files(c) == {"MEMORY.md": f"1 by c in turn {FEW - 1}"}


@pytest.mark.parametrize("change", ["first, and more", "something else"])
async def test_a_real_divergence_is_still_one(short_notes, a, b, change):
    await share_memory(a, b)
    b.write(memory(b), change)
    await edit(a, 3 * FEW)
    await run(b, a)
    for machine in (a, b):
        assert sorted(memory_files(machine).values()) == [f"{3 * FEW - 1} edit", change]


async def test_a_note_does_not_grow_with_the_number_of_edits(short_notes, a, b):
    await share_memory(a, b)
    sizes = []
    for word in ("one", "two"):
        await edit(a, 5 * FEW, word)
        sizes.append(sum(len(msgspec.msgpack.encode(held)) for held in a.service.sync.member.state.posted.values()))
    assert sizes[1] <= sizes[0] + 8


async def test_a_file_that_an_earlier_release_synced_is_brought_up_to_date(short_notes, a, b):
    await share_memory(a, b)
    for machine in (a, b):
        for file in machine.service.sync.member.state.files.values():
            file.history = FileHistory(*msgspec.structs.astuple(file.history)[:9])
    await edit(a, 3 * FEW)
    await run(b)
    assert memory_files(b) == {"MEMORY.md": f"{3 * FEW - 1} edit"}


def test_an_earlier_release_can_decode_a_history():
    class Released(msgspec.Struct, array_like=True):
        editions: tuple[Revision, ...]
        machine: str

    assert msgspec.msgpack.decode(msgspec.msgpack.encode(FileHistory((), "m", "h")), type=Released).machine == "m"


@pytest.mark.parametrize("on_b", ["nothing", "a blank line", "a turn"])
@pytest.mark.parametrize("agent", SUBJECTS)
async def test_many_rewrites_of_a_transcript_diverge_only_from_a_new_turn(short_notes, a, b, agent, on_b):
    path = (chat := Chat(agent)).say("FIRST").save(a, a.project)
    await run(a, b)
    (arrived,) = files_of(b, agent)
    if on_b == "a turn":
        chat.fork().go_on(arrived, "ELSEWHERE")
    elif on_b == "a blank line":
        append(arrived, b"\n")
    for _ in range(3 * FEW):
        path.write_bytes(path.read_bytes().replace(b"FIRST", b"FIRST again", 1))
        await a.service.backlog.read_everything()
    chat.go_on(path, "LAST")
    await run(a, b, a)
    assert len(files_of(b, agent)) == (2 if on_b == "a turn" else 1)
    assert (b"LAST" in arrived.read_bytes()) is (on_b != "a turn")
