"""If riffd is wrong that the client has gone, no line is lost."""

import os
from functools import partial

import pytest

from riffd.base.errors import RiffdError
from riffd.base.liveness import LiveError
from riffd.editing import writing
from riffd.editing.editor import Proposal
from riffd.storage.journal import Journal
from riffd.transcript.splices import Patched, Splice
from tests.acting import FULL_SIZE, append, fix, problems, repair_id
from tests.builder import broken_chain, killed_in_a_call, line_of, turns
from tests.editing.writer import Writer, without_written_lines
from tests.home import wait_for

LATE = line_of({"type": "mode", "late": True})


def before(monkeypatch, name, action):
    """Run `action` just before a step of the write."""
    step = getattr(writing, name)
    monkeypatch.setattr(writing, name, lambda *arguments, **options: (action(), step(*arguments, **options))[1])


@pytest.mark.timeout(1800)
async def test_rewrites_against_a_writer_that_riffd_cannot_see(home, start_service):
    service, path = await start_service(), home.write(turns())
    writer, rewrites = Writer(home, path, 0.002), 0
    wait_for(lambda: path.stat().st_size > len(bytes(turns())))

    def swap_the_first_byte(file):
        return Proposal(Patched(file, [Splice(0, 1, b"{")]))

    while rewrites < (1000 if FULL_SIZE else 25):
        try:
            await service.repairer.change(str(path), lambda _: swap_the_first_byte, "test")
            rewrites += 1
        except RiffdError:
            continue
    writer.stop()
    writer.assert_every_line_is_there_once()
    assert without_written_lines(path) == bytes(turns())
    print(f"{rewrites} rewrites, {writer.count} lines")


async def test_a_line_that_reaches_the_old_file_is_carried_over(home, start_service, monkeypatch):
    path = home.write(broken_chain())
    before(monkeypatch, "commit", partial(append, path, LATE))
    await fix(await start_service(), path)
    assert path.read_bytes() == bytes(turns()) + LATE


async def test_a_line_that_looked_torn_and_was_still_being_written_survives(home, start_service, monkeypatch):
    path = home.write(bytes(turns()) + LATE[:9])
    before(monkeypatch, "commit", partial(append, path, LATE[9:]))
    await fix(await start_service(), path)
    assert path.read_bytes() == bytes(turns()) + LATE


@pytest.mark.parametrize(
    ("damaged", "meddle"),
    [
        (broken_chain(), lambda path: path.write_bytes(bytes(turns(4)))),
        (broken_chain(), lambda path: (path.unlink(), path.write_bytes(bytes(turns(1))))),
        (killed_in_a_call(), lambda path: append(path, LATE)),
    ],
    ids=["rewritten", "replaced", "grown before an append"],
)
async def test_a_plan_for_bytes_that_have_changed_is_called_off(home, start_service, monkeypatch, damaged, meddle):
    service, path, meddled = await start_service(), home.write(damaged), []
    before(monkeypatch, "check_unchanged", lambda: (meddle(path), meddled.append(path.read_bytes())))
    assert "during the repair" in (await fix(service, path))["skipped"][0]["reason"]
    assert [path.read_bytes()] == meddled
    assert os.listdir(path.parent) == [path.name]
    assert service.journal.changes == {}
    assert await problems(service) == []


async def test_a_fix_is_not_appended_behind_a_line_that_arrives_at_the_last_moment(home, start_service, monkeypatch):
    path = home.write(killed_in_a_call())
    before(monkeypatch, "commit", partial(append, path, LATE))
    assert "during the repair" in (await fix(await start_service(), path))["skipped"][0]["reason"]
    assert path.read_bytes() == bytes(killed_in_a_call()) + LATE


async def test_the_client_is_looked_for_again_just_before_writing(home, start_service, monkeypatch):
    service, path = await start_service(), home.write(broken_chain())
    before(monkeypatch, "write_beside", partial(home.register_client, path))
    with pytest.raises(LiveError):
        await service.repairer.repair(str(path), lambda issue: True, "test")
    assert path.read_bytes() == bytes(broken_chain())


async def test_a_file_that_is_held_open_for_writing_is_not_replaced(home, start_service):
    path = home.write(broken_chain())
    with path.open("ab"):
        assert "open for writing" in (await fix(await start_service(), path))["skipped"][0]["reason"]
    assert path.read_bytes() == bytes(broken_chain())


async def test_the_original_and_the_journal_entry_are_on_disk_before_the_write(home, start_service, monkeypatch):
    service, path, seen = await start_service(), home.write(broken_chain()), []

    def look():
        (change,) = Journal(service.journal.path).unfinished.values()
        entry = service.catalog.entries[change.key]
        with service.catalog.open(entry, entry.version(change.version)) as original:
            seen.extend([original.read(0, original.size), path.read_bytes()])

    before(monkeypatch, "commit", look)
    await repair_id(service, path)
    assert seen == [bytes(broken_chain())] * 2
    assert not any(marker in service.journal.path.read_bytes() for marker in (b"USER_", b"OUT_", b"DONE_"))
