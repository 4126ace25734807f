"""One session id in two places: every turn of both copies reaches the other machine."""

import os
import time

import pytest

from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import KEY, redact
from tests.features.sync.agents import Chat, files_of, project
from tests.features.sync.machines import SESSION, run
from tests.features.sync.test_whole_ids import restart

pytestmark = pytest.mark.slow

WORDS = ("SHARED", "APP_1", "APP_2", "BLOG_1", "BLOG_2", "ON_B")


class Copies:
    """A session in the project `app`, and then its copy in `blog`. Codex keeps that among its archived sessions."""

    def __init__(self, agent, machine):
        self.agent, self.machine, self.app = agent, machine, Chat(agent).say("SHARED")
        self.app_path = self.app.save(machine, machine.project)

    def copy(self):
        self.blog, self.blog_folder = self.app.fork(), project(self.machine, "blog")
        self.blog_path = self.blog.write(self.in_blog(self.machine), self.blog_folder, self.app_path.read_bytes())
        return self

    def in_app(self, machine):
        return self.app.path_in(machine, machine.project)

    def in_blog(self, machine):
        if self.agent == "codex":
            return machine.home.path / ".codex/archived_sessions" / self.app_path.name
        return self.app.path_in(machine, machine.home.path / "blog")

    def say_in_app(self, word):
        self.app.go_on(self.app_path, word, self.machine.project)

    def say_in_blog(self, word):
        self.blog.go_on(self.blog_path, word, self.blog_folder)


@pytest.fixture(params=SUBJECTS)
def copies(request, a, b):
    project(b, "blog")
    return Copies(request.param, a)


def words_in(path):
    return [word for word in WORDS if word.encode() in path.read_bytes()]


def assert_mirrored(copies, a, b):
    assert words_in(copies.in_app(b)) == words_in(copies.app_path)
    assert words_in(copies.in_blog(b)) == words_in(copies.blog_path)
    for machine in (a, b):
        assert len(files_of(machine, copies.agent)) == 2
        assert (machine.status["to_send"], machine.status["to_take"], machine.problems) == (0, 0, {})


@pytest.mark.parametrize("synced", ["never", "before the copy", "after each step"])
async def test_both_copies_arrive_and_keep_up(a, b, copies, synced):
    steps = [copies.copy, lambda: copies.say_in_blog("BLOG_1"), lambda: copies.say_in_app("APP_1")]
    for step in steps:
        if synced == "after each step" or (synced == "before the copy" and step is steps[0]):
            await run(a, b)
        step()
    await run(a, b, a)
    assert_mirrored(copies, a, b)
    await restart(a, b)
    copies.say_in_blog("BLOG_2")
    copies.say_in_app("APP_2")
    await run(a, b, a)
    assert_mirrored(copies, a, b)
    copies.blog.go_on(copies.in_blog(b), "ON_B", project(b, "blog"))
    await run(b, a, b)
    assert_mirrored(copies, a, b)
    assert "ON_B" in words_in(copies.blog_path)


def diverge(copies):
    copies.copy().say_in_blog("BLOG_1")
    copies.say_in_app("APP_1")


async def test_a_copy_whose_project_is_missing_waits_in_the_archive(a, b, copies):
    diverge(copies)
    await run(a)
    for machine in (a, b):
        project(machine, "blog").rmdir()
    await run(b)
    copies.say_in_blog("BLOG_2")
    await run(a, await b.start())
    assert [word for word in WORDS if word.encode() in b.archived()] == ["SHARED", "APP_1", "BLOG_1", "BLOG_2"]
    project(b, "blog")
    await run(b)
    assert_mirrored(copies, a, b)


