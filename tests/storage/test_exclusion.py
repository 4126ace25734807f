"""`exclude` covers exactly the projects that it names, for every agent and on every path in and out of riffd."""

import json
import shutil
import subprocess
from random import Random

import pytest

from riffd.base.errors import RiffdError
from riffd.base.text import normalised_remote
from riffd.daemon.dispatch import request_types
from tests.acting import about, exported, problems, query, status
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.builder import turns
from tests.daemon.test_agents import with_issues
from tests.facade import perform

each_agent = pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)


def session_in(home, subject, project, seed=0):
    project.mkdir(parents=True, exist_ok=True)
    return subject.place(
        home.path, subject.healthy(Random(seed)).replace(PROJECT.encode(), bytes(project)), str(project)
    )


async def archived(start_service, *exclude):
    await (service := await start_service(exclude=list(map(str, exclude)))).catch_up()
    return sorted(entry.path for entry in service.catalog.entries.values() if entry.versions)


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


@pytest.fixture
def acme(home):
    (folder := home.path / "acme").mkdir()
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "First")
    return folder


@each_agent
async def test_a_folder_with_a_similar_name_is_not_excluded(home, start_service, subject):
    session_in(home, subject, home.path / "acme")
    session_in(home, subject, home.path / "acme" / "src", 1)
    blog = session_in(home, subject, home.path / "acme-blog", 2)
    assert await archived(start_service, "~/acme") == [str(blog)]


async def test_memory_follows_the_sessions_beside_it(home, start_service):
    memories = []
    for seed, name in enumerate(("acme", "acme-blog")):
        path = session_in(home, SUBJECTS["claude"], home.path / name, seed)
        (path.parent / "memory").mkdir()
        memories.append(path.parent / "memory" / "MEMORY.md")
        memories[-1].write_text(name)
    assert await archived(start_service, "~/acme") == sorted([str(path), str(memories[1])])


@pytest.mark.parametrize("name", ["claude", "pi"])
async def test_two_projects_that_share_a_project_folder_are_told_apart(home, start_service, name):
    session_in(home, SUBJECTS[name], home.path / "acme" / "blog")
    blog = session_in(home, SUBJECTS[name], home.path / "acme-blog", 1)
    assert await archived(start_service, "~/acme") == [str(blog)]


@each_agent
@pytest.mark.parametrize("entry", ["$HOME/acme", "${HOME}/acme/", "~/acme ", " ~/acme", "~/./acme", "~//acme"])
async def test_an_entry_is_read_as_people_type_it(home, start_service, subject, entry):
    session_in(home, subject, home.path / "acme")
    assert await archived(start_service, entry) == []


@each_agent
@pytest.mark.parametrize("entry", ["~/acme", "~/acm?", "*acme"])
async def test_a_worktree_is_excluded_with_its_repository_also_once_it_is_removed(
    home, start_service, subject, acme, entry
):
    git(acme, "worktree", "add", "../hotfix")
    session_in(home, subject, home.path / "hotfix")
    assert await archived(start_service, entry) == []
    git(acme, "worktree", "remove", "--force", "../hotfix")
    assert await archived(start_service, entry) == []


async def test_an_excluded_subfolder_covers_only_that_subfolder_of_a_worktree(home, start_service, acme):
    git(acme, "worktree", "add", "../hotfix")
    session_in(home, SUBJECTS["codex"], home.path / "hotfix" / "hr")
    other = session_in(home, SUBJECTS["codex"], home.path / "hotfix" / "web", 1)
    assert await archived(start_service, "~/acme/hr") == [str(other)]


async def test_another_clone_is_excluded_too(home, start_service, acme):
    git(acme, "remote", "add", "origin", "git@example.com:Acme/app.git")
    for seed, (name, remote) in enumerate([("clone", "app"), ("other", "blog")]):
        path = session_in(home, SUBJECTS["claude"], home.path / name, seed)
        git(home.path / name, "init")
        git(home.path / name, "remote", "add", "origin", f"https://me:fake@example.com/acme/{remote}")
    assert await archived(start_service, acme) == [str(path)]
    assert "fake" not in (home.data / "excluded-checkouts.json").read_text()


