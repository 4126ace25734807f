"""A client can have a session open while its process works in another folder than the session's project."""

import shutil
import subprocess
from pathlib import Path
from random import Random

import psutil
import pytest

from riffd.base import system
from riffd.ingest.liveness import ClientLiveness
from riffd.transcript.summary import NO_SUMMARY
from tests.acting import about, append, fix
from tests.agents.gemini.builder import turns as gemini_turns
from tests.agents.pi.builder import turns as pi_turns
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.home import wait_for
from tests.projects import move

SERVERS = {
    "gemini --acp": ("gemini", ["--acp"], subprocess.PIPE),
    "gemini --acp=true": ("gemini", ["--acp=true"], subprocess.PIPE),
    "gemini --experimental-acp": ("gemini", ["--experimental-acp"], subprocess.PIPE),
    "pi --mode rpc": ("pi", [], subprocess.PIPE),
}


def start(home, name, arguments=(), stdin=subprocess.DEVNULL, cwd=None, **variables):
    """A stopped shell under the client's name, by default in the home folder."""
    if not (program := home.path / name).exists():
        shutil.copy(shutil.which("sh"), program)
    process = home.spawn([program, "-c", "kill -STOP $$", *arguments], variables, stdin=stdin, cwd=cwd or home.path)
    wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    return process


def damaged_session(home, name, project=PROJECT):
    healthy = gemini_turns().data if name == "gemini" else bytes(pi_turns(3))
    return SUBJECTS[name].place(home.path, SUBJECTS[name].damage(healthy), project)


def holder_of(path, clients=None):
    live = (clients or ClientLiveness(0, [])).client_of(str(path), NO_SUMMARY, fresh=True)
    return live and live.pid


@pytest.mark.parametrize("server", SERVERS)
async def test_a_session_is_neither_repaired_nor_moved_while_a_server_may_have_it(home, start_service, server):
    process, service = start(home, *SERVERS[server]), await start_service()
    data = (path := damaged_session(home, SERVERS[server][0])).read_bytes()
    assert f"pid {process.pid}" in str((await fix(service, path))["skipped"])
    assert (await move(service, PROJECT, "/srv/shop"))["moved"] == []
    assert path.read_bytes() == data
    process.kill()
    process.wait()
    assert len((await fix(service, path))["repairs"]) == 1


@pytest.mark.parametrize("server", SERVERS)
async def test_force_overrules_a_server(home, start_service, server):
    start(home, *SERVERS[server])
    path = damaged_session(home, SERVERS[server][0])
    assert len((await fix(await start_service(), path, force=True))["repairs"]) == 1


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_with_another_home_holds_nothing(home, tmp_path, server):
    start(home, *SERVERS[server], HOME=tmp_path)
    assert holder_of(damaged_session(home, SERVERS[server][0])) is None


def test_a_server_with_another_home_and_this_agent_folder_counts(home, tmp_path):
    process = start(home, *SERVERS["gemini --acp"], HOME=tmp_path, GEMINI_CLI_HOME=home.path)
    assert holder_of(damaged_session(home, "gemini")) == process.pid


def test_a_gemini_server_does_not_hold_a_session_that_is_older_than_it(home, monkeypatch):
    path = damaged_session(home, "gemini")
    monkeypatch.setattr(system, "_CLOCK_SECONDS", -60)
    start(home, *SERVERS["gemini --acp"])
    assert holder_of(path) is None


def test_a_pi_in_a_terminal_holds_another_projects_session_once_that_is_written(home):
    process, path = start(home, "pi"), damaged_session(home, "pi")
    assert holder_of(path) is None
    append(path, b"\n")
    assert holder_of(path) == process.pid


def test_a_pi_in_a_terminal_does_not_hold_a_session_that_riffd_has_placed(home):
    start(home, "pi")
    (path := damaged_session(home, "pi")).touch()
    shutil.copy2(path, copy := path.with_stem(path.stem[:-1] + "x"))
    wait_for(lambda: copy.chmod(0o600) or copy.stat().st_ctime_ns > copy.stat().st_mtime_ns)
    assert holder_of(copy) is None


def test_what_a_pi_in_the_project_wrote_before_it_exited_is_not_put_down_to_another(home):
    (project := home.path / "app").mkdir()
    clients, path = ClientLiveness(0, []), damaged_session(home, "pi", project)
    other, own = start(home, "pi"), start(home, "pi", cwd=project)
    append(path, b"\n")
    assert holder_of(path, clients) == own.pid
    own.kill()
    own.wait()
    clients.note_exit(str(path))
    assert holder_of(path, clients) is None
    left_at = path.stat().st_mtime_ns
    wait_for(lambda: append(path, b"\n") or path.stat().st_mtime_ns > left_at)
    assert holder_of(path, clients) == other.pid


def test_the_exit_of_one_server_does_not_free_a_session_from_another(home):
    servers = {each.pid: each for each in (start(home, *SERVERS["gemini --acp"]) for _ in range(2))}
    clients, path = ClientLiveness(0, []), damaged_session(home, "gemini")
    (first := servers.pop(holder_of(path, clients))).kill()
    first.wait()
    clients.note_exit(str(path))
    assert holder_of(path, clients) in servers


async def test_a_server_does_not_keep_a_restored_session_from_getting_its_new_folder(home, start_service):
    path = SUBJECTS["pi"].place(home.path, SUBJECTS["pi"].healthy(Random(1)))
    await (service := await start_service()).catch_up()
    path.unlink()
    start(home, *SERVERS["pi --mode rpc"])
    assert b"/srv/shop" in Path((await about(service, "restore", path, to="/srv/shop"))["path"]).read_bytes()
