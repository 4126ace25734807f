"""A restore brings back all that belongs to a session, where the client of this machine finds it."""

import json
import os
import shutil
import time
import tracemalloc

import pytest
from msgspec.structs import force_setattr

from riffd.base.errors import RiffdError
from riffd.editing.restore import Mtimes
from tests.acting import about, problems, undo
from tests.builder import line_of, turns
from tests.home import Home, wait_for
from tests.projects import folder_of, listed, put, restore_all, session_in, side_files, tree, with_a_backup

pytestmark = pytest.mark.slow

DAY = 86400


def age_of(path):
    return (time.time() - path.stat().st_mtime) / DAY


async def test_every_side_file_and_the_memory_come_back(home, start_service):
    files = side_files(home, path := session_in(home, home.path / "app", slug="calm-green-fox"))
    files[-3].chmod(0o755)
    await (service := await start_service()).catch_up()
    before = tree(home.client)
    shutil.rmtree(home.client)
    assert set((await about(service, "restore", path.stem))["restored"]) == set(map(str, [path, *files]))
    assert tree(home.client) == before
    assert files[-3].stat().st_mode & 0o777 == 0o755
    assert await problems(service) == []


@pytest.mark.parametrize("rest", ["is there", "is gone too"])
async def test_a_note_that_was_deleted_earlier_stays_deleted(home, start_service, rest):
    path = session_in(home, home.path / "app")
    wrong, lost, other = (put(path.parent / f"memory/{name}.md", b"NOTE") for name in ("wrong", "lost", "other"))
    await (service := await start_service()).catch_up()
    wrong.unlink()
    await service.catch_up()
    force_setattr(service.catalog.at(str(wrong)), "gone_at", time.time() - DAY)
    for each in (path, lost, *[other] * (rest == "is gone too")):
        each.unlink()
    await about(service, "restore", path)
    assert sorted(path.parent.glob("memory/*")) == [lost, other]


def test_a_running_daemon_archives_side_files_that_come_before_and_after_their_session(home):
    daemon, session = home.daemon(), "11111111-1111-4111-8111-111111111111"
    early = put(home.client / "file-history" / session / "0a@v1", b"EARLY")
    home.write(turns(), f"{session}.jsonl")
    daemon.wait_until(sessions=1)
    late = put(home.client / "tasks" / session / "1.json", b"LATE")
    wait_for(lambda: len(list(home.data.glob("archive/*/index.json"))) == 3)
    early.unlink()
    late.unlink()
    assert set(home.riffd("restore", "--json", session).json["restored"]) == {str(early), str(late)}


@pytest.mark.parametrize("how", ["forget", "exclude"])
async def test_forget_and_exclude_cover_every_side_file(home, start_service, how):
    side_files(home, path := session_in(home, home.path / "app", slug="calm-green-fox"))
    await (service := await start_service(exclude=[str(home.path / "app")] * (how == "exclude"))).catch_up()
    if how == "forget":
        await about(service, "forget", path)
    await (await start_service(exclude=service.settings.exclude)).catch_up()
    assert list((home.data / "archive").iterdir()) == []


async def test_the_memory_stays_while_another_session_uses_it(home, start_service):
    path, _ = session_in(home, home.path / "app"), session_in(home, home.path / "app")
    memory = put(path.parent / "memory/MEMORY.md", b"REMEMBER")
    await (service := await start_service()).catch_up()
    await about(service, "forget", path)
    assert service.catalog.at(str(memory)).versions


@pytest.mark.parametrize(("latest", "days", "age"), [(0.1, 30, 0.1), (20, 30, 20), (45, 30, 29), (3, 2, 1.5)])
async def test_an_old_session_is_safe_from_the_sweep_and_behind_the_latest(home, start_service, latest, days, age):
    old, other = (session_in(home, home.path / "app", age=each * DAY) for each in (60, latest))
    put(home.client / "settings.json", json.dumps({"cleanupPeriodDays": days}).encode())
    await (service := await start_service()).catch_up()
    old.unlink()
    await about(service, "restore", old)
    assert age_of(old) == pytest.approx(age, abs=0.01)
    assert (old.stat().st_mtime < other.stat().st_mtime) == (latest < days)
    assert [each["id"] for each in await listed(service)] == [other.stem, old.stem]


