"""A session is a conversation, wherever its copies are."""

import json
import os
import shutil
import subprocess

import pytest

from riffd.base.errors import RiffdError
from riffd.storage.journal import now
from riffd.storage.tombstones import Forgotten
from tests.acting import about, append, exported, problems, query, repair_id, undo
from tests.builder import broken_chain, line_of, turns
from tests.editing.killing import killed_at_each_step
from tests.facade import perform
from tests.home import Home, wait_for
from tests.judging import fixed
from tests.old_data import FOLDER
from tests.projects import listed, put, restore_all, session_in, tree


def copy_to(path, project):
    return put(path.parents[1] / project / path.name, path.read_bytes())


def prompt(text):
    return line_of({"type": "last-prompt", "lastPrompt": text})


@pytest.mark.parametrize("repaired", ["the original", "the copy", "neither"])
async def test_a_copy_and_a_delete_are_one_session(home, start_service, repaired):
    service, path = await start_service(mode="observe"), session_in(home, "/app", broken_chain)
    damaged = path.read_bytes()
    await service.catch_up()
    repair = await repair_id(service, path) if repaired == "the original" else None
    copy = copy_to(path, "-shop")
    await service.catch_up()
    repair = await repair_id(service, copy) if repaired == "the copy" else repair
    path.unlink()
    await service.catch_up()
    assert [entry.path for entry in service.catalog.entries.values()] == [str(copy)]
    assert await query(service, "SELECT VALUE path FROM session") == [str(copy)]
    if repair:
        await undo(service, repair)
    assert copy.read_bytes() == damaged
    assert await problems(service) == []


async def test_an_undo_reaches_a_copy_that_has_repairs_of_its_own(home, start_service):
    service, path = await start_service(), session_in(home, "/app", broken_chain)
    damaged, copy = path.read_bytes(), copy_to(path, "-shop")
    repair = await repair_id(service, path)
    await service.catch_up()
    path.unlink()
    await undo(service, repair)
    await service.catch_up()
    assert copy.read_bytes() == damaged
    assert len(await listed(service)) == 1


async def test_an_undo_finds_a_transcript_that_moved_unseen(home, start_service):
    path = session_in(home, "/app", broken_chain)
    damaged, repair = path.read_bytes(), await repair_id(await start_service(), path)
    moved = path.parent.rename(home.projects / "-shop") / path.name
    await undo(service := await start_service(), repair)
    assert moved.read_bytes() == damaged
    assert await exported(service, path) == damaged


@pytest.mark.parametrize("seen", [True, False])
async def test_an_id_is_enough_for_copies_that_are_versions_of_each_other(home, start_service, seen):
    service, path = await start_service(), session_in(home, "/app")
    append(ahead := copy_to(path, "-shop"), prompt("ahead"))
    if seen:
        await service.catch_up()
        assert [(each["path"], each["copies"]) for each in await listed(service)] == [(str(ahead), [str(path)])]
    assert (await about(service, "explain", path.stem[:8]))["path"] == str(ahead)


async def test_copies_that_went_different_ways_are_both_kept_and_listed(home, start_service):
    service, path = await start_service(), session_in(home, "/app")
    append(copy := copy_to(path, "-shop"), prompt("there"))
    append(path, prompt("here"))
    await service.catch_up()
    with pytest.raises(RiffdError, match="matches 2 sessions"):
        await about(service, "explain", path.stem)
    data = path.read_bytes()
    path.unlink()
    await service.catch_up()
    assert len(await listed(service)) == 2
    assert await exported(service, path) == data
    assert (await about(service, "explain", path.stem))["path"] == str(copy)


async def test_forget_reaches_every_copy_but_no_namesake(home, start_service):
    service, path = await start_service(), session_in(home, "/app")
    copy_to(path, "-shop")
    one, namesake = (put(home.projects / name / "notes.jsonl", turns(2)) for name in ("-a", "-b"))
    await service.catch_up()
    await about(service, "forget", path)
    await about(service, "forget", one)
    copy_to(path, "-later")
    put(home.projects / "-later/agent-1a.jsonl", turns(1, session=path.stem, isSidechain=True))
    await service.catch_up()
    assert [entry.path for entry in service.catalog.entries.values()] == [str(namesake)]


async def test_copying_over_a_file_does_not_grow_the_archive(home, start_service):
    service, path = await start_service(), home.write(data := bytes(turns(20)))
    await service.catch_up()
    for size in (0, 5000, 9000, 100, len(data) - 1):
        for written in (data[:size], data):
            path.write_bytes(written)
            await service.backlog.read_everything()
    assert [path.name for path in home.data.glob("archive/*/*.zst")] == ["1.zst"]
    assert await exported(service, path) == data
    assert await problems(service) == []


async def test_a_version_is_not_dropped_as_a_duplicate_of_a_damaged_one(home, start_service):
    service, path = await start_service(), home.write(data := bytes(turns()))
    await service.backlog.read_everything()
    path.write_bytes(data[:100])
    await service.backlog.read_everything()
    (first,) = home.data.glob("archive/*/1.zst")
    first.write_bytes(bytes(first.stat().st_size))
    path.write_bytes(data)
    await service.backlog.read_everything()
    path.unlink()
    assert await exported(service, path) == data


