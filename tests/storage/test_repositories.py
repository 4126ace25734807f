"""Sessions know their repository and branch, and a project covers its repository's worktrees and clones."""

import os
import shutil
import time

import pytest

from riffd.base.text import normalised_remote
from riffd.storage.repositories import Project, checkout_of
from tests.acting import query
from tests.agents.codex.builder import Rollout
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript
from tests.facade import perform
from tests.git import HTTPS, REMOTE, SSH, git, repository, worktree
from tests.storage.test_exclusion import archived, each_agent, session_in


@pytest.fixture
def shop(home):
    return repository(home.path / "shop", HTTPS)


def claude_session(home, folder, branch, name="one"):
    transcript = Transcript(name, cwd=str(folder), gitBranch=branch)
    transcript.user("NEEDLE")
    transcript.assistant("Done.")
    return home.write(bytes(transcript), f"{name}.jsonl")


async def listed(start_service, **settings):
    await (service := await start_service(**settings)).catch_up()
    return (await perform(service, "sessions", {}))["sessions"]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("git@ssh.dev.azure.com:v3/org/team/shop", "dev.azure.com/org/team/shop"),
        ("https://org@dev.azure.com/org/team/_git/shop", "dev.azure.com/org/team/shop"),
        ("ssh://git@ssh.github.com:443/Acme/shop.git", "github.com/acme/shop"),
        ("git@example.com:2024/shop", "example.com/2024/shop"),
        ("https://me:fake/to@ken@example.com/acme/shop", REMOTE),
        ("https://example.com/acme/shop.git?token=fake", REMOTE),
        ("helper::https://me:fake@example.com/acme/shop", REMOTE),
        ("ext::ssh -i fake host", ""),
        ("/srv/git/shop.git", ""),
        ("file:///srv/git/shop.git", ""),
    ],
)
def test_a_remote_is_named_without_credentials(url, name):
    assert normalised_remote(url) == name


def test_a_remote_of_another_name_stands_in_for_origin(home):
    git(folder := repository(home.path / "shop"), "remote", "add", "github", SSH)
    git(folder, "remote", "add", "fork", "git@example.com:me/shop")
    assert checkout_of(str(folder)).remote == REMOTE


def test_a_fork_is_another_repository_and_an_ssh_alias_is_not(home, shop):
    git(home.path, "clone", shop, "clone")
    for url, is_same in (
        ("git@example.com:me/shop", False),
        ("work:acme/shop", True),
        ("git@work.example.com:acme/shop", True),
        ("acme:shop", True),  # A prefix that `insteadOf` expands.
        ("https://example.com/scm/acme/shop.git", True),  # Bitbucket Server adds `scm` only over HTTPS.
        (str(shop), True),
    ):
        git(home.path / "clone", "remote", "set-url", "origin", url)
        assert checkout_of(str(shop)).is_same_repository(checkout_of(str(home.path / "clone"))) is is_same


def test_an_unrelated_repository_with_the_same_path_on_another_host_is_not_the_same(home, shop):
    other = repository(home.path / "other", "git@other.example.com:acme/shop")
    assert not checkout_of(str(shop)).is_same_repository(checkout_of(str(other)))


async def test_the_root_commit_is_recorded_if_the_first_session_came_before_it(home, start_service):
    git(home.path, "init", "--template=", folder := home.path / "new")
    git(folder, "remote", "add", "origin", SSH)
    claude_session(home, folder, "main")
    await (service := await start_service()).catch_up()
    git(folder, "commit", "--allow-empty", "-m", "First")
    path = claude_session(home, folder, "main", "two")
    await service.catch_up()
    assert service.catalog.at(str(path)).checkout.root_commit == git(folder, "rev-parse", "HEAD")


@each_agent
async def test_a_session_keeps_its_repository_after_its_worktree_is_removed(home, start_service, shop, subject):
    path = session_in(home, subject, hotfix := worktree(shop, home.path / "elsewhere"))
    await (service := await start_service(host="laptop")).catch_up()
    git(shop, "worktree", "remove", hotfix)
    with path.open("ab") as file:
        file.write(b"\n")
    await service.catch_up()

    (session,) = (await perform(service, "sessions", {}))["sessions"]
    assert session["repository"] == REMOTE
    assert session["machine"] == "laptop"
    assert Project(str(shop)).contains(service.catalog.at(str(path)))
    assert not any(b"fake-token" in file.read_bytes() for file in home.data.rglob("*.json"))