@pytest.mark.parametrize("order", ["at once", "oldest first", "newest first"])
async def test_restored_sessions_keep_their_order(home, start_service, order):
    paths = [session_in(home, home.path / "app", age=days * DAY) for days in (50, 40)]
    await (service := await start_service()).catch_up()
    shutil.rmtree(home.projects)
    if order == "at once":
        await restore_all(service)
    for path in {"oldest first": paths, "newest first": paths[::-1]}.get(order, []):
        await about(service, "restore", path)
    assert sorted(paths, key=os.path.getmtime) == paths
    assert age_of(paths[0]) < 1


async def test_all_of_a_project_and_its_subfolders_go_to_another(home, start_service):
    old, new = home.path / "app", home.path / "shop"
    top, inner, other = (session_in(home, each, with_a_backup()) for each in (old, old / "lib", home.path / "apple"))
    kept, data = session_in(home, old), top.read_bytes()
    await (service := await start_service()).catch_up()
    for path in (top, inner, other):
        path.unlink()
    dry = await restore_all(service, project=str(old), to=str(new), dry_run=True)
    assert list(tree(home.projects)) == [f"{kept.parent.name}/{kept.name}"]
    done = await restore_all(service, project=str(old), to=str(new))
    places = {str(folder_of(home, new) / top.name), str(folder_of(home, new / "lib") / inner.name)}
    assert {each["path"] for each in dry["sessions"]} == {each["path"] for each in done["sessions"]} == places
    assert (folder_of(home, new) / top.name).read_bytes() == data.replace(b'/app/src"', b'/shop/src"')
    assert [each["path"] for each in (await restore_all(service))["sessions"]] == [str(other)]


async def test_a_session_that_is_there_is_not_copied_to_another_project(home, start_service):
    service, path = await start_service(), session_in(home, home.path / "app")
    with pytest.raises(RiffdError, match="`riffd move`"):
        await about(service, "restore", path, to=str(home.path / "shop"))


async def test_one_damaged_copy_does_not_stop_the_others(home, start_service):
    damaged, whole = session_in(home, home.path / "app"), session_in(home, home.path / "app")
    await (service := await start_service()).catch_up()
    shutil.rmtree(home.projects)
    next(home.data.glob(f"archive/{damaged.stem}*/1.zst")).write_bytes(b"rot")
    result = await restore_all(service)
    assert [each["path"] for each in result["skipped"]] == [str(damaged)]
    assert whole.exists()


@pytest.mark.parametrize("old_home", ["gone", "still there"])
def test_a_data_folder_is_enough_for_another_user_on_a_new_machine(home, old_home):
    alice, bob = Home(home.path / "alice"), Home(home.path / "bob")
    side_files(alice, path := session_in(alice, alice.path / "app", slug="calm-green-fox"))
    shared = session_in(alice, "/srv/site")
    alice.riffd("run", "--once")
    expected = {name.replace("-alice-", "-bob-"): data for name, data in tree(alice.client).items()}
    shutil.copytree(alice.data, bob.data)
    if old_home == "gone":
        shutil.rmtree(alice.path)
    restored = bob.riffd("restore", "--all", "--json")
    assert tree(bob.client) == expected
    projects = {each["id"]: each["project"] for each in bob.riffd("sessions", "--json").json["sessions"]}
    assert projects == {path.stem: str(bob.path / "app"), "agent-a1": str(bob.path / "app"), shared.stem: "/srv/site"}
    assert len(restored.json["sessions"]) == 2
    assert alice.path.exists() == (old_home != "gone")
    assert "Nothing to restore" in bob.riffd("restore", "--all").out
    assert bob.riffd("verify").code == 0


