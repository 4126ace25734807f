"""The unit under a real systemd. `make test-systemd` runs this as root inside the machine that `boot.sh` starts.

The tests are one user's story, in order: the first release, the upgrade, trouble, and the end.
"""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import psutil
import pytest

from tests.builder import broken_chain, turns
from tests.home import ROOT
from tests.home import wait_for as wait_briefly
from tests.judging import fixed

if "User Mode Linux" not in Path("/proc/cpuinfo").read_text():
    pytest.exit("this controls systemd, so it runs only in its own virtual machine; use `make test-systemd`", 2)

pytestmark = pytest.mark.timeout(900)

UID = 1500
HOME = Path("/home/dev")
DATA = HOME / ".local/share/riffd"
CONFIG = HOME / ".config/riffd/config.toml"
UNIT = HOME / ".config/systemd/user/riffd.service"
VENV = HOME / "venv"
AS_DEV = {
    "user": UID,
    "group": UID,
    "extra_groups": [],
    "cwd": HOME,
    "text": True,
    "env": {
        "HOME": str(HOME),
        "PATH": f"{VENV}/bin:/usr/bin",
        "LANG": "C.UTF-8",
        "XDG_RUNTIME_DIR": f"/run/user/{UID}",
    },
}


def wait_for(condition):
    return wait_briefly(condition, 240)


def run(line, *, stdin="", code=0):
    """A line of shell, as the user. Returns what it prints."""
    ran = subprocess.run(line, shell=True, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **AS_DEV)
    assert ran.returncode == code, ran.stdout
    return ran.stdout


def riffd(arguments):
    return json.loads(run(f"riffd {arguments} --json"))


def unit(name):
    return run(f"systemctl --user show riffd --value --property {name}").strip()


def daemon_pid():
    return int(unit("MainPID"))


def journal():
    return subprocess.check_output(["journalctl", "--no-pager", "-o", "cat", f"_UID={UID}"], text=True)


def wait_for_a_daemon_after(pid):
    wait_for(lambda: daemon_pid() not in (0, pid) and unit("SubState") == "running")


def save(path, text):
    run(f"mkdir -p {path.parent} && cat >{path}", stdin=text)
    return path


def write(transcript):
    return save(HOME / f".claude/projects/-home-dev-app/{uuid.uuid4()}.jsonl", bytes(transcript).decode())


def wait_for_a_repair():
    path = write(transcript := broken_chain())
    repaired = fixed(transcript)
    wait_for(lambda: path.read_bytes() == repaired)
    return path, bytes(transcript)


def wait_until_it_waits(path):
    """Returns why the daemon does not repair it."""
    return wait_for(
        lambda: [
            each["reason"]
            for each in riffd("status")["waiting"]
            if each["path"] == str(path) and "written in the last" not in each["reason"]
        ]
    )[0]


def install_wheel(name):
    (wheel,) = (ROOT / ".tools/wheels" / name).glob("*.whl")
    run(f"{ROOT}/.tools/bin/uv pip install --quiet --offline --no-deps --reinstall --python {VENV} {wheel}")


def riffd_processes():
    return [each for each in psutil.process_iter(["cmdline"]) if f"{VENV}/bin/" in " ".join(each.info["cmdline"] or [])]


def linger(verb):
    subprocess.run(["loginctl", f"{verb}-linger", "dev"], check=True)


def wait_for_the_users_systemd(state):
    ask = ["systemctl", "show", f"user@{UID}", "--value", "--property", "ActiveState"]
    wait_for(lambda: subprocess.check_output(ask, text=True).strip() == state)


@pytest.fixture(scope="module", autouse=True)
def user():
    """Has a virtual environment, which borrows its libraries from the checkout's."""
    linger("enable")
    wait_for_the_users_systemd("active")
    run(f"{os.path.realpath(sys.executable)} -m venv --without-pip {VENV}")
    save(next(VENV.glob("lib/*/site-packages")) / "libraries.pth", sysconfig.get_path("purelib"))


@pytest.fixture(autouse=True)
def log_for_a_failure():
    yield
    print(*journal().splitlines()[-25:], sep="\n")


@pytest.fixture(scope="module")
def released():
    """The first release is running as a service, with its hook, and has made a repair."""
    install_wheel(os.environ["RELEASED"])
    for line in riffd("service install")["next"]:
        run(line)
    hook = riffd("hook install")["command"]
    path, original = wait_for_a_repair()
    (repair,) = riffd("repairs")["repairs"]
    (deleted := write(turns())).chmod(0o600)
    wait_for(lambda: str(deleted) in run("riffd sessions --json"))
    kept = deleted.read_bytes()
    run("systemctl --user restart riffd")  # Its drain archives what it has not yet.
    deleted.unlink()
    return {"hook": hook, "repair": repair["id"], "files": {path: original, deleted: kept}, "deleted": deleted.stem}


def read_twice(hook):
    """What the hook says before a file is read for the second time."""
    file = save(HOME / f"app/{uuid.uuid4()}.txt", "text\n")
    session = write(turns())
    call = {"session_id": session.stem, "transcript_path": str(session), "cwd": str(file.parent), "tool_name": "Read"}
    call["tool_input"] = {"file_path": str(file)}
    read = {"filePath": str(file), "content": "text\n", "numLines": 2, "startLine": 1, "totalLines": 2}
    after = {"hook_event_name": "PostToolUse", "tool_response": {"type": "text", "file": read}}
    run(hook, stdin=json.dumps({**call, "tool_use_id": "toolu_1", "hook_event_name": "PreToolUse"}))
    run(hook, stdin=json.dumps({**call, "tool_use_id": "toolu_1", **after}))
    return run(hook, stdin=json.dumps({**call, "tool_use_id": "toolu_2", "hook_event_name": "PreToolUse"}))


