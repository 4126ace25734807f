"""Promise 7: when riffd's own records are damaged, it keeps the most data, says so, and heals from what is intact."""

import shutil

import pytest

from riffd.base.errors import RiffdError
from tests.acting import about, append, exported, problems, query, repair_id, undo
from tests.builder import broken_chain, line_of, turns
from tests.facade import perform
from tests.home import wait_for

pytestmark = pytest.mark.slow

JOURNALS = ("journal.jsonl", "journal.spare.jsonl")


def flip(path, position=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 1
    path.write_bytes(data)


def only(home, pattern):
    (path,) = home.data.glob(pattern)
    return path


def later_turns(count):
    return b"".join(map(line_of, turns(count).records[5:]))


async def verdicts(service):
    return {(each["part"], each["healed"]) for each in (await perform(service, "verify", {}))["problems"]}


@pytest.mark.parametrize("harm", [flip, lambda path: path.write_bytes(path.read_bytes()[:50]), lambda p: p.unlink()])
async def test_a_damaged_copy_is_healed_unasked_before_the_client_deletes_the_transcript(home, start_service, harm):
    path = home.write(turns())
    await (await start_service()).catch_up()
    harm(only(home, "archive/*/1.zst"))
    await (service := await start_service()).catch_up()
    path.unlink()
    assert await exported(service, path, version=1) == bytes(turns())
    assert await verdicts(service) == {("archive", True)}
    assert await problems(service) == []


async def test_an_append_does_not_hide_a_flipped_byte(home, start_service):
    service, path = await start_service(), home.write(turns(1))
    await service.catch_up()
    await service.store.flush()
    flip(only(home, "archive/*/1.zst"))
    append(path, later_turns(3))
    await service.scheduler.follow_now(str(path))
    await service.catch_up()
    path.unlink()
    assert await exported(service, path) == bytes(turns(3))
    assert await verdicts(service) == {("archive", True)}


async def test_a_copy_that_cannot_be_healed_is_named_every_time_with_what_is_intact(home, start_service):
    service, path = await start_service(), home.write(turns(1))
    await service.catch_up()
    path.write_bytes(bytes(turns(0).turn(8).turn(9)))
    await service.catch_up()
    path.unlink()
    flip(only(home, "archive/*/2.zst"))
    with pytest.raises(RiffdError, match="`--version 1` is intact"):
        await exported(service, path)
    for _ in range(2):
        assert ("archive", False) in await verdicts(service)
    await (service := await start_service(archive={"max_days": 1e-9})).catch_up()
    assert await exported(service, path, version=1) == bytes(turns(1))


@pytest.mark.parametrize("lost", [["index.json"], ["index.json", "index.spare.json"]])
@pytest.mark.parametrize(
    "fate", [lambda path: path.write_bytes(bytes(turns(1)) + later_turns(2)), lambda p: p.unlink()]
)
async def test_a_lost_index_cuts_nothing_off_the_archive(home, start_service, lost, fate):
    service, path = await start_service(), home.write(turns(1))
    await service.catch_up()
    append(path, later_turns(10))
    await service.catch_up()
    for name in lost:
        only(home, f"archive/*/{name}").write_bytes(b"")
    fate(path)
    await (service := await start_service()).catch_up()
    assert await exported(service, path.stem, version=1) == bytes(turns(10))
    assert await verdicts(service) == {("archive", True)}


async def test_an_index_that_was_rolled_back_overwrites_no_later_version(home, start_service):
    service, path = await start_service(), home.write(turns(1))
    await service.catch_up()
    old = {index: index.read_bytes() for index in home.data.glob("archive/*/index*")}
    path.write_bytes(second := bytes(turns(0).turn(7)))
    await service.catch_up()
    for index, data in old.items():
        index.write_bytes(data)
    path.write_bytes(bytes(turns(0).turn(8)))
    await (service := await start_service()).catch_up()
    assert await exported(service, path, version=2) == second


async def test_an_index_with_one_digit_changed_is_not_believed(home, start_service):
    path = home.write(turns())
    await (await start_service()).catch_up()
    path.unlink()
    index = only(home, "archive/*/index.json")
    flip(index, index.read_bytes().index(b'"size":') + 7)
    assert await exported(await start_service(), path) == bytes(turns())


def shift_the_splice(journal):
    flip(journal, journal.read_bytes().index(b'"splices":[[') + 13)


async def test_an_entry_whose_hash_is_wrong_is_healed_from_the_spare(home, start_service):
    repair = await repair_id(await start_service(), path := home.write(broken_chain()))
    shift_the_splice(home.data / "journal.jsonl")
    await undo(service := await start_service(), repair)
    assert path.read_bytes() == bytes(broken_chain())
    assert await verdicts(service) == {("journal", True)}


def test_undo_refuses_an_entry_that_is_wrong_in_both_copies(home):
    repair = home.riffd("fix", "--json", path := home.write(broken_chain())).json["repairs"][0]["id"]
    for journal in home.data.glob("journal*.jsonl"):
        shift_the_splice(journal)
    ran = home.riffd("undo", repair)
    assert path.read_bytes() == bytes(turns())
    assert ran.code == 1
    assert "is damaged" in ran.err


@pytest.mark.parametrize("pattern", ["archive/*/patch-*", "archive/*/2.zst"])
async def test_undo_data_and_the_repaired_version_heal_each_other(home, start_service, pattern):
    await repair_id(service := await start_service(), path := home.write(broken_chain()))
    path.unlink()
    only(home, pattern).write_bytes(b"")
    assert await verdicts(service) == {("archive", True)}
    assert await problems(service) == []


@pytest.mark.parametrize("name", JOURNALS)
@pytest.mark.parametrize("is_running", [True, False])
async def test_an_emptied_journal_is_healed_and_named(home, start_service, name, is_running):
    first = await repair_id(service := await start_service(), path := home.write(broken_chain()))
    (home.data / name).write_bytes(b"")
    await repair_id(service if is_running else await start_service(), home.write(broken_chain()))
    await undo(service := await start_service(), first)
    assert path.read_bytes() == bytes(broken_chain())
    assert await verdicts(service) == {("journal", True)}


def test_with_the_whole_journal_lost_verify_blames_it_and_rebuild_keeps_the_last_trace(home):
    home.riffd("fix", path := home.write(broken_chain()))
    for journal in home.data.glob("journal*.jsonl"):
        journal.write_bytes(b"")
    assert "rebuild" not in home.riffd("verify").out
    home.riffd("rebuild")
    assert {each["part"] for each in home.riffd("verify", "--json").json["problems"]} == {"journal"}
    assert home.riffd("query", "--json", "SELECT VALUE rules FROM repair").json == [["broken-chain"]]
    assert home.riffd("export", "--from-database", path).out.encode() == bytes(turns())


async def test_a_damaged_order_to_forget_deletes_nothing_else(home, start_service):
    service, gone, kept = await start_service(), home.write(turns()), home.write(turns())
    await service.catch_up()
    keys = [service.catalog.at(str(path)).key.encode() for path in (gone, kept)]
    await about(service, "forget", gone)
    kept.unlink()
    for name in JOURNALS:
        (home.data / name).write_bytes((home.data / name).read_bytes().replace(*keys))
    await (service := await start_service()).catch_up()
    assert await exported(service, kept) == bytes(turns())
    assert service.catalog.at(str(gone)) is None


async def test_a_session_that_the_archive_lost_keeps_its_rows_until_it_is_forgotten(home, start_service):
    service, path, other = await start_service(), home.write(turns()), home.write(turns(1))
    await service.catch_up()
    await service.store.flush()
    path.unlink()
    shutil.rmtree(only(home, f"archive/{path.stem}*"))
    service = await start_service()
    await perform(service, "rebuild", {})
    await about(service, "forget", other)
    assert await query(service, "count(SELECT 1 FROM message)") == 15
    assert await verdicts(service) == {("archive", False)}
    await about(service, "forget", path.stem)
    assert await query(service, "count(SELECT 1 FROM message)") == 0
    assert await problems(service) == []


@pytest.mark.parametrize("stop", [15, 9], ids=["stopped", "killed"])
def test_an_edit_in_the_middle_that_an_append_hides_reaches_the_archive(home, stop):
    path, daemon = home.write(turns(40), age=0), home.daemon()
    daemon.wait_until(sessions=1)
    daemon.process.send_signal(19)  # So that it sees the edit and the append as one change.
    with path.open("r+b") as file:
        file.seek(file.read().index(b"USER_20"))
        file.write(b"EDIT")
    append(path, line_of({"type": "mode"}))
    daemon.process.send_signal(18)
    daemon.wait_until(bytes_read=path.stat().st_size)
    daemon.stop(stop)
    if stop == 9:
        home.riffd("run", "--once")
    expected = path.read_bytes()
    path.unlink()
    assert home.riffd("export", path).out.encode() == expected


@pytest.mark.parametrize("part", ["", "archive", "lock", "control.sock"])
def test_a_daemon_whose_data_folder_is_deleted_starts_again_with_sound_records(home, part):
    home.write(turns())
    daemon = home.daemon()
    daemon.wait_until(sessions=1)
    (home.data / part).rename(home.path / "deleted")
    path = home.write(broken_chain())
    wait_for(lambda: daemon.log.count("is ready") == 2)
    daemon.wait_until(sessions=2, repairs=1)
    assert path.read_bytes() == bytes(turns())
    assert home.riffd("status").code == 0
    assert daemon.ask("verify")["problems"] == []


async def test_a_damaged_last_frame_is_kept_when_nothing_else_has_its_bytes(home, start_service):
    service, path = await start_service(), home.write(turns(1))
    await service.catch_up()
    append(path, later_turns(8))
    await service.catch_up()
    await start_service(close=True)
    path.unlink()
    only(home, "archive/*/index.json").write_bytes(b"")
    flip(copy := only(home, "archive/*/1.zst"), -2)
    damaged = copy.read_bytes()
    assert ("archive", False) in await verdicts(await start_service())
    assert only(home, "archive/*/1.damaged-*").read_bytes() == damaged


async def test_a_copy_is_healed_from_a_transcript_that_has_moved(home, start_service):
    path = home.write(turns())
    await (await start_service()).catch_up()
    flip(only(home, "archive/*/1.zst"))
    moved = home.project.rename(home.projects / "-home-dev-shop")
    await (service := await start_service()).catch_up()
    shutil.rmtree(moved)
    assert await exported(service, path.stem, version=1) == bytes(turns())


async def test_pruning_spares_the_only_copy_of_messages_that_were_cut(home, start_service):
    service, path = await start_service(archive={"max_days": 1e-9}), home.write(turns(4))
    await service.catch_up()
    regrown = turns(1)
    regrown._count = 100
    for number in range(5, 12):
        regrown.turn(number)
    path.write_bytes(bytes(regrown))
    await service.catch_up()
    assert await exported(service, path, version=1) == bytes(turns(4))


async def test_pruning_spares_the_older_version_of_a_damaged_one(home, start_service):
    service, path = await start_service(), home.write(turns(2, cwd="/a"))
    await service.catch_up()
    path.write_bytes(bytes(turns(2, cwd="/b")))
    await service.catch_up()
    path.unlink()
    await service.catch_up()
    flip(only(home, "archive/*/2.zst"))
    await perform(service := await start_service(archive={"max_megabytes": 1e-6}), "prune", {})
    assert await exported(service, path, version=1) == bytes(turns(2, cwd="/a"))
