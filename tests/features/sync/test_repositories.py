"""Sessions find their project on another machine by its git repository."""

import shutil
from pathlib import Path

import pytest

from riffd.agents.claude.layout import project_slug
from tests.features.sync.agents import Chat, files_of
from tests.features.sync.machines import SESSION, run
from tests.features.sync.test_redacting import on_the_server
from tests.git import HTTPS, REMOTE, SSH, git, repository, worktree

pytestmark = pytest.mark.slow


def work_in(machine, folder):
    """Give the machine a session of its own there, by which riffd knows the clone."""
    machine.project = folder
    machine.talk(f"own-{folder.name}", machine.path(f"own-{folder.name}"))
    return folder


@pytest.fixture
def shop(a):
    a.project = repository(a.home.path / "code" / "shop", HTTPS)
    return a.project


@pytest.fixture
def clone(b):
    return work_in(b, repository(b.home.path / "src" / "acme" / "shop", SSH))


async def send_and_hide(a):
    """The machines share a disk in these tests, so the sender's own folder would be found."""
    await run(a)
    shutil.rmtree(a.project)


async def session_on(machine, session=SESSION):
    return next(each for each in (await machine.ask("sessions"))["sessions"] if each["id"] == session)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi"])
async def test_a_session_is_placed_in_the_clone_with_the_same_remote(a, b, shop, clone, agent):
    (chat := Chat(agent)).say("ONE").save(a, shop)
    await run(a, b)
    session = await session_on(b, chat.id)
    assert session["on_disk"]
    assert session["project"] == str(clone)
    assert (session["repository"], session["machine"]) == (REMOTE, "a")
    assert b"fake-token" not in await on_the_server(a)
    assert a.problems == b.problems == {}


async def test_turns_and_memory_travel_both_ways_and_the_writer_follows(a, b, shop, clone):
    a.talk("1")
    a.write(a.folder / "memory" / "MEMORY.md", "one")
    await run(a, b)
    b.talk("2")
    b.write(b.folder / "memory" / "MEMORY.md", "two")
    await run(b, a)
    assert a.path().read_bytes() == b.path().read_bytes()
    assert (a.folder / "memory" / "MEMORY.md").read_text() == "two"
    assert [(await session_on(machine))["machine"] for machine in (a, b)] == ["b", "b"]
    a.talk("3")
    await run(a, b)
    assert [(await session_on(machine))["machine"] for machine in (a, b)] == ["a", "a"]


async def test_a_repository_without_a_remote_is_matched_by_its_root_commit(a, b):
    a.project = repository(a.home.path / "notes") / "docs"
    a.project.mkdir()
    git(b.home.path, "clone", a.project.parent, "copy")
    work_in(b, b.home.path / "copy")
    (folder := b.project / "docs").mkdir()
    a.talk("1")
    await run(a, b)
    assert (await session_on(b))["project"] == str(folder)


async def test_another_repository_at_the_same_path_does_not_get_the_session(a, b, shop):
    repository(b.home.path / "code" / "shop", "git@example.com:me/another")
    a.talk("1")
    await send_and_hide(a)
    await run(b)
    assert not (await session_on(b))["on_disk"]


async def test_a_fork_at_the_same_path_gets_the_session(a, b, shop):
    git(b.home.path, "clone", shop, fork := b.home.path / "code" / "shop")
    git(fork, "remote", "set-url", "origin", "git@example.com:me/shop")
    a.talk("1")
    await run(a, b)
    assert (await session_on(b))["project"] == str(fork)


async def test_with_two_clones_the_session_waits_for_the_users_choice(a, b, shop, clone):
    second = work_in(b, repository(b.home.path / "second", SSH))
    a.talk("1")
    await run(a, b)
    (waiting,) = b.status["waiting_for_project"]
    assert (waiting["repository"], waiting["clones"]) == (REMOTE, [str(second), str(clone)])
    assert b.status["titles"] == {SESSION: "ASK_1."}
    undecided = await b.ask("session_location", session=SESSION, cwd="/")
    assert (undecided["moved_to"], undecided["clones"]) == (None, [str(second), str(clone)])
    assert (await b.ask("session_location", session=SESSION, cwd=str(clone)))["moved_to"] == str(clone)