def test_the_first_release_goes_on_running_when_the_package_is_replaced(released):
    old = daemon_pid()
    install_wheel("new")
    assert riffd("status")["pid"] == old
    assert f"(pid {old}) is still running in auto mode" in run("riffd service install")
    assert daemon_pid() == old


def test_install_with_start_upgrades_it_and_returns_once_it_is_ready(released):
    old = daemon_pid()
    started = riffd("service install --start")["daemon"]["pid"]
    assert started != old
    assert started == daemon_pid()
    assert unit("SubState") == "running"
    assert unit("UnitFileState") == "enabled"
    assert psutil.Process(started).environ()["PATH"].startswith(f"{HOME}/.local/bin:")


def test_the_upgrade_keeps_the_hook_the_undo_and_the_archive(released):
    assert "additionalContext" in wait_for(lambda: read_twice(released["hook"]))
    run(f"riffd undo {released['repair']}")
    run(f"riffd restore {released['deleted']}")
    assert {path: path.read_bytes() for path in released["files"]} == released["files"]
    assert riffd("verify")["problems"] == []


def test_it_repairs_but_not_while_a_client_works_in_the_project():
    run("mkdir -p app && cp /usr/bin/sleep claude")
    with subprocess.Popen([HOME / "claude", "900"], **{**AS_DEV, "cwd": HOME / "app"}) as client:
        try:
            path = write(transcript := broken_chain())
            assert f"pid {client.pid}" in wait_until_it_waits(path)
            assert path.read_bytes() == bytes(transcript)
        finally:
            client.kill()
    wait_for(lambda: path.read_bytes() != bytes(transcript))
    assert path.read_bytes() == fixed(transcript)


def test_it_comes_back_after_kill_9():
    os.kill(old := daemon_pid(), signal.SIGKILL)
    wait_for_a_daemon_after(old)
    wait_for_a_repair()


def test_the_watchdog_replaces_a_daemon_that_hangs():
    assert unit("WatchdogUSec") == "2min"
    shorter = save(UNIT.with_suffix(".service.d") / "short.conf", "[Service]\nWatchdogSec=20\nTimeoutAbortSec=1\n")
    run("systemctl --user daemon-reload && systemctl --user restart riffd")
    old, first_sign = daemon_pid(), unit("WatchdogTimestampMonotonic")
    wait_for(lambda: int(unit("WatchdogTimestampMonotonic")) - int(first_sign) > 20e6)
    assert daemon_pid() == old
    os.kill(old, signal.SIGSTOP)
    wait_for_a_daemon_after(old)
    assert "Watchdog timeout" in journal()
    shorter.unlink()


def test_changed_settings_apply_with_start():
    assert "it still edits transcripts" in run("RIFFD_MODE=observe riffd service install")
    assert "in observe mode" in run("RIFFD_MODE=observe riffd service install --start")
    path = write(transcript := broken_chain())
    assert "observe" in wait_until_it_waits(path)
    assert path.read_bytes() == bytes(transcript)


def test_a_bad_setting_stops_it_for_good():
    save(CONFIG, 'log_level = "loud"\n')
    run("systemctl --user restart riffd", code=1)
    CONFIG.unlink()
    assert unit("ExecMainStatus") == "2"
    assert unit("SubState") == "failed"  # Not `auto-restart`.
    assert "bad setting log_level" in journal()


def test_a_daemon_that_was_started_by_hand_is_left_alone_and_then_taken_over_from():
    with subprocess.Popen([VENV / "bin/riffd", "run"], stderr=subprocess.PIPE, **AS_DEV) as by_hand:
        try:
            next(line for line in by_hand.stderr if "is ready" in line)
            assert "The service did not start it" in run("riffd service install --start", code=2)
            run("systemctl --user start riffd", code=1)
            assert unit("ExecMainStatus") == "75"
        finally:
            by_hand.terminate()
    wait_for_a_daemon_after(by_hand.pid)


def test_it_ends_with_the_last_login_unless_the_user_lingers():
    linger("disable")
    wait_for_the_users_systemd("inactive")
    assert riffd_processes() == []
    assert "no systemd runs for this user" in run("riffd service install --start", code=2)
    linger("enable")
    wait_for_the_users_systemd("active")
    wait_for_a_daemon_after(0)


def test_uninstall_with_stop_leaves_only_the_data():
    assert riffd("service uninstall --stop")["daemon"] is None
    assert riffd_processes() == []
    assert unit("LoadState") == "not-found"
    assert not os.path.lexists(UNIT.parent / "default.target.wants/riffd.service")
    assert (DATA / "journal.jsonl").stat().st_size
    assert not riffd("service uninstall --stop")["removed"]


def test_a_unit_outside_systemds_own_folders_is_started_and_removed():
    assert "It is running" in run("XDG_CONFIG_HOME=~/other riffd service install --start")
    run("XDG_CONFIG_HOME=~/other riffd service uninstall --stop")
    assert riffd_processes() == []
    assert list(UNIT.parent.glob("**/riffd.service")) == []


def test_it_is_not_restarted_once_the_package_is_gone():
    run("riffd service install --start")
    (VENV / "bin/riffd").unlink()
    os.kill(daemon_pid(), signal.SIGKILL)
    wait_for(lambda: unit("SubState") == "failed")
    assert unit("ExecMainStatus") == "203"
