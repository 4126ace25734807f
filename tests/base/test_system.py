"""What differs by platform. `tests/mac.py` stands in for the calls that only macOS has."""

import errno
import os
import re
import shutil
import socket
import subprocess
import sys
import time

import anyio
import psutil
import pytest

from riffd.agents import agent_named
from riffd.base import durable, system
from riffd.base.liveness import Evidence
from riffd.storage.load_settings import load_settings
from riffd.transcript.summary import Summary
from tests import mac
from tests.builder import broken_chain, turns
from tests.home import wait_for
from tests.judging import fixed


@pytest.fixture
def drive(monkeypatch):
    return mac.pretend(monkeypatch)


on_a_mac = pytest.mark.usefixtures("drive")


@pytest.fixture(params=["linux", "darwin"])
def either(request, monkeypatch):
    if request.param == "darwin":
        mac.pretend(monkeypatch)


def start(home, file, title, *arguments):
    """As on macOS, the process is named after its file, and only its first argument has its title."""
    (program := home.path / file).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("sh"), program)
    (project := home.path / "app").mkdir(exist_ok=True)
    process = home.spawn([title or program, "-c", "kill -STOP $$", *arguments], executable=program, cwd=project)
    wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    return process


def client_of(home, agent, path, *, force=False):
    find = agent_named(agent).client.client_finder([])
    return find(str(path), Summary(project=str(home.path / "app")), force=force, fresh=True)


@pytest.mark.usefixtures("either")
@pytest.mark.parametrize(
    ("agent", "file", "title", "arguments", "is_client"),
    [
        ("claude", "share/claude/versions/2.1.196", "claude", [], True),
        ("claude", "share/claude/versions/2.1.196", None, [], True),
        ("claude", "share/other/versions/2.1.196", None, [], False),
        ("claude", "claude.exe", "claude", [], True),
        ("claude", "node", "claude", ["", ""], True),
        ("claude", "node", "node", ["/opt/server.js", "claude"], False),
        ("pi", "node", "pi", ["", ""], True),
        ("pi", "node", "pi-rpc", ["", ""], True),
        ("pi", "node", "claude", [], False),
        ("gemini", "node", "node", ["/opt/homebrew/bin/gemini"], True),
        ("gemini", "node", "node", ["/opt/server.js"], False),
    ],
)
def test_a_client_is_found_though_its_process_is_named_after_its_file(home, agent, file, title, arguments, is_client):
    process = start(home, file, title, *arguments)
    live = client_of(home, agent, home.write(turns()))
    assert (live and live.pid) == (process.pid if is_client else None)


@on_a_mac
@pytest.mark.parametrize("error", [psutil.AccessDenied(), OSError(0, "Undefined error"), SystemError()])
def test_a_process_whose_details_cannot_be_read_is_passed_over(home, monkeypatch, error):
    def deny(process):
        raise error

    monkeypatch.setattr(psutil._psplatform.Process, "uids", deny)
    assert list(system.own_processes()) == []


@on_a_mac
def test_a_start_time_is_spelled_as_in_the_registry_of_a_mac(home):
    assert re.fullmatch(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}", system.process_start(os.getpid()))
    assert system.process_start(2**22 + 1) is None


@on_a_mac
@pytest.mark.parametrize(
    ("entry", "age", "is_live"),
    [
        ({}, 0, True),
        ({}, 3600, True),  # The clock was set back.
        ({"procStart": "Sat Sep  5 19:09:47 2020"}, 0, True),
        ({"procStart": "Sat Sep  5 19:09:47 2020"}, 3600, False),
        ({"procStart": None}, 3600, False),
    ],
)
def test_an_entry_holds_a_session_unless_its_pid_went_to_a_later_process(home, entry, age, is_live):
    process = home.register_client(path := home.write(turns()), pidDomain="darwin", **entry)
    os.utime(home.client / "sessions" / f"{process.pid}.json", (time.time() - age,) * 2)
    live = client_of(home, "claude", path, force=True)
    assert (live and live.evidence) == (Evidence.REGISTERED if is_live else None)


@on_a_mac
def test_an_entry_from_a_linux_container_is_not_about_a_local_pid(home):
    home.register_client(path := home.write(turns()), pidDomain="linux:0123:pid:[1]")
    assert client_of(home, "claude", path).evidence is Evidence.OTHER_PID_DOMAIN


