"""A data folder deletes only what its own journal has ordered away, and never another folder's rows."""

import shutil

import pytest

from riffd.base import system
from tests.acting import about, append, exported, problems, query, repair_id
from tests.builder import broken_chain, killed_in_a_call, line_of, result, turns
from tests.facade import perform

pytestmark = pytest.mark.slow

ROWS = "[count(SELECT 1 FROM session), count(SELECT 1 FROM message), count(SELECT 1 FROM repair)]"


async def filled(home, start_service, database):
    service, path = await start_service(database=database), home.write(broken_chain())
    await repair_id(service, path)
    await service.store.flush()
    await start_service(close=True)
    return path, service.data.origin


async def test_an_empty_data_folder_has_a_new_origin_and_leaves_the_old_rows(home, start_service, server):
    with_text = {**server.settings, "store_text": True}
    path, origin = await filled(home, start_service, with_text)
    shutil.rmtree(home.data)
    path.unlink()
    service = await start_service(database=with_text)
    assert await exported(service, path.stem, from_database=True) == bytes(turns())
    await perform(service, "rebuild", {})
    assert await query(service, ROWS) == [1, 15, 1]
    assert service.data.origin != origin


async def test_a_folder_that_is_put_back_from_a_backup_deletes_no_later_rows(home, start_service, server):
    await filled(home, start_service, server.settings)
    shutil.copytree(home.data, home.path / "backup")
    later, _ = await filled(home, start_service, server.settings)
    later.unlink()
    shutil.rmtree(home.data)
    shutil.copytree(home.path / "backup", home.data)
    await perform(service := await start_service(database=server.settings), "rebuild", {})
    assert await query(service, ROWS) == [2, 30, 2]


@pytest.mark.parametrize("where", ["beside the original", "on another machine"])
async def test_a_copied_folder_is_a_new_origin(home, start_service, database, monkeypatch, where):
    path, origin = await filled(home, start_service, database)
    if where == "on another machine":
        monkeypatch.setattr(system, "machine_id", lambda: "another")
    else:
        shutil.copytree(home.data.parent, home.path / "copy")
        monkeypatch.setenv("XDG_DATA_HOME", str(home.path / "copy"))
    service = await start_service(database=database)
    assert service.data.origin != origin
    assert await problems(service) == []
    await about(service, "forget", path)
    assert await query(service, ROWS) == ([1, 15, 1] if database else [0, 0, 1])


async def test_a_moved_folder_keeps_its_origin(home, start_service, monkeypatch):
    _, origin = await filled(home, start_service, {})
    monkeypatch.setenv("XDG_DATA_HOME", str(home.data.parent.rename(home.path / "moved")))
    assert (await start_service()).data.origin == origin


@pytest.mark.parametrize("operation", ["forget", "rebuild"])
async def test_the_history_of_issues_outlives(home, start_service, database, operation):
    service = await start_service(database=database, mode="observe", elsewhere_seconds=0)
    cured, repaired, _, other = map(home.write, [killed_in_a_call(), broken_chain(), broken_chain(), turns()])
    await service.catch_up()
    await service.store.flush()
    append(cured, line_of(killed_in_a_call().user(result("t2"))))
    await repair_id(service, repaired)
    await service.catch_up()
    before = await query(service, "SELECT * FROM issue")
    assert sorted(row["status"] for row in before) == ["open", "repaired", "resolved"]
    await (about(service, "forget", other) if operation == "forget" else perform(service, "rebuild", {}))
    assert await query(service, "SELECT * FROM issue") == before
    assert await problems(service) == []
