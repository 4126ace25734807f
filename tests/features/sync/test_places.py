"""Where a session goes, and which never go."""

import pytest

from riffd.agents.claude.layout import project_slug
from riffd.base.errors import RiffdError
from riffd.storage.load_settings import load_settings
from tests.builder import line_of, turns
from tests.features.sync.machines import SESSION, run


def with_side_files(machine):
    machine.talk("1")
    machine.write(machine.folder / f"{SESSION}/tool-results/out.txt", "OUTPUT")
    machine.write(machine.folder / "memory/MEMORY.md", "MEMORY")
    machine.write(machine.home.client / f"file-history/{SESSION}/abc@v1", "BACKUP")


def files(machine):
    return sorted(path.name for path in machine.home.client.rglob("*") if path.is_file())


async def test_a_project_outside_the_home_has_the_same_path(a, b, tmp_path):
    a.project = b.project = tmp_path / "srv"
    a.project.mkdir()
    a.talk("1")
    await run(a, b)
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_one_sides_mapping_works_in_both_directions_and_for_memory(group, a):
    b = await group.add("b", sync={"paths": {str(a.home.path): "~/code/"}})
    (b.home.path / "code").mkdir()
    b.project = b.project.rename(b.home.path / "code/app")
    with_side_files(a)
    await run(a, b)
    b.talk("2", b.path(other := f"{SESSION[:-1]}2"))
    b.write(b.folder / "memory/MEMORY.md", "CHANGED")
    await run(b, a)
    assert files(a) == files(b)
    assert a.path(other).exists()
    assert (a.folder / "memory/MEMORY.md").read_text() == "CHANGED"


async def test_a_subagent_without_its_session_and_a_transcript_without_a_folder_are_placed_too(a, b):
    a.talk("1")
    a.write(
        a.folder / "agent-a1.jsonl", bytes(turns(1, session=f"{SESSION[:-1]}7", isSidechain=True, cwd=str(a.project)))
    )
    a.write(a.path(f"{SESSION[:-1]}8"), line_of({"type": "summary", "summary": "TITLE", "leafUuid": SESSION}))
    await run(a, b)
    assert len(b.sessions) == 3


def test_a_mapping_of_relative_folders_is_refused():
    with pytest.raises(RiffdError, match="must start with / or ~/"):
        load_settings(sync={"paths": {"work": "~/code"}})


async def waiting_on(a, b):
    with_side_files(a)
    await run(a)
    a.lose_project()
    b.lose_project()
    await run(b)


async def test_a_session_waits_in_the_archive_until_its_project_appears(a, b):
    await waiting_on(a, b)
    assert files(b) == []
    waiting = {"project": str(a.project), "machine": "a", "sessions": [SESSION], "repository": None, "clones": []}
    assert b.status["waiting_for_project"] == [waiting]
    assert [each["id"] for each in (await b.ask("search", query="ASK_1", everything=True))["sessions"]] == [SESSION]
    a.talk("2")
    await run(a, b)
    b.project.mkdir()
    await run(b)
    assert files(b) == files(a)
    assert b.path().read_bytes() == a.path().read_bytes()
    assert b.status["waiting_for_project"] + b.status["waiting"] == []
    assert len((await b.ask("sessions"))["sessions"]) == 1


async def test_restore_puts_a_waiting_session_in_any_project_and_it_goes_on_syncing(a, b):
    await waiting_on(a, b)
    b.project = b.home.path / "elsewhere"
    b.project.mkdir()
    await b.ask("restore", session=SESSION, cwd="/", to=str(b.project))
    b.talk("2")
    await run(b, a)
    a.talk("3")
    await run(a, b)
    assert b.path().read_bytes().count(b"ASK_") == 3
    assert a.copies + b.copies == []
    assert b.status["waiting_for_project"] == []
    assert (b.folder / "memory/MEMORY.md").read_text() == "MEMORY"


async def test_memory_goes_on_syncing_after_one_side_moved_the_project(a, b):
    with_side_files(a)
    await run(a, b)
    old, a.project = a.project, a.project.rename(a.home.path / "shop")
    await a.ask("move", old=str(old), new=str(a.project))
    a.write(a.folder / "memory/MEMORY.md", "CHANGED")
    b.write(b.folder / "memory/new.md", "NEW")
    for machine, other in ((a, b), (b, a), (a, b)):
        hidden = other.project.rename(other.home.path / "out-of-sight")
        await run(machine)
        hidden.rename(other.project)
    assert (b.folder / "memory/MEMORY.md").read_text() == "CHANGED"
    assert (a.folder / "memory/new.md").read_text() == "NEW"
    assert files(a) == files(b)


async def test_status_without_a_daemon_says_why_a_file_waits_and_leaves_out_the_excluded(a, b):
    await waiting_on(a, b)
    await b.start()
    assert ["is not here" in each["reason"] for each in (await b.ask("sync_status"))["waiting"]] == [True]
    await b.start(exclude=[str(b.project)])
    assert (await b.ask("sync_status"))["to_take"] == 0
    assert b.status["waiting_for_project"] == []


async def test_a_session_that_was_moved_here_goes_on_where_it_is(a, b):
    with_side_files(a)
    await run(a, b)
    old, b.project = b.project, b.project.rename(b.home.path / "renamed")
    await b.ask("move", old=str(old), new=str(b.project))
    await run(b, a)
    a.talk("2")
    a.write(a.folder / f"{SESSION}/tool-results/new.txt", "OUTPUT")
    await run(a, b)
    assert b"ASK_2" in b.path().read_bytes()
    assert (b.folder / f"{SESSION}/tool-results/new.txt").exists()
    assert not list((b.home.projects / project_slug(str(old))).rglob("*.*"))
    assert a.copies + b.copies == []


@pytest.mark.parametrize("was_archived", [False, True])
async def test_an_excluded_project_is_not_sent(group, was_archived):
    with_side_files(a := await group.machine("a"))
    if was_archived:
        await run(a)
    await run(await group.join(await a.start(exclude=[str(a.project)])))
    assert await group.engine.rows("sync_piece") + await group.engine.rows("sync_note") == []


@pytest.mark.parametrize("exists_here", [True, False])
async def test_an_excluded_project_is_not_taken_until_that_is_lifted(a, b, exists_here):
    with_side_files(a)
    if not exists_here:
        b.lose_project()
    await run(a, await b.start(exclude=[str(b.project)]))
    assert files(b) == []
    assert b.archived() == b""
    assert b.status["to_take"] == 0
    b.project.mkdir(exist_ok=True)
    await run(await b.start(exclude=[]))
    assert files(b) == files(a)
