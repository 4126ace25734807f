import shutil

import pytest

from riffd.base.errors import RiffdError
from tests.acting import about, exported, problems
from tests.builder import broken_chain, line_of, turns
from tests.facade import perform


async def test_forget_reaches_a_sync_tools_copies_and_the_duplicates(home, start_service):
    doubled = bytes(turns()) + line_of(turns().records[0])
    service, path = await start_service(), home.write(doubled)
    home.write(doubled, f"{path.stem}.sync-conflict-20260301-090000-ABCDEFG.jsonl")
    home.write(doubled, f"../.stversions/{path.parent.name}/{path.stem}~20260301-090000.jsonl")
    await service.catch_up()
    await service.store.flush()
    await about(service, "forget", path.stem)
    home.write(doubled, f"{path.stem} (conflicted copy 2026-03-02).jsonl")
    await service.catch_up()
    assert (await perform(service, "search", {"query": "USER_1", "everything": True}))["total"] == 0
    assert list(home.data.rglob(f"*{path.stem}*")) == []


def test_a_forget_can_be_lifted(home):
    path = home.write(broken_chain())
    home.riffd("forget", path)
    assert home.riffd("run", "--once", "--json").json["sessions"] == 0
    assert home.riffd("forget", "--lift", "--json", path.stem[:8]).json["path"] == str(path)
    assert home.riffd("run", "--once", "--json").json == {"sessions": 1, "repairs": 1, "issues_open": 0}
    assert home.riffd("verify").code == 0
    assert "no forgotten session" in home.riffd("forget", "--lift", path).err


async def test_a_session_is_forgotten_again_after_a_lift(home, start_service):
    service, path = await start_service(), home.write(turns())
    await service.catch_up()
    await about(service, "forget", path)
    await about(service, "lift", path)
    assert await exported(await start_service(), path) == bytes(turns())
    await about(service := await start_service(), "forget", path)
    await service.catch_up()
    assert list((home.data / "archive").iterdir()) == []
    assert await problems(service) == []


async def test_restore_brings_back_no_conflict_copy(home, start_service):
    service, path = await start_service(), home.write(turns())
    home.write(turns(4), f"{path.stem}.sync-conflict-20260301-090000-ABCDEFG.jsonl")
    await service.catch_up()
    shutil.rmtree(home.project)
    assert (await about(service, "restore", path.stem))["restored"] == [str(path)]


async def test_a_repaired_copy_does_not_bring_a_forgotten_session_back(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    await about(service, "forget", path)
    with pytest.raises(RiffdError, match="was forgotten"):
        await perform(service, "copy", {"targets": [str(path)], "cwd": "/"})
    assert list(home.project.iterdir()) == [path]