async def test_two_files_that_take_turns_in_one_place_are_kept_a_bounded_number_of_times(home, start_service):
    service, path = await start_service(), home.write(b"")
    contents = [bytes(turns(2, cwd=cwd)) for cwd in ("/a", "/b")]
    for data in contents * 5:
        path.write_bytes(data)
        await service.backlog.read_everything()
    assert len(service.catalog.at(str(path)).versions) == 4
    assert [await exported(service, path, version=number) for number in (1, 2)] == contents
    assert await problems(service) == []


def test_a_project_folder_that_is_a_symlink_is_watched_once(home):
    home.projects.mkdir(parents=True)
    daemon, first = home.daemon(), put(home.path / "disk/sessions/first.jsonl", broken_chain())
    for name, target in (("-app", first.parent), ("-alias", first.parent), ("-above", home.path)):
        (home.projects / name).symlink_to(target)
    put(home.path / "unrelated.jsonl", broken_chain())
    daemon.wait_until(sessions=1, repairs=1)
    put(first.with_name("second.jsonl"), turns(1))
    daemon.wait_until(sessions=2)
    assert home.riffd("scan", "--json").json["files"] == 2


async def test_a_linked_project_folder_is_excluded_by_its_link(home, start_service):
    home.projects.mkdir(parents=True)
    home.project.symlink_to(put(home.path / "disk/notes.jsonl", turns(cwd="/other")).parent)
    await (service := await start_service(exclude=["/home/dev/app"])).catch_up()
    assert await listed(service) == []


def test_the_daemon_follows_a_watched_symlink_that_is_pointed_elsewhere(home):
    first, second = (put(home.path / name / "-app" / f"{name}.jsonl", turns()) for name in ("first", "second"))
    home.client.mkdir()
    home.projects.symlink_to(first.parents[1])
    (daemon := home.daemon()).wait_until(sessions=1)
    home.projects.unlink()
    home.projects.symlink_to(second.parents[1])
    wait_for(lambda: daemon.status()["folders"] == [{"path": str(second.parents[1]), "state": "watched"}])
    daemon.wait_until(sessions=2)
    first.unlink()
    assert daemon.ask("restore", session="first", cwd="/")["path"] == str(second.with_name(first.name))


def unpack_the_releases_data(home):
    """Its paths are those of a home that is gone. Returns the one transcript that is in this one."""
    shutil.rmtree(home.data.parent, ignore_errors=True)
    home.data.parent.mkdir()
    released = FOLDER / "journal1-archive1-schema1.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xzf", released, "-C", home.data.parent], check=True)
    return home.write(turns(), "repaired.jsonl")


@pytest.mark.timeout(1200)
@pytest.mark.slow
async def test_the_first_start_on_the_releases_data_survives_a_kill_at_any_step(home, start_service):
    path = unpack_the_releases_data(home)
    origin = json.loads((home.data / "format.json").read_text())["origin"]
    for steps in killed_at_each_step(home, "sessions"):  # noqa: B007
        service = await start_service(mode="observe")
        assert service.data.origin == origin
        assert sorted(each["id"] for each in await listed(service)) == ["deleted", "repaired", "undone"]
        assert await exported(service, "deleted") == bytes(turns(2))
        await undo(service, (await perform(service, "repairs", {"session": "repaired"}))["repairs"][0]["id"])
        assert path.read_bytes() == bytes(broken_chain())
        assert [damage for damage in service.data.damage.unseen if not damage.healed] == []
        await start_service(close=True)
        unpack_the_releases_data(home)
    assert steps > 5


async def test_the_releases_data_folder_works_in_another_home(home, start_service):
    path = unpack_the_releases_data(home)
    await (service := await start_service(mode="observe")).catch_up()
    old_path = "/tmp/riffd-example/.claude/projects/-home-dev-app/repaired.jsonl"
    (repair,) = (await perform(service, "repairs", {"session": old_path}))["repairs"]
    await undo(service, repair["id"])
    assert path.read_bytes() == bytes(broken_chain())
    await restore_all(service)
    expected = {"repaired.jsonl", "undone.jsonl", "deleted.jsonl", "deleted/tool-results/b1.txt"}
    assert set(tree(home.project)) == expected
    assert await query(service, "count(SELECT 1 FROM session)") == 3
    assert await problems(service) == []


def test_a_servers_rows_are_not_doubled_when_the_home_moves(home, server):
    old, new = Home(home.path / "old"), Home(home.path / "new")
    settings = {f"RIFFD_DATABASE__{name.upper()}": value for name, value in server.settings.items()}
    path = session_in(old, "/app", broken_chain)
    damaged = path.read_bytes()
    old.riffd("run", "--once", **settings)
    os.rename(old.path, new.path)
    new.riffd("run", "--once", **settings)
    moved = new.projects / "-app" / path.name
    assert new.riffd("query", "--json", "SELECT VALUE path FROM session", **settings).json == [str(moved)]
    assert moved.read_bytes() == fixed(damaged)


async def test_a_forgotten_session_that_was_archived_again_is_named_and_no_longer_followed(home, start_service):
    service, path = await start_service(), session_in(home, "/app")
    await service.catch_up()
    service.journal.record(Forgotten(now(), f"/moved/projects/-app/{path.name}", (), ()))
    before = path.read_bytes()
    append(path, prompt("private"))
    await (service := await start_service()).catch_up()
    assert await exported(service, path) == before
    assert ".jsonl` erases it" in service.problems.current[f"forgetting {path}"]
