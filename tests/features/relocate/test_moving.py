"""`riffd move` takes a project's sessions along, loses nothing, and can be taken back."""

import shutil
import tempfile
from pathlib import Path

import pytest

from riffd.base.errors import RiffdError
from tests.acting import about, append, problems, query, repair_id, status, undo
from tests.builder import broken_chain, line_of, turns
from tests.editing.killing import killed_at_each_step
from tests.facade import perform
from tests.home import wait_for
from tests.projects import folder_of, listed, move, put, session_in, side_files, tree, with_a_backup


@pytest.fixture
def old(home):
    (project := home.path / "code" / "app").mkdir(parents=True)
    (project / "README").write_text("hello")
    return project


@pytest.fixture
def new(home):
    return home.path / "code" / "shop"


@pytest.mark.parametrize("folder", ["not moved yet", "moved", "moved and linked back"])
async def test_sessions_side_files_and_memory_move_as_they_are(home, start_service, old, new, folder):
    side_files(home, path := session_in(home, old))
    before, mtime = tree(path.parent), path.stat().st_mtime_ns
    if folder != "not moved yet":
        old.rename(new)
    if folder == "moved and linked back":
        old.symlink_to(new)
    result = await move(await start_service(), old, new)
    moved = folder_of(home, new) / path.name
    assert result["moved"] == [{"session": path.stem, "from": str(path), "to": str(moved), "files": 5}]
    assert tree(moved.parent) == before
    assert moved.stat().st_mtime_ns == mtime
    assert not path.parent.exists()
    service = await start_service()
    assert [each["project"] for each in await listed(service)] == [str(new)]
    assert await query(service, "SELECT VALUE project FROM session") == [str(new)] * 2
    assert await problems(service) == []


async def test_subfolders_move_and_projects_of_a_like_name_stay(home, start_service, old, new):
    inner, twin, sibling = (session_in(home, f"{old}{rest}") for rest in ("/src", "-src", "le"))
    memory = put(inner.parent / "memory/MEMORY.md", b"OF BOTH")
    result = await move(await start_service(), old, new)
    assert [each["to"] for each in result["moved"]] == [str(folder_of(home, new / "src") / inner.name)]
    assert all(path.exists() for path in (twin, sibling, memory))
    assert [each["reason"] for each in result["skipped"]] == [f"it is also the memory of {old}-src"]


async def test_a_project_can_move_into_its_own_subfolder_twice(home, start_service, old):
    service, path = await start_service(), session_in(home, old)
    await move(service, old, old / "v2")
    assert (await move(service, old, old / "v2"))["moved"] == []
    assert (folder_of(home, old / "v2") / path.name).exists()


async def test_a_new_name_with_the_same_project_folder_changes_the_project(home, start_service):
    service, path = await start_service(), session_in(home, home.path / "my_app")
    await move(service, home.path / "my_app", home.path / "my-app")
    assert path.exists()
    assert (await listed(service))[0]["project"] == str(home.path / "my-app")


async def test_it_merges_and_overwrites_nothing(home, start_service, old, new):
    free, clashing, theirs = session_in(home, old), session_in(home, old), session_in(home, new)
    put(theirs.with_name(clashing.name), turns(1, cwd=str(new)))
    for project, text in ((old, b"OLD"), (new, b"NEW")):
        put(folder_of(home, project) / "memory/MEMORY.md", text)
        put(folder_of(home, project) / "memory/same.md", b"SAME")
    put(free.parent / "memory/topic.md", b"TOPIC")
    there, mine = tree(theirs.parent), free.read_bytes()
    result = await move(await start_service(), old, new)
    assert tree(theirs.parent) == {**there, free.name: mine, "memory/topic.md": b"TOPIC"}
    assert [each["path"] for each in result["skipped"]] == [str(clashing), str(free.parent / "memory/MEMORY.md")]