@pytest.mark.parametrize(
    "url", ["git@example.com:a/b.git", "ssh://git@example.com:22/a/b", "https://u:p@example.com/a/b.git/"]
)
def test_a_remote_has_one_spelling(url):
    assert normalised_remote(url) == "example.com/a/b"


async def test_a_prompt_ahead_of_the_first_working_directory_is_not_archived(home, start_service):
    queued = json.dumps({"type": "queue-operation", "content": "PRIVATE"}).encode() + b"\n"
    path = home.write(queued, "../-elsewhere/s.jsonl", age=0)
    assert await archived(start_service, "/home/dev/app") == []
    path.write_bytes(queued + bytes(turns()))
    assert await archived(start_service, "/home/dev/app") == []


async def test_a_file_event_does_not_get_an_excluded_session_archived(home, start_service):
    known = home.write(turns(1))
    await (await start_service()).catch_up()
    service = await start_service(exclude=["/home/dev/app"])
    known.write_bytes(bytes(turns(2)))
    for path in (known, home.write(turns(3))):
        await service.scheduler.follow_now(str(path))
    archived_sizes = [version.size for entry in service.catalog.entries.values() for version in entry.versions]
    assert archived_sizes == [len(bytes(turns(1)))]


def test_run_warns_of_an_entry_that_matches_nothing(home):
    home.write(turns())
    home.configure('exclude = ["/home/dev/app", "/home/dev/typo"]')
    warnings = [line for line in home.riffd("run", "--once").err.splitlines() if "matches nothing" in line]
    assert len(warnings) == 1
    assert "/home/dev/typo" in warnings[0]


@pytest.fixture
async def excluded_later(home, start_service, subject):
    """A session with a repair, rows and an index, whose project has been excluded since."""
    path = subject.place(home.path, with_issues(subject, minor=False))
    await (service := await start_service()).catch_up()
    await perform(service, "search", {"query": "USER"})
    [session] = (await perform(service, "sessions", {}))["sessions"]
    assert await query(service, "count(SELECT * FROM repair)") == 1
    await (service := await start_service(exclude=["/home/dev/app"])).catch_up()
    return service, path, session


@each_agent
async def test_nothing_shows_a_session_that_was_excluded_after_it_was_archived(excluded_later):
    service, path, session = excluded_later
    key, [repair] = service.catalog.at(str(path)).key, service.journal.changes
    known = {"session": session["id"], "key": key, "cwd": "/", "query": "USER", "targets": [str(path)], "project": ""}
    known |= {"repair_id": repair, "offset": 0, "limit": 10, "version": 0, "line": 1, "start": 0, "characters": 999}
    changing = {"export", "restore", "restore_many", "forget", "lift", "locate", "move", "redact"}
    asked = 0
    for name, kind in request_types().items():
        fields = kind.__struct_fields__
        if name in changing or name.startswith("sync_") or name in ("query", "relay", "hook"):
            continue
        for chosen in (fields, [each for each in fields if each not in ("session", "repair_id", "targets", "query")]):
            try:
                shown = repr(await perform(service, name, {each: known[each] for each in chosen if each in known}))
            except RiffdError:
                continue
            asked += 1
            assert "USER_" not in shown, name
            assert session["title"] not in shown, name
            assert name == "status" or session["id"] not in shown, name
    assert asked > 30


@each_agent
async def test_its_rows_go_and_status_counts_it(excluded_later):
    service, _, _ = excluded_later
    assert await query(service, "SELECT * FROM session, message, repair, chunk, issue, reread, project") == []
    now = await status(service)
    assert [each["archived_sessions"] for each in now["exclude"]] == [1]
    assert now["sessions"] == 0
    assert await problems(service) == []


@each_agent
async def test_export_restore_and_forget_still_reach_it(excluded_later):
    service, path, session = excluded_later
    data = path.read_bytes()
    shutil.rmtree(path.parent)
    await service.catch_up()
    assert await exported(service, session["id"]) == data
    await about(service, "restore", session["id"])
    assert path.read_bytes().startswith(data)
    await about(service, "forget", session["id"])
    assert service.catalog.entries == {}


@each_agent
async def test_it_comes_back_when_the_entry_is_removed(excluded_later, start_service):
    await (service := await start_service()).catch_up()
    assert await query(service, "[count(SELECT * FROM session), count(SELECT * FROM repair)]") == [1, 1]
    assert await problems(service) == []