@pytest.mark.parametrize("is_older_written_last", [True, False])
async def test_an_older_version_counts_as_the_same_file(a, b, copies, is_older_written_last):
    copies.copy().say_in_app("APP_1")
    if is_older_written_last:
        await a.service.backlog.read_everything()
        copies.blog.write(copies.blog_path, copies.blog_folder, copies.blog_path.read_bytes())
    await run(a, b)
    assert list(map(words_in, files_of(b, copies.agent))) == [["SHARED", "APP_1"]]


async def test_copies_that_both_machines_have_already_are_recognised(a, b, copies):
    diverge(copies)
    for path, there, name in (
        (copies.blog_path, copies.in_blog(b), "blog"),
        (copies.app_path, copies.in_app(b), "app"),
    ):
        copies.app.write(there, project(b, name), path.read_bytes())
    await run(a, b, a, b)
    assert_mirrored(copies, a, b)


async def test_the_copies_stay_apart_after_sync_has_lost_its_state(a, b, copies):
    diverge(copies)
    await run(a, b)
    await a.close()
    (a.home.data / "sync/state.sqlite").unlink()
    await restart(a, b)
    copies.say_in_blog("BLOG_2")
    await run(a, b)
    assert "BLOG_2" in words_in(copies.in_blog(b))
    assert "BLOG_1" not in words_in(copies.in_app(b))


async def test_a_forget_erases_both_copies_everywhere(group, a, b, copies):
    diverge(copies)
    await run(a, b)
    await a.ask("forget", session=str(copies.blog_path), cwd="/")
    await run(a, b)
    assert a.archived() + b.archived() == b""
    assert await group.engine.rows("sync_piece") == []


async def test_each_copy_gets_its_own_side_files(a, b):
    project(b, "blog")
    diverge(copies := Copies("claude", a))
    for path, word in ((copies.app_path, "APP"), (copies.blog_path, "BLOG")):
        for name, content in (("same", "SAME"), ("differs", word), (word, word)):
            a.write(path.with_suffix("") / f"tool-results/{name}.txt", content)
    await run(a, b)
    for path, word in ((copies.in_app(b), "APP"), (copies.in_blog(b), "BLOG")):
        found = {each.stem: each.read_text() for each in path.with_suffix("").glob("tool-results/*")}
        assert found == {"same": "SAME", "differs": word, word: word}


async def test_a_copy_whose_place_is_taken_arrives_as_a_new_session(a, b):
    copies = Copies("claude", a)
    await run(a, b)
    old, b.project = b.project, b.project.rename(b.home.path / "blog")
    await b.ask("move", old=str(old), new=str(b.project))
    diverge(copies)
    await run(a, b, a, b)
    assert sorted(map(words_in, b.sessions)) == [["SHARED", "APP_1"], ["SHARED", "BLOG_1"]]
    assert SESSION not in b.copies[0].name


@pytest.mark.parametrize("first", ["app", "blog"])
async def test_a_side_file_that_arrives_before_its_copy_of_the_session_is_placed_beside_it(a, b, first):
    project(b, "blog")
    diverge(copies := Copies("claude", a))
    paths = {"app": (copies.app_path, copies.in_app(b)), "blog": (copies.blog_path, copies.in_blog(b))}
    early, (late, arrived) = paths.pop(first)[0], *paths.values()
    a.write(late.with_suffix("") / "tool-results/out.txt", "OUTPUT")
    os.utime(early, (time.time() + 1,) * 2)  # The newest file is taken first.
    await run(await a.start(quiet_seconds=0), b)
    assert (arrived.with_suffix("") / "tool-results/out.txt").read_text() == "OUTPUT"


async def test_a_redaction_reaches_both_copies_which_then_keep_up(a, b, copies):
    diverge(copies)
    for say in (copies.say_in_app, copies.say_in_blog):
        say(KEY)
    await run(a, b)
    await redact(a.service, KEY)
    await run(a, b, a, b)
    copies.say_in_blog("BLOG_2")
    await run(a, b, a)
    assert KEY.encode() not in a.archived() + b.archived()
    assert_mirrored(copies, a, b)
