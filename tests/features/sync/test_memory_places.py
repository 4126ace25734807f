"""A project's memory follows a renamed project, and never lands in another project's. Only Claude Code has one."""

import pytest

from tests.features.sync.agents import project
from tests.features.sync.machines import SESSION, Desk, run

OTHER = f"{SESSION[:-1]}2"


def memory_of(desk):
    return {path.name: path.read_text() for path in desk.folder.glob("memory/*")}


async def exchange(a, b):
    """All machines share one disk here, so each runs with the other's projects out of sight."""
    for machine, other in ((a, b), (b, a), (a, b), (b, a)):
        folders = [path for path in other.home.path.iterdir() if path.name in ("app", "blog", "shop", "store")]
        for folder in folders:
            folder.rename(f"{folder}.hidden")
        await run(machine)
        for folder in folders:
            folder.with_suffix(".hidden").rename(folder)


@pytest.fixture
def blog(a, b):
    a.talk("1")
    a.write(a.folder / "memory/app.md", "APP")
    return Desk(b.home, project(b, "blog"))


async def restore_to(b, blog):
    b.path().unlink(missing_ok=True)
    await b.ask("restore", session=SESSION, cwd="/", to=str(blog.project))
    blog.talk("2")


@pytest.mark.parametrize("has_the_project", [True, False])
@pytest.mark.parametrize("is_new", [True, False])
async def test_memory_does_not_follow_a_restored_session_back(a, b, blog, has_the_project, is_new):
    if not has_the_project:
        b.lose_project()
    if not is_new:
        blog.talk("own", blog.path(OTHER))
    await exchange(a, b)
    await restore_to(b, blog)
    blog.write(blog.folder / "memory/blog.md", "BLOG")
    await exchange(a, b)
    assert b"ASK_2" in a.path().read_bytes()
    assert memory_of(a) == {"app.md": "APP"}


@pytest.mark.parametrize("own", ["a session", "memory"])
async def test_memory_does_not_follow_a_restored_session_into_a_project_in_use(a, b, blog, own):
    b.lose_project()
    blog.talk("own", blog.path(OTHER)) if own == "a session" else blog.write(blog.folder / "memory/blog.md", "BLOG")
    await exchange(a, b)
    await restore_to(b, blog)
    await exchange(a, b)
    assert "app.md" not in memory_of(blog)


async def move(machine, name):
    old, machine.project = machine.project, machine.home.path / name
    old.rmdir()
    machine.project.mkdir(exist_ok=True)
    await machine.ask("move", old=str(old), new=str(machine.project))


async def test_a_move_into_a_project_in_use_joins_no_memory_on_the_other_machine(a, b, blog):
    blog.talk("own", blog.path(OTHER))
    blog.write(blog.folder / "memory/blog.md", "BLOG")
    await exchange(a, b)
    await move(b, "blog")
    b.talk("2")
    b.write(b.folder / "memory/blog.md", "BLOG again")
    a.write(a.folder / "memory/later.md", "APP")
    await exchange(a, b)
    assert sorted(memory_of(a)) == ["app.md", "later.md"]
    assert "later.md" not in memory_of(blog)


async def test_memory_follows_a_project_that_both_sides_rename_in_their_own_ways(a, b, blog):
    await exchange(a, b)
    for machine, name in ((a, "blog"), (a, "shop"), (b, "store")):
        await move(machine, name)
    for machine in (a, b):
        machine.write(machine.folder / f"memory/{machine.name}.md", "NEW")
    await exchange(a, b)
    assert memory_of(a) == memory_of(b) == {"app.md": "APP", "a.md": "NEW", "b.md": "NEW"}


async def test_a_renamed_project_is_not_taken_for_another_that_has_its_new_name(a, b, blog):
    await exchange(a, b)
    await move(a, "blog")
    a.write(a.folder / "memory/later.md", "APP")
    await exchange(a, b)
    assert memory_of(blog) == {}
    assert "later.md" in memory_of(b)


async def test_a_session_that_was_copied_by_hand_does_not_take_memory_to_its_first_project(a, b, blog):
    own = Desk(a.home, project(a, "blog"))
    own.write(own.path(), a.path().read_bytes())
    own.write(own.folder / "memory/blog.md", "BLOG")
    await exchange(a, b)
    assert memory_of(b) == {"app.md": "APP"}
    assert memory_of(blog) == {"blog.md": "BLOG"}
