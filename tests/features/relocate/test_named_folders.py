"""Claude Code uses the folder that CLAUDE_CODE_PROJECT_DIR_NAME names, whatever its working directory is."""

import shutil

import pytest

from riffd.base.errors import RiffdError
from tests.acting import about, undo
from tests.home import Home
from tests.projects import folder_of, listed, move, put, session_in, tree, with_a_backup


@pytest.fixture
def old(home):
    return home.path / "app"


@pytest.fixture
def new(home):
    return home.path / "shop"


def named_session(home, project, name="work"):
    path = session_in(home, project, with_a_backup())
    put(path.parent / "memory/MEMORY.md", b"REMEMBER")
    put(path.with_suffix("") / "tool-results/b1.txt", b"OUTPUT")
    return path.parent.rename(home.projects / name) / path.name


async def test_a_move_leaves_the_files_in_place_and_updates_the_records(home, start_service, old, new):
    before = tree((path := named_session(home, old)).parent)
    result = await move(service := await start_service(), old, new)
    assert [each["to"] for each in result["moved"]] == [str(path)]
    assert tree(path.parent) == {**before, path.name: before[path.name].replace(b'/app/src"', b'/shop/src"')}
    assert [each["project"] for each in await listed(service)] == [str(new)]
    await undo(service, result["id"])
    assert tree(path.parent) == before
    assert [each["project"] for each in await listed(service)] == [str(old)]


async def test_the_other_sessions_of_the_project_still_move(home, start_service, old, new):
    named, usual = named_session(home, old), session_in(home, old)
    await move(await start_service(), old, new)
    assert named.exists()
    assert (folder_of(home, new) / usual.name).exists()


async def test_a_name_that_starts_with_a_dash_is_known_by_the_variable(home, start_service, monkeypatch, old, new):
    monkeypatch.setenv("CLAUDE_CODE_PROJECT_DIR_NAME", "-work")
    path = named_session(home, old, "-work")
    await move(await start_service(), old, new)
    assert path.exists()


async def test_a_named_folder_that_is_a_symlink_keeps_its_sessions(home, start_service, old, new):
    path = named_session(home, old)
    path.parent.symlink_to(path.parent.rename(home.path / "-on-another-disk"))
    await move(await start_service(), old, new)
    assert path.exists()


async def test_a_restore_into_another_project_uses_the_named_folder(home, start_service, old, new):
    before = tree((path := named_session(home, old)).parent)
    await (service := await start_service()).catch_up()
    shutil.rmtree(path.parent)
    assert (await about(service, "restore", path.stem, to=str(new)))["path"] == str(path)
    assert tree(path.parent) == {**before, path.name: before[path.name].replace(b'/app/src"', b'/shop/src"')}
    assert [each["project"] for each in await listed(service)] == [str(new)]


async def test_a_restore_does_not_move_a_session_that_exists(home, start_service, old, new):
    path = named_session(home, old)
    await (service := await start_service()).catch_up()
    with pytest.raises(RiffdError, match="`riffd move`"):
        await about(service, "restore", path.stem, to=str(new))


def test_a_restore_in_a_new_home_uses_the_named_folder(home, tmp_path, old):
    path, other = named_session(home, old), Home(tmp_path)
    home.riffd("run", "--once")
    shutil.copytree(home.data, other.data)
    assert other.riffd("restore", "--all").code == 0
    assert (other.projects / "work" / path.name).exists()
