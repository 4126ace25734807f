"""Codex outside the rollout, with the real client: its lock, its databases, forks, reverts and compressed files."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard

from riffd.agents.codex import Codex, configuration
from tests.acting import about, fix, undo
from tests.agents.codex.homes import rules_found
from tests.agents.codex.subject import SUBJECT
from tests.agents.subject import LATEST
from tests.facade import perform
from tests.features.sync.machines import Engine, Group, run
from tests.resume_kit.codex.client import CodexClient
from tests.resume_kit.codex.mock_api import Reply, message

pytestmark = [pytest.mark.client, pytest.mark.timeout(600)]
exhaustive = pytest.mark.exhaustive


def prompts_in(turn):
    return [int(n) for n in re.findall(r"TURN_(\d+)", turn.sent)] if turn.accepted else turn.output


class User:
    def __init__(self, client, project):
        self.client, self.project = client, project
        project.mkdir(exist_ok=True)

    def say(self, number, session=None):
        return prompts_in(self.client.say(self.project, f"TURN_{number}", session))

    def record(self):
        assert self.say(1) == [1]
        assert self.say(2, LATEST) == [1, 2]
        (path,) = self.client.transcripts()
        return path, id_of(path)

    def fork(self, session):
        with self.client.server(self.project) as server:
            fork = server.ask("thread/fork", threadId=session)["thread"]["id"]
            server.say(fork, "TURN_3")
        return next(path for path in self.client.transcripts() if fork in path.name), fork

    def revert(self, session):
        """Takes the last turn back, and says a third."""
        with self.client.server(self.project) as server:
            last = server.ask("thread/resume", threadId=session)["thread"]["turns"][-1]
            server.ask("thread/revert", threadId=session, beforeTurnId=last["id"])
            server.say(session, "TURN_3")
        return next(path for path in self.client.transcripts() if "_" in path.name)

    def screen(self, session):
        with self.client.server(self.project) as server:
            return sorted(set(map(int, re.findall(r"TURN_(\d+)", server.screen(session)))))


def id_of(path):
    return Codex().layout.session_id_of(str(path))


@pytest.fixture
def user(home):
    with CodexClient(home.path) as client:
        yield User(client, home.path / "app")


@pytest.fixture
async def service(user, start_service):
    return await start_service(quiet_seconds=0)


def test_the_lock_keeps_the_client_out_and_then_lets_it_in(user):
    path, session = user.record()
    with Codex().client.lock(str(path)):
        assert not user.client.say(user.project, "TURN_9", session).accepted
    assert user.say(3, session) == [1, 2, 3]


async def test_a_file_that_was_moved_resumes_once_its_row_follows_and_not_after_the_undo(user, service):
    path, session = user.record()
    (folder := path.parents[3] / "2020/01/01").mkdir(parents=True)
    path = path.rename(folder / path.name)
    assert not user.client.say(user.project, "TURN_9", session).accepted
    (repair,) = (await fix(service, path))["repairs"]
    assert repair["rules"] == ["codex-stale-database"]
    await undo(service, repair["id"])
    assert not user.client.say(user.project, "TURN_9", session).accepted
    await fix(service, path)
    assert user.say(3, session) == [1, 2, 3]


@exhaustive
async def test_a_header_is_rebuilt_with_the_row_that_the_client_made_of_the_headless_file(user, service):
    path, session = user.record()
    path.write_bytes(path.read_bytes().partition(b"\n")[2])
    for database in user.client.config.glob("*.sqlite*"):
        database.unlink()
    assert not user.client.say(user.project, "TURN_9", session).accepted
    await fix(service, path)
    assert rules_found(path) == []
    assert user.say(3, session) == [1, 2, 3]
    assert user.screen(session) == [1, 2, 3]


@exhaustive
async def test_a_session_whose_provider_is_gone_goes_to_the_default_one_if_asked(user, service):
    path, session = user.record()
    (config := user.client.config / "config.toml").write_text(config.read_text().replace('"mock"', '"a-new-one"'))
    assert not user.client.say(user.project, "TURN_9", session).accepted
    assert (await fix(service, path))["repairs"] == []
    await fix(service, path, unsafe=True)
    assert user.say(3, LATEST) == [1, 2, 3]


@exhaustive
async def test_the_screen_goes_on_after_the_file_was_cut(user, service):
    assert user.say(1) == [1]
    (path,) = user.client.transcripts()
    first, session = path.read_bytes(), id_of(path)
    for number in (2, 3, 4):
        user.say(number, session)
    path.write_bytes(first)
    assert rules_found(path) == ["codex-stale-database"]
    await fix(service, path)
    assert user.say(5, session) == [1, 5]
    assert user.screen(session) == [1, 5]


@exhaustive
async def test_the_screen_shows_a_turn_whose_ordinals_went_back(user, service):
    path, session = user.record()
    start = len(path.read_bytes())
    user.say(3, session)
    data = path.read_bytes()
    lowered = re.sub(rb'"ordinal":(\d+)', lambda found: b'"ordinal":%d' % (int(found[1]) - 10), data[start:])
    path.write_bytes(data[:start] + lowered)
    for database in user.client.config.glob("thread_history_1.sqlite*"):
        database.unlink()
    assert user.screen(session) == [1, 2]
    await fix(service, path)
    assert user.screen(session) == [1, 2, 3]


@exhaustive
async def test_every_session_resumes_after_the_whole_home_has_moved(home, tmp_path, start_service):
    with CodexClient(tmp_path) as client:
        _, session = User(client, home.path / "app").record()
    shutil.move(tmp_path / ".codex", home.path / ".codex")
    with CodexClient(home.path) as client:
        user = User(client, home.path / "app")
        assert not client.say(user.project, "TURN_9", session).accepted
        await (await start_service(quiet_seconds=0)).catch_up()
        assert user.say(3, session) == [1, 2, 3]


async def test_a_repair_that_moves_the_parents_bytes_leaves_its_fork_whole(user, service):
    path, session = user.record()
    lines = path.read_bytes().splitlines(keepends=True)
    at = next(n for n, line in enumerate(lines) if b"TURN_1" in line and b'"response_item"' in line)
    start = lines[at].partition(b'"payload":')[0]  # Nothing is left that could make room for the fix.
    lines[at] = start + b'"payload":{"type":"message","role":"user","content":"TURN_1"}}\n'
    path.write_bytes(b"".join(lines))
    for database in user.client.config.glob("*.sqlite*"):
        database.unlink()
    fork_path, fork = user.fork(session)
    size = path.stat().st_size
    (repair,) = (await fix(service, path))["repairs"]
    assert path.stat().st_size > size
    assert rules_found(fork_path) == []
    assert user.say(4, fork) == [1, 2, 3, 4]
    await undo(service, repair["id"])
    assert user.say(5, fork) == [2, 3, 4, 5]


@exhaustive
@pytest.mark.parametrize(
    "change", [b'"source":', b'"padding":"%b","source":' % (b"x" * 9000)], ids=["shorter", "longer"]
)
async def test_a_fork_is_whole_again_after_another_program_changed_its_parent(user, service, change):
    user.client.api.responder = lambda body: Reply([message("OK")], input_tokens=len(body["input"]))
    path, session = user.record()
    fork_path, fork = user.fork(session)
    path.write_bytes(
        re.sub(rb'"runtime_workspace_roots":\[.*?\],', b"", path.read_bytes()).replace(b'"source":', change, 1)
    )
    assert user.client.say(user.project, "TURN_4", fork).sent.count("TURN_2") == 0
    assert rules_found(fork_path) == ["codex-fork-offset"]
    await fix(service, fork_path)
    assert user.say(5, fork)[:3] == [1, 2, 3]


async def test_a_restored_fork_brings_its_parent(user, service):
    _, session = user.record()
    _, fork = user.fork(session)
    await service.catch_up()
    for each in (fork, session):
        assert user.client.run("delete", "--force", each).exit_code == 0
    assert user.client.transcripts() == []
    await about(service, "restore", fork)
    assert user.say(4, fork) == [1, 2, 3, 4]


@exhaustive
async def test_a_reverted_session_is_restored_by_its_id(user, service):
    _, session = user.record()
    user.revert(session)
    await service.catch_up()
    shutil.rmtree(user.client.config / "sessions")
    await about(service, "restore", session)
    assert user.say(4, session) == [1, 3, 4]


@exhaustive
@pytest.mark.parametrize("name", ["shop", "long" * 50], ids=["with room", "without"])
async def test_a_project_moves_with_its_forks_and_back(user, service, name):
    _, session = user.record()
    _, fork = user.fork(session)
    old, user.project = user.project, user.project.rename(user.project.with_name(name))
    moved = await perform(service, "move", {"old": str(old), "new": str(user.project)})
    assert moved["skipped"] == []
    assert user.say(4, LATEST) == [1, 2, 3, 4]
    assert f"<cwd>{user.project}</cwd>" in user.client.say(user.project, "TURN_5", session).sent
    assert user.screen(session) == [1, 2, 5]
    user.project = user.project.rename(old)
    assert (await undo(service, moved["id"]))["skipped"] == []
    assert user.say(6, fork) == [1, 2, 3, 4, 6]
    assert user.say(7, LATEST) == [1, 2, 3, 4, 6, 7]


@exhaustive
async def test_a_compressed_rollout_is_repaired(user, service):
    path, session = user.record()
    (packed := path.with_suffix(".jsonl.zst")).write_bytes(zstandard.compress(SUBJECT.damage(path.read_bytes())))
    path.unlink()
    assert len((await fix(service, packed))["repairs"]) == 1
    assert user.say(3, session) == [1, 2, 3]


@exhaustive
async def test_a_session_that_codex_archives_stays_one_healthy_session(user, service):
    _, session = user.record()
    for command in ("archive", "unarchive"):
        await service.catch_up()
        assert user.client.run(command, session).exit_code == 0
        await service.catch_up()
        assert [(entry.on_disk, entry.issues) for entry in service.catalog.sessions()] == [(True, ())]
    assert service.journal.changes == {}


@exhaustive
async def test_a_fork_and_a_later_revert_go_to_a_machine_with_longer_paths(tmp_path):
    group = Group(tmp_path, await Engine().start())
    a, b = await group.add("a"), await group.add("b-with-a-longer-name")
    try:
        with CodexClient(a.home.path) as one, CodexClient(b.home.path) as other:
            here, there = User(one, a.project), User(other, b.project)
            _, session = here.record()
            _, fork = here.fork(session)
            await run(a, b)
            assert there.say(4, LATEST) == [1, 2, 3, 4]
            assert there.screen(session) == [1, 2]
            here.revert(session)
            await run(b, a, b)
            assert there.say(5, session) == [1, 3, 5]
            assert here.say(6, fork) == [1, 2, 3, 4, 6]
            assert a.alerts + b.alerts == []
            assert a.problems | b.problems == {}
    finally:
        await group.aclose()


async def test_a_stale_row_is_corrected_after_a_later_codex_has_migrated_the_database(user, service):
    path, session = user.record()
    with closing(sqlite3.connect(user.client.config / "state_5.sqlite")) as state, state:
        state.execute("ALTER TABLE threads ADD COLUMN colour TEXT")
        state.execute("INSERT INTO _sqlx_migrations VALUES (1000, 'colour', CURRENT_TIMESTAMP, 1, x'00', 0)")
        state.execute("UPDATE threads SET rollout_path = ?", (f"/old/home/{path.name}",))
    assert user.say(3, session) != [1, 2, 3]
    assert [repair["rules"] for repair in (await fix(service, path))["repairs"]] == [["codex-stale-database"]]
    assert user.say(3, session) == [1, 2, 3]


@exhaustive
def test_riffd_finds_the_databases_where_the_machines_settings_make_the_client_put_them(home, user, monkeypatch):
    (machine := home.path / "etc" / "codex").mkdir(parents=True)
    monkeypatch.setattr(configuration, "_MACHINE_WIDE", str(machine))
    # The client sees that folder as /etc/codex, in a mount namespace of its own.
    mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', str(machine.parent)]
    command = user.client.command
    monkeypatch.setattr(user.client, "command", lambda *arguments: [*mounted, *command(*arguments)])
    own = user.client.config / "config.toml"
    for path in (machine / "config.toml", own, machine / "managed_config.toml", machine / "requirements.toml"):
        folder = path.parent / path.stem
        path.write_text(f'sqlite_home = "{folder}"\n{own.read_text() if path == own else ""}')
        assert user.say(1) == [1]
        assert (folder / "state_5.sqlite").exists()
        assert configuration.database_folder(str(user.client.config)) == str(folder)