def test_a_folder_that_was_named_for_one_run_gets_its_session_back(home):
    path = put(home.path / "elsewhere/p/notes.jsonl", turns())
    home.riffd("run", "--once", "--watch", path.parents[1])
    path.unlink()
    assert home.riffd("restore", "notes").code == 0
    assert path.exists()


@pytest.mark.parametrize("arguments", [[], ["--all", "a"], ["--all", "--version", "1"]])
def test_a_restore_that_makes_no_sense_is_a_usage_error(home, arguments):
    assert home.riffd("restore", *arguments).code == 2


@pytest.mark.parametrize("lines_left", [0, 1])
async def test_replacing_a_large_file_holds_little_of_it_in_memory(home, start_service, lines_left):
    transcript = turns(1)
    for _ in range(400):
        transcript.user(os.urandom(50_000).hex())
    service, path = await start_service(), home.write(data := bytes(transcript))
    await service.backlog.read_everything()
    path.write_bytes(cut := line_of(transcript.records[0]) * lines_left)
    await service.backlog.read_everything()
    plan = service.restorer.plan(entry := service.catalog.at(str(path)), entry.version(1), None, force=True)
    tracemalloc.start()
    await service.restorer.restore(plan, Mtimes(service.catalog))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert path.read_bytes() == data
    assert peak < len(data) / 3
    await undo(service, next(iter(service.journal.changes)))
    assert path.read_bytes() == cut


async def test_side_files_are_no_longer_archived_once_their_project_is_excluded(home, start_service):
    files = side_files(home, session_in(home, home.path / "app", slug="calm-green-fox"))
    await (await start_service()).catch_up()
    for path in files:
        path.write_bytes(b"PRIVATE")
    await (service := await start_service(exclude=[str(home.path / "app")])).catch_up()
    assert [path for path in files if len(service.catalog.at(str(path)).versions) > 1] == []


async def test_forget_erases_the_memory_of_a_project_that_its_last_session_has_left(home, start_service):
    put((path := session_in(home, home.path / "app")).parent / "memory/MEMORY.md", b"REMEMBER")
    await (service := await start_service()).catch_up()
    os.renames(path, home.projects / "-shop" / path.name)
    await service.catch_up()
    await about(service, "forget", path.stem)
    assert service.catalog.entries == {}


@pytest.mark.parametrize("old_memory", ["gone", "still there"])
async def test_another_project_gets_a_copy_of_the_memory_and_keeps_its_own(home, start_service, old_memory):
    first, second = session_in(home, home.path / "app"), session_in(home, home.path / "app")
    notes = [put(first.parent / "memory" / name, b"OLD") for name in ("MEMORY.md", "topic.md")]
    own = put(folder_of(home, home.path / "shop") / "memory/MEMORY.md", b"OWN")
    await (service := await start_service()).catch_up()
    for path in (first, second, *notes * (old_memory == "gone")):
        path.unlink()
    (note,) = (await about(service, "restore", first, to="~/shop"))["notes"]
    await about(service, "restore", second)
    assert note.startswith(f"{own} exists and stays")
    assert tree(own.parent) == {"MEMORY.md": b"OWN", "topic.md": b"OLD"}
    assert all(path.exists() for path in notes)


async def test_restored_sessions_take_their_places_around_one_that_is_there(home, start_service):
    paths = [session_in(home, home.path / "app", age=days * DAY) for days in (20, 10, 1)]
    await (service := await start_service()).catch_up()
    for path in paths[::2]:
        path.unlink()
    await restore_all(service)
    assert sorted(paths, key=os.path.getmtime) == paths


async def test_an_export_that_cannot_be_written_names_the_file_that_was_asked_for(home, start_service):
    output = str(home.path / "missing" / "session.jsonl")
    with pytest.raises(FileNotFoundError) as raised:
        await about(await start_service(), "export", home.write(turns()), output=output)
    assert raised.value.filename == output