async def test_a_live_session_is_skipped_and_moves_later(home, start_service, old, new):
    live, quiet = session_in(home, old), session_in(home, old)
    client, service = home.register_client(live), await start_service()
    result = await move(service, old, new)
    assert [each["session"] for each in result["moved"]] == [quiet.stem]
    assert f"pid {client.pid}" in result["skipped"][0]["reason"]
    client.kill()
    client.wait()
    assert [each["session"] for each in (await move(service, old, new))["moved"]] == [live.stem]


async def test_a_writer_that_riffd_cannot_see_loses_no_line(home, start_service, old, new):
    path = session_in(home, old)
    with path.open("ab", buffering=0) as writer:
        await move(await start_service(), old, new)
        writer.write(b'{"type":"mode"}\n')
    assert (folder_of(home, new) / path.name).read_bytes().endswith(b'{"type":"mode"}\n')


async def test_a_dry_run_changes_nothing(home, start_service, old, new):
    side_files(home, session_in(home, old, with_a_backup()))
    service, before = await start_service(), tree(home.client)
    assert len((await move(service, old, new, dry_run=True))["moved"]) == 1
    assert tree(home.client) == before
    assert service.journal.trail == {}


async def test_deleted_forgotten_and_excluded_sessions_move_and_stay_so(home, start_service, old, new):
    deleted, forgotten, excluded = session_in(home, old), session_in(home, old), session_in(home, old / "private")
    put(excluded.with_suffix("") / "tool-results/b1.txt", b"PRIVATE")
    await (service := await start_service(exclude=[str(each / "private") for each in (old, new)])).catch_up()
    deleted.unlink()
    await about(service, "forget", forgotten)
    result = await move(service, old, new)
    await service.catch_up()
    assert len(result["moved"]) == 3
    assert [entry.path for entry in service.catalog.entries.values()] == [str(folder_of(home, new) / deleted.name)]
    assert (await about(service, "restore", deleted.stem))["project"] == str(new)


async def test_a_subagent_of_the_old_layout_moves_with_its_session(home, start_service, old, new):
    path = session_in(home, old)
    put(path.with_name("agent-1a.jsonl"), turns(1, session=path.stem, isSidechain=True, cwd=str(old)))
    assert [each["files"] for each in (await move(await start_service(), old, new))["moved"]] == [2]


async def test_a_project_folder_on_another_disk_is_copied_to(home, start_service, old, new):
    path = session_in(home, old)
    data, mtime = path.read_bytes(), path.stat().st_mtime_ns
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_disk:
        folder_of(home, new).symlink_to(other_disk)
        await move(service := await start_service(), old, new)
        assert Path(other_disk, path.name).read_bytes() == data
        assert Path(other_disk, path.name).stat().st_mtime_ns == mtime
        assert len(await listed(service)) == 1
    assert not path.exists()


async def test_only_the_folders_of_backups_change_and_undo_takes_it_all_back(home, start_service, old, new):
    side_files(home, path := session_in(home, old, with_a_backup()))
    service, before, data = await start_service(), tree(home.client), path.read_bytes()
    move_id = (await move(service, old, new))["id"]
    assert (folder_of(home, new) / path.name).read_bytes() == data.replace(b'/app/src"', b'/shop/src"')
    assert (await perform(service, "repairs", {}))["repairs"][0]["id"] == move_id
    service = await start_service()
    assert (await undo(service, move_id))["skipped"] == []
    assert tree(home.client) == before
    assert (await listed(service))[0]["project"] == str(old)
    assert "already undone" in (await undo(service, move_id))["skipped"][0]["reason"]


