"""A clear message, no loss, and recovery once the cause is gone."""

import errno
import os

import anyio
import pytest

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.editing import writing
from tests.acting import about, fix, problems, query, repair_id, status, undo
from tests.builder import broken_chain, killed_in_a_call, turns
from tests.facade import perform
from tests.home import wait_for
from tests.judging import fixed


def test_a_full_disk_under_the_data_folder_stops_repairs_until_there_is_room(home, small_disk):
    fill = small_disk(home.data.parent)
    home.write(turns())
    daemon = home.daemon()
    daemon.wait_until(sessions=1)
    filler, path = fill(), home.write(broken_chain())
    wait_for(lambda: any("No space left" in waiting["reason"] for waiting in daemon.status()["waiting"]))
    assert path.read_bytes() == bytes(broken_chain())
    filler.unlink()
    wait_for(lambda: (now := daemon.status())["repairs"] == 1 and not now["errors"])
    assert path.read_bytes() == bytes(turns())
    assert daemon.ask("verify")["problems"] == []


@pytest.mark.parametrize("damaged", [broken_chain(), killed_in_a_call()], ids=["rewrite", "append"])
async def test_a_full_disk_under_the_transcripts(home, small_disk, start_service, damaged):
    fill = small_disk(home.projects)
    service, path, filler = await start_service(), home.write(damaged), fill()
    assert "No space left" in (await fix(service, path))["skipped"][0]["reason"]
    assert path.read_bytes() == bytes(damaged)
    assert os.listdir(path.parent) == [path.name]
    filler.unlink()
    await repair_id(service, path)
    assert path.read_bytes() == fixed(damaged)
    assert await problems(service) == []


async def test_a_read_only_transcript_waits_until_it_is_writable(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    path.chmod(0o400)
    await service.catch_up()
    assert [waiting["reason"] for waiting in (await status(service))["waiting"]] == ["it is read-only"]
    assert path.read_bytes() == bytes(broken_chain())
    path.chmod(0o600)
    await service.catch_up()
    assert path.read_bytes() == bytes(turns())
    assert (await status(service))["errors"] == []


@pytest.mark.parametrize(
    ("tear", "healed"),
    [
        (lambda data: data[:-20], ["had lost 1 of its 2 entries, which its other copy held"]),
        (lambda data: data + b'{"v":1,"prev', []),
        (lambda data: data + bytes(99), []),
    ],
    ids=["cut", "half an entry more", "NUL bytes more"],
)
async def test_a_torn_journal_tail_loses_no_repair(home, start_service, log, tear, healed):
    await repair_id(await start_service(), home.write(broken_chain()))
    journal = home.data / "journal.jsonl"
    journal.write_bytes(tear(journal.read_bytes()))
    service = await start_service()
    assert any("torn entry" in line for line in log)
    await repair_id(service, home.write(broken_chain()))
    assert len(await query(service, "SELECT id FROM repair")) == 2
    assert await problems(service) == [f"{journal} {message}" for message in healed]
    assert await problems(service) == []


async def test_a_corrupt_store_holds_up_no_repair_and_rebuild_cures_it(home, start_service):
    service = await start_service()
    await repair_id(service, home.write(broken_chain()))
    await service.store.flush()
    await start_service(close=True)
    for file in (file for file in (home.data / "store").rglob("*") if file.is_file()):
        file.write_bytes(b"garbage" * 99)
    service = await start_service()
    await repair_id(service, home.write(broken_chain()))
    with pytest.raises(RiffdError, match="riffd rebuild"):
        await query(service, "SELECT * FROM repair")
    await perform(service, "rebuild", {})
    assert len(await query(service, "SELECT id FROM repair")) == 2
    assert await problems(service) == []


async def test_an_original_that_has_rotted_in_the_archive_is_saved_again_before_a_repair(home, start_service):
    service, path = await start_service(mode="observe"), home.write(broken_chain())
    await service.catch_up()
    (stored,) = home.data.glob("archive/*/1.zst")
    stored.write_bytes(bytes(stored.stat().st_size))
    repair = await repair_id(service, path)
    await perform(service, "undo", {"repair_id": repair})
    assert path.read_bytes() == bytes(broken_chain())


@pytest.mark.parametrize(
    ("pattern", "healed", "expected"), [("journal.jsonl", True, "was damaged"), ("journal*.jsonl", False, "is damaged")]
)
async def test_a_damaged_line_in_the_journal_costs_no_undo_data(home, start_service, pattern, healed, expected):
    service, path = await start_service(), home.write(broken_chain())
    repair = await repair_id(service, path)
    path.write_bytes(bytes(turns(1)))
    for journal in home.data.glob(pattern):
        journal.write_bytes(journal.read_bytes().replace(b"outcome", b"outcomf"))
    (shown,) = (await perform(service := await start_service(), "repairs", {"repair_id": repair}))["repairs"]
    assert shown["diff"]
    first = (await perform(service, "verify", {}))["problems"][0]
    assert expected in first["message"]
    assert first["healed"] is healed


async def test_two_undos_at_once_take_a_repair_back_once(home, start_service):
    damaged = bytes(turns(2)) + b'{"parentUuid":"x","ty'
    repair = await repair_id(service := await start_service(), path := home.write(damaged))
    async with anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(undo, service, repair)
    assert path.read_bytes() == damaged


async def test_without_hard_links_a_rewrite_is_given_up_once_and_export_works(home, start_service, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    service, path = await start_service(), home.write(broken_chain())
    await service.catch_up()
    assert "hard link" in (await status(service))["waiting"][0]["reason"]
    assert os.listdir(home.project) == [path.name]
    await service.worker.work()
    assert not service.worker.candidates
    await about(service, "export", path, output=str(home.path / "copy"))
    assert (home.path / "copy").read_bytes() == path.read_bytes() == bytes(broken_chain())


async def test_a_transcript_that_another_riffd_is_repairing_is_left_to_it(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    with open_file(path) as file:
        writing.lock(file)
        assert (await fix(service, path))["skipped"][0]["reason"] == "another riffd is repairing it"
    assert path.read_bytes() == bytes(broken_chain())
