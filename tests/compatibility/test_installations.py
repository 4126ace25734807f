"""The hook and the unit that each release installed still work once this checkout has taken the release's place."""

import json
import re
import shlex
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.compatibility.installations import FILES, folders
from tests.compatibility.scene import PATIENCE_SECONDS
from tests.home import FIXTURES, RIFFD, wait_for

pytestmark = pytest.mark.parametrize("release", ["021a846", "041d2cb"])


@pytest.fixture
def installed(release, home):
    """The paths of the client's settings and of the unit."""
    actual = folders(RIFFD, home)
    home.projects.mkdir(parents=True)
    for name in FILES:
        text = (FIXTURES / "releases" / release / Path(name).name).read_text()
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text(re.sub("|".join(actual), lambda found: actual[found[0]], text))
    return [home.path / name for name in FILES]


@pytest.fixture
def service(installed, home):
    """Runs ExecStart with only the unit's environment, and waits for the notification as systemd does."""
    lines = [line.partition("=") for line in installed[1].read_text().replace("%h", str(home.path)).splitlines()]
    [command] = [shlex.split(value) for name, _, value in lines if name == "ExecStart"]
    variables = dict(shlex.split(value)[0].split("=", 1) for name, _, value in lines if name == "Environment")
    address = f"riffd-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{address}")
        manager.settimeout(PATIENCE_SECONDS)
        environment = {"HOME": str(home.path), "NOTIFY_SOCKET": f"@{address}", **variables}
        process = home.spawn(["env", "-i", *(f"{name}={value}" for name, value in environment.items()), *command])
        while b"READY=1" not in manager.recv(4096):
            pass
        yield process


def hook_commands(settings, event):
    groups = json.loads(settings.read_text()).get("hooks", {}).get(event, [])
    return [hook["command"] for group in groups for hook in group["hooks"]]


def test_the_unit_starts_a_daemon_that_commands_reach_and_that_stops_cleanly(service, home):
    status = home.riffd("status", "--json").json
    assert status["pid"] == service.pid
    assert str(home.projects) in [folder["path"] for folder in status["folders"]]
    service.terminate()
    assert service.wait(PATIENCE_SECONDS) == 0


def test_the_hook_reports_a_repeated_read(installed, service, home):
    (home.path / "a.py").write_text("print(1)\n")

    def call(event, **payload):
        [command] = hook_commands(installed[0], event)
        process = home.spawn(["/bin/sh", "-c", command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        out, _ = process.communicate(json.dumps({"hook_event_name": event, **payload}), PATIENCE_SECONDS)
        assert process.returncode == 0
        return out

    def read_twice():
        session = str(uuid.uuid4())
        read = {"session_id": session, "transcript_path": str(home.project / f"{session}.jsonl")}
        read |= {"cwd": str(home.path), "tool_name": "Read", "tool_input": {"file_path": "a.py"}}
        assert call("PreToolUse", tool_use_id="first", **read) == ""
        call("PostToolUse", tool_use_id="first", tool_response="print(1)\n", **read)
        return call("PreToolUse", tool_use_id="second", **read)

    # A hook gives up after half a second, as it may on a busy machine.
    assert "a.py" in json.loads(wait_for(read_twice))["hookSpecificOutput"]["additionalContext"]


def test_uninstall_removes_the_hook_and_the_unit(installed, home):
    settings, unit = installed
    assert home.riffd("hook", "uninstall").code == 0
    assert "riffd" not in settings.read_text()
    assert home.riffd("service", "uninstall").code == 0
    assert not unit.exists()
