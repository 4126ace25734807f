import json
import socket
import subprocess
import sys

import pytest

from riffd import hook
from riffd.base import paths
from riffd.features.reads.commands import hook_command
from tests.features.reads.hooked_client import HookedClient
from tests.home import RIFFD, wait_for


def run_installed(data):
    done = subprocess.run(hook_command(), shell=True, input=data, capture_output=True, timeout=30)
    assert done.stderr == b""
    return done.stdout


async def test_both_commands_reach_the_daemon_and_bad_payloads_get_nothing(home, monkeypatch):
    deep = str(home.path / ("a folder's long name " * 6))
    monkeypatch.setenv("XDG_DATA_HOME", deep)
    home.project.mkdir(parents=True)
    daemon = home.daemon(XDG_DATA_HOME=deep)

    async def send(data):
        return run_installed(data)

    client = HookedClient(send, home.path / "app", home.project)
    (client.folder / "é.txt").write_text("text")
    assert [(await client.read("é.txt")).verdict for _ in range(2)] == [None, "waste"]

    fields = {"tool_name": "Read", "tool_input": {"file_path": "é.txt"}, "tool_use_id": "live"}
    huge = client.payload("PreToolUse", **fields, padding="x" * hook.MAX_PAYLOAD_BYTES)
    for data in (b"", b"{", b"[]", b"\xff\0", b"[" * 100_000, b'{"session_id": 1}', huge):
        ran = home.riffd("hook", stdin=data, XDG_DATA_HOME=deep)
        assert ran.code == 0
        assert ran.out == ""
        assert ran.err == ""
    answer = home.riffd("hook", stdin=client.payload("PreToolUse", **fields), XDG_DATA_HOME=deep).json
    assert json.loads(answer["hookSpecificOutput"]["additionalContext"])["file_path"].endswith("é.txt")
    wait_for(lambda: sorted(daemon.query("SELECT VALUE source FROM reread")) == ["hook", "transcript"])
    assert "ERROR" not in daemon.log


def test_with_no_daemon_it_prints_nothing(home):
    ran = home.riffd("hook", stdin=b"{}")
    assert ran.code == 0
    assert ran.out == ""
    assert ran.err == ""
    assert not home.data.exists()


def test_it_gives_up_on_a_daemon_that_never_answers(home, monkeypatch):
    home.data.mkdir(parents=True)
    monkeypatch.chdir(home.data)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(hook.SOCKET_NAME)
        listener.listen()
        ran = home.riffd("hook", stdin=b"{}")
    assert ran.code == 0
    assert ran.out == ""
    assert ran.err == ""


def test_it_gives_up_on_input_that_never_ends(home):
    process = home.spawn([RIFFD, "hook"], stdin=subprocess.PIPE)
    assert process.wait(30) == 0


@pytest.mark.parametrize("value", ["/data", "relative", ""])
def test_it_looks_where_the_daemon_listens(monkeypatch, value):
    monkeypatch.setenv("XDG_DATA_HOME", value)
    assert hook.data_folder() == str(paths.data_folder())
    assert hook.SOCKET_NAME == paths.SOCKET_NAME


def test_the_plain_command_imports_nothing_slow():
    done = subprocess.run([sys.executable, "-X", "importtime", RIFFD, "hook"], input=b"{}", capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "riffd.hook" in imported
    assert not imported & {"click", "json", "socket", "pathlib", "riffd.base.paths"}