async def test_undo_takes_later_turns_along_and_leaves_the_new_folders_own(home, start_service, old, new):
    path, theirs, service = session_in(home, old), session_in(home, new), await start_service()
    memory = put(theirs.parent / "memory/theirs.md", b"THEIRS")
    move_id = (await move(service, old, new))["id"]
    append(theirs.with_name(path.name), b'{"type":"mode"}\n')
    put(theirs.parent / path.stem / "tool-results/b1.txt", b"LATER")
    await undo(service, move_id)
    assert path.read_bytes().endswith(b'{"type":"mode"}\n')
    assert (path.parent / path.stem / "tool-results/b1.txt").exists()
    assert set(tree(theirs.parent)) == {theirs.name, f"memory/{memory.name}"}


async def test_a_repair_can_be_undone_after_two_moves(home, start_service, old, new):
    service, path = await start_service(), session_in(home, old, with_a_backup(broken_chain))
    damaged, repair = path.read_bytes(), await repair_id(service, path)
    await move(service, old, home.path / "between")
    await move(service, home.path / "between", new)
    assert (await undo(service, repair))["skipped"] == []
    assert (folder_of(home, new) / path.name).read_bytes() == damaged.replace(b'/app/src"', b'/shop/src"')


@pytest.mark.parametrize(
    ("pair", "cause"),
    [(("code/app", "code/app/"), "the same"), (("code/app", "code/app/README"), "not a folder"), (("", "x"), "give")],
)
async def test_bad_folders_are_refused(home, start_service, old, pair, cause):
    with pytest.raises(RiffdError, match=cause):
        await move(await start_service(), *pair, cwd=str(home.path))


async def test_the_folder_of_transcripts_is_no_project(home, start_service, old, new):
    with pytest.raises(RiffdError, match="the folder that the agent worked in"):
        await move(await start_service(), session_in(home, old).parent, new)


@pytest.mark.timeout(1200)
@pytest.mark.slow
async def test_a_move_that_is_killed_at_any_step_is_finished(home, start_service, old, new):
    path = session_in(home, old, with_a_backup())
    put(path.with_suffix("") / "tool-results/b1.txt", b"OUTPUT")
    put(path.parent / "memory/MEMORY.md", b"REMEMBER")
    await (await start_service()).catch_up()
    await start_service(close=True)
    before = tree(path.parent)
    after = {**before, path.name: before[path.name].replace(b'/app/src"', b'/shop/src"')}
    for folder in (home.client, home.data):
        shutil.copytree(folder, f"{folder}.kept")
    for steps in killed_at_each_step(home, "move", old, new):  # noqa: B007
        service = await start_service()
        if service.journal.moves:
            assert tree(folder_of(home, new)) == after
            assert not path.parent.exists()
        else:
            assert tree(path.parent) == before
        await service.backlog.read_everything()
        assert len(service.catalog.entries) == 3
        assert (await listed(service))[0]["project"] == str(new if service.journal.moves else old)
        await start_service(close=True)
        for folder in (home.client, home.data):
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}.kept", folder)
    assert steps > 25


@pytest.mark.parametrize("to", ["code/shop", "work/2026/shop"])
async def test_status_and_explain_name_the_new_place_of_a_renamed_project(home, start_service, old, to):
    path, inner = session_in(home, old), session_in(home, old / "gone too")
    await (await start_service()).catch_up()
    (new := home.path / to).parent.mkdir(parents=True, exist_ok=True)
    old.rename(new)
    (new / "later").write_text("")
    await (service := await start_service()).catch_up()
    missing = (await status(service))["missing_projects"]
    assert [each.pop("is_worktree") for each in missing] == [False, False]
    assert missing == [
        {"project": str(old), "sessions": 1, "moved_to": str(new), "command": f"riffd move {old} {new}"},
        {"project": str(old / "gone too"), "sessions": 1, "moved_to": None, "command": None},
    ]
    assert (await about(service, "explain", path))["resume"] == f"claude --resume {path.stem}"
    assert inner.exists()


async def test_a_new_folder_on_a_deleted_ones_inode_is_no_evidence(home, start_service, old, new):
    session_in(home, old)
    await (service := await start_service()).catch_up()
    (old / "README").unlink()
    old.rename(new)
    assert (await status(service))["missing_projects"][0]["moved_to"] is None