async def test_a_repository_without_a_remote_is_named_by_its_root_commit(home, start_service):
    claude_session(home, folder := repository(home.path / "notes"), "topic")
    (session,) = await listed(start_service)
    assert session["repository"] == git(folder, "rev-parse", "HEAD")
    assert session["branch"] == "topic"


async def test_a_session_outside_git_has_neither_repository_nor_branch(home, start_service):
    claude_session(home, home.path, "HEAD")
    (session,) = await listed(start_service)
    assert (session["repository"], session["branch"]) == (None, None)


@pytest.mark.parametrize(("age", "branch"), [(0, "hotfix"), (86400, None)])
async def test_the_branch_of_a_pi_session_is_known_only_if_riffd_saw_it_written(home, start_service, shop, age, branch):
    path = session_in(home, SUBJECTS["pi"], worktree(shop, home.path / "hotfix"))
    os.utime(path, (time.time() - age,) * 2)
    assert [session["branch"] for session in await listed(start_service)] == [branch]


async def test_a_project_covers_worktrees_and_clones_and_no_neighbour(home, start_service, shop):
    folders = {
        "worktree": worktree(shop, home.path / "a", "a"),
        "deleted": worktree(shop, home.path / "b", "b"),
        "removed": worktree(shop, home.path / "shop-hotfix", "removed"),
        "clone": repository(home.path / "c", SSH),
        "neighbour": repository(home.path / "shop-blog", "git@example.com:acme/blog"),
        "gone": home.path / "shop-admin",
    }
    for name, folder in folders.items():
        claude_session(home, folder, name, name)
    shutil.rmtree(folders["deleted"])
    git(shop, "worktree", "remove", folders["removed"])
    await (service := await start_service()).catch_up()

    for project in (shop, folders["worktree"]):
        found = await perform(service, "search", {"query": "NEEDLE", "project": str(project)})
        assert {each["id"] for each in found["sessions"]} == {"worktree", "deleted", "removed", "clone"}


@pytest.mark.parametrize("entry", ["~/work/shop", "~/work", "shop"])
@pytest.mark.parametrize("evidence", ["not pruned", "branch", "remote"])
async def test_a_worktree_that_riffd_never_saw_is_excluded_if_anything_tells(home, start_service, entry, evidence):
    shop = repository(home.path / "work" / "shop", SSH)
    name = "shop-hotfix" if evidence == "branch" else "elsewhere"
    folder = worktree(shop, (shop.parent if entry == "shop" else home.path) / name)
    if evidence == "remote":
        rollout = Rollout(cwd=str(folder), git={"repository_url": HTTPS}).turn(1)
        SUBJECTS["codex"].place(home.path, bytes(rollout).replace(PROJECT.encode(), bytes(folder)), str(folder))
    else:
        claude_session(home, folder, "hotfix")
    shutil.rmtree(folder) if evidence == "not pruned" else git(shop, "worktree", "remove", folder)
    neighbour = claude_session(home, home.path / "shop-blog", "main", "neighbour")
    assert await archived(start_service, entry) == [str(neighbour)]


async def test_a_worktree_that_was_removed_before_its_repository_was_excluded_is_hidden(home, start_service, shop):
    session_in(home, SUBJECTS["pi"], folder := worktree(shop, home.path / "elsewhere"))
    assert len(await listed(start_service)) == 1
    git(shop, "worktree", "remove", folder)
    assert await listed(start_service, exclude=[str(shop)]) == []


async def test_restoring_a_project_covers_its_worktrees(home, start_service, shop):
    path = claude_session(home, worktree(shop, home.path / "elsewhere"), "hotfix")
    await (service := await start_service()).catch_up()
    path.unlink()
    await perform(service, "restore_many", {"sessions": [], "cwd": "/", "project": str(shop)})
    assert path.exists()


async def test_the_tables_have_the_repository_the_branch_and_the_machine(home, start_service, shop):
    claude_session(home, shop, "topic")
    await (service := await start_service(host="laptop")).catch_up()
    rows = await query(service, "SELECT repository, branch, machine FROM session")
    assert rows == [{"repository": REMOTE, "branch": "topic", "machine": "laptop"}]