@on_a_mac
def test_a_correction_of_the_clock_does_not_free_the_session_of_a_running_gemini(home, monkeypatch):
    process = start(home, "node", "node", "/opt/homebrew/bin/gemini")
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: time.time() + 3600)
    assert client_of(home, "gemini", home.write(turns())).pid == process.pid


@pytest.mark.usefixtures("either")
def test_a_process_is_known_to_be_later_than_a_moment(home):
    process = home.spawn(["sleep", "600"])
    assert system.started_after(process.pid, time.time() - 60)
    assert not system.started_after(process.pid, time.time())
    assert not system.started_after(2**22 + 1, 0)


async def wait_for_a_killed_process(home):
    process, ended = home.spawn(["sleep", "600"]), []

    async def wait():
        await system.wait_for_exit(process.pid)
        ended.append(True)

    with anyio.fail_after(60):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(wait)
            await anyio.wait_all_tasks_blocked()
            assert not ended
            process.kill()
        process.wait()
        await wait()


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="this Python was built without pidfd_open")
@pytest.mark.usefixtures("either")
async def test_the_kernel_reports_an_exit_though_nobody_reaps_the_process(home, monkeypatch):
    monkeypatch.setattr(system, "_EXIT_POLL_SECONDS", 3600)
    await wait_for_a_killed_process(home)


async def test_an_exit_is_polled_for_where_the_kernel_cannot_report_it(home, monkeypatch):
    def refuse(pid):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(os, "pidfd_open", refuse, raising=False)
    await wait_for_a_killed_process(home)


async def test_an_exit_is_polled_for_by_a_python_that_lacks_the_call(home, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    await wait_for_a_killed_process(home)


def test_a_durable_write_flushes_the_drive_for_the_file_and_then_its_folder(tmp_path, drive):
    durable.write_durably(tmp_path / "file", [b"x"])
    assert drive.flushed == [(tmp_path / "file").stat().st_ino, tmp_path.stat().st_ino]


def test_a_file_server_that_cannot_flush_its_drive_gets_a_plain_fsync(tmp_path, drive, monkeypatch):
    drive.refusal, synced = errno.ENOTSUP, []
    monkeypatch.setattr(os, "fsync", synced.append)
    durable.flush(tmp_path)
    assert len(synced) == 1


def test_a_drive_that_fails_to_flush_fails_the_write(tmp_path, drive):
    drive.refusal = errno.EIO
    with pytest.raises(OSError, match="Input/output error"):
        durable.write_durably(tmp_path / "file", [b"x"])
    assert list(tmp_path.iterdir()) == []


async def test_a_repair_needs_no_lease_and_reaches_the_drive(home, drive, start_service):
    path = home.write(transcript := broken_chain())
    await (await start_service()).catch_up()
    assert path.read_bytes() == fixed(transcript)
    assert path.stat().st_ino in drive.flushed
    assert (home.data / "journal.jsonl").stat().st_ino in drive.flushed


@pytest.mark.usefixtures("either")
def test_a_socket_may_be_in_a_deep_folder(tmp_path):
    (path := tmp_path / ("deep" * 30) / "control.sock").parent.mkdir()
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        with system.socket_address(path) as address:
            server.bind(address)
        server.listen()
        with system.socket_address(path) as address:
            client.connect(address)
    assert path.is_socket()


@on_a_mac
def test_sweeps_are_more_frequent_where_lost_events_go_unreported(home):
    assert load_settings().sweep_seconds == 30
    home.configure("sweep_seconds = 120")
    assert load_settings().sweep_seconds == 120


@pytest.mark.parametrize("command", ["status", "hook"])
def test_windows_is_refused_before_anything_that_it_lacks_is_imported(command):
    program = (
        "import sys; sys.platform = 'win32'; sys.modules.update(fcntl=None, resource=None, posix=None, pwd=None);"
        "from riffd.__main__ import main; main()"
    )
    ran = subprocess.run([sys.executable, "-c", program, command], capture_output=True, text=True, input="")
    assert ran.returncode == 2
    assert re.fullmatch(r"riffd: Windows is not supported.* WSL.*\n", ran.stderr)