async def test_a_deleted_worktree_points_to_its_main_checkout(home, start_service, old):
    session_in(home, old / ".claude/worktrees/it's")
    await (service := await start_service()).catch_up()
    command = (await status(service))["missing_projects"][0]["command"]
    assert command == f"""riffd move '{old}/.claude/worktrees/it'"'"'s' {old}"""


async def test_the_clients_own_record_of_a_move_is_heeded(home, start_service, old, new):
    path = session_in(home, old)
    old.rename(new)
    append(path, line_of({"type": "relocated", "sessionId": path.stem, "relocatedCwd": str(new)}))
    path.parent.rename(folder_of(home, new))
    await (service := await start_service()).catch_up()
    assert (await about(service, "explain", path.stem))["resume"] == f"cd {new} && claude --resume {path.stem}"
    assert (await status(service))["missing_projects"] == []


def test_the_commands_with_a_daemon(home, old, new):
    path, daemon = session_in(home, old), home.daemon()
    daemon.wait_until(sessions=1)
    wait_for((home.data / "projects.json").exists)
    old.rename(new)
    assert f"riffd move {old} {new}" in home.riffd("status").out
    moved = home.riffd("move", "code/app", "code/shop/")
    assert moved.code == 0
    assert "Moved 1 session to" in moved.out
    assert home.riffd("explain", "--json", path.stem).json["project"] == str(new)
    assert home.riffd("move", old, new).code == 1
    assert home.riffd("repairs", move_id := moved.out.split()[-1]).code == 0
    assert home.riffd("undo", move_id).code == 0
    assert path.exists()
    assert daemon.wait_until(sessions=1)["errors"] == []


async def test_an_excluded_project_does_not_move_to_where_it_would_be_archived(home, start_service, old, new):
    side_files(home, session_in(home, old))
    before = tree(home.client)
    result = await move(await start_service(exclude=[str(old)]), old, new)
    assert [f"add {new} to that setting" in each["reason"] for each in result["skipped"]] == [True, True]
    assert tree(home.client) == before


async def test_a_forgotten_session_moves_again_and_back(home, start_service, old, new):
    service, path = await start_service(), session_in(home, old / "src")
    await about(service, "forget", path)
    await move(service, old, home.path / "between")
    second = await move(service, home.path / "between", new)
    assert (folder_of(home, new / "src") / path.name).exists()
    await undo(service, second["id"])
    assert (folder_of(home, home.path / "between/src") / path.name).exists()


async def test_a_session_that_was_put_in_the_folder_by_hand_moves_too(home, start_service, old, new):
    session_in(home, "/elsewhere").parent.rename(folder_of(home, old))
    (folder_of(home, old) / "memory").symlink_to(home.path)
    result = await move(await start_service(), old, new)
    assert len(result["moved"]) == 1
    assert [each["path"] for each in result["skipped"]] == [str(folder_of(home, old) / "memory")]


@pytest.mark.parametrize("own_backups", [True, False])
async def test_undo_leaves_what_named_the_checkout_before_a_worktree_moved_there(home, start_service, old, own_backups):
    worktree, service = old / ".claude/worktrees/w", await start_service()
    path = session_in(home, worktree, with_a_backup(broken_chain) if own_backups else broken_chain)
    append(path, line_of({"type": "file-history-delta", "backup": {"realParentDir": f"{old}/docs"}}))
    damaged, repair = path.read_bytes(), await repair_id(service, path)
    repaired = path.read_bytes()
    assert (await undo(service, (await move(service, worktree, old))["id"]))["exact"]
    assert path.read_bytes() == repaired
    await move(service, worktree, old)
    await undo(service, repair)
    assert (folder_of(home, old) / path.name).read_bytes() == damaged.replace(b"/.claude/worktrees/w/src", b"/src")