async def test_resume_in_a_new_clone_places_its_sessions_without_the_relay(a, b, shop):
    a.talk("1")
    await send_and_hide(a)
    await run(b)
    b.project, b.link.is_down = repository(b.home.path / "fresh", SSH), True
    await b.ask("note_clone", cwd=str(b.project))
    assert await b.ask("latest", cwd=str(b.project)) == str(b.path())
    assert b.path().read_bytes() == a.path().read_bytes()


async def test_a_session_from_a_missing_worktree_is_placed_in_the_main_checkout(a, b, shop, clone):
    a.project = worktree(shop, a.home.path / "code" / "shop-hotfix")
    a.talk("1")
    a.write(a.folder / "memory" / "MEMORY.md", "of the worktree")
    await run(a, b)
    b.talk("2")
    await run(b, a)
    assert a.path().read_bytes() == b.path().read_bytes()
    assert not (b.folder / "memory").exists()
    assert not (a.home.projects / project_slug(str(shop)) / a.path().name).exists()


async def test_a_worktree_with_the_same_branch_is_preferred(a, b, shop, clone):
    path = (chat := Chat("pi")).say("ONE").save(a, worktree(shop, a.home.path / "here"))
    path.touch()
    there = worktree(clone, b.home.path / "there")
    await run(a, b)
    session = await session_on(b, chat.id)
    assert (session["project"], session["branch"]) == (str(there), "hotfix")


@pytest.mark.parametrize("entry", ["~/src/acme/shop", "~/src", "~/code/shop"])
async def test_a_worktree_that_only_the_sender_has_is_excluded_with_its_repository(a, b, shop, entry):
    repository(b.home.path / "src" / "acme" / "shop", SSH)
    a.project = worktree(shop, a.home.path / "elsewhere")
    a.talk("PRIVATE")
    a.write(a.folder / "memory" / "MEMORY.md", "PRIVATE")
    a.write(a.folder / SESSION / "tool-results" / "b1.txt", "PRIVATE")
    await send_and_hide(a)
    shutil.rmtree(shop)
    await run(await b.start(exclude=[entry]))
    assert b.archived() == b""


async def test_a_spare_clone_in_an_excluded_folder_does_not_exclude_the_repository(a, b, shop, clone):
    repository(b.home.path / "scratch" / "shop", SSH)
    a.talk("1")
    await run(a, await b.start(exclude=["~/scratch"]))
    assert b.path().exists()


@pytest.mark.parametrize("on_sender", [True, False])
async def test_forget_reaches_a_named_session_in_the_other_clone(a, b, shop, clone, on_sender):
    a.talk("PRIVATE", a.path("notes"))
    await run(a, b)
    one, other = (a, b) if on_sender else (b, a)
    assert b"PRIVATE" in other.archived()
    await one.ask("forget", session=str(one.path("notes")), cwd="/")
    await run(one, other, one)
    assert b"PRIVATE" not in other.archived()
    assert files_of(other, "claude")


@pytest.mark.parametrize("is_path_taken", [False, True])
async def test_a_waiting_session_is_converted_into_the_clone_that_the_user_is_in(a, b, shop, is_path_taken):
    a.talk("1")
    await send_and_hide(a)
    await run(b)
    if is_path_taken:
        repository(shop, "https://git.example/someone/else")
    clone = repository(b.home.path / "src" / "shop", SSH)
    copy = await b.ask("convert", session=SESSION, cwd=str(clone), to="pi")
    assert copy["project"] == str(clone)
    assert "ASK_1" in Path(copy["path"]).read_text()
