"""`riffd service`, and how the daemon ends under one. `make test-systemd` has the real systemd."""

import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from riffd.api.client import _PATIENCE_SECONDS
from riffd.base.errors import RiffdError
from riffd.cli import launchd
from riffd.cli import service as commands
from riffd.cli.systemd import Systemd
from riffd.storage import data_folder
from tests import mac
from tests.builder import broken_chain, killed_in_a_call, turns
from tests.home import RIFFD, ROOT

UNDER_SYSTEMD = {"NOTIFY_SOCKET": "/nonexistent"}
UNDER_LAUNCHD = {"XPC_SERVICE_NAME": "local.riffd"}


@pytest.fixture(autouse=True)
def as_the_riffd_command(monkeypatch):
    monkeypatch.setattr(sys, "argv", [RIFFD])


def service(*arguments, **variables):
    """What it prints."""
    return CliRunner().invoke(commands.service, arguments, env=variables, catch_exceptions=False).stdout


def reported(*arguments, **variables):
    return json.loads(service(*arguments, "--json", **variables))


def test_service_install_writes_a_unit_that_systemd_accepts(home):
    config = home.path / 'odd 100% "config"'
    for name, transcript in (("a", broken_chain()), ("b", killed_in_a_call()), ("c", turns())):
        home.write(transcript, f"../../../{config.name}/projects/p/{name}.jsonl")
    assert "would repair 1 of 3" in service("install", CLAUDE_CONFIG_DIR=str(config))
    unit = home.path / "config/systemd/user/riffd.service"
    assert f"ExecStart={RIFFD} run\n" in unit.read_text()
    assert f'Environment="CLAUDE_CONFIG_DIR={home.path}/odd 100%% \\"config\\""' in unit.read_text()
    text = unit.read_text()
    assert reported("uninstall")["removed"] is not unit.exists()
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit.write_text(text)
    verify = ["systemd-analyze", "--user", "verify", "--recursive-errors=no", unit]
    checked = home.spawn(verify, {"XDG_RUNTIME_DIR": home.path}, stderr=subprocess.PIPE)
    assert checked.communicate()[1] == b""
    assert checked.returncode == 0


def test_the_unit_does_not_hide_other_processes():
    unit = (ROOT / "systemd/riffd.service").read_text()
    assert not any(line.startswith(("Private", "Protect", "ProcSubset", "ReadOnly")) for line in unit.splitlines())


def test_the_unit_keeps_the_settings_that_its_forecast_used(home, monkeypatch):
    monkeypatch.chdir(home.path)
    service("install", RIFFD_MODE="observe", RIFFD_WATCH="relative")
    lines = (home.path / "config/systemd/user/riffd.service").read_text().splitlines()
    assert {"Environment=RIFFD_MODE=observe", f"Environment=RIFFD_WATCH={home.path}/relative"} < set(lines)
    assert "replaces a different unit" in service("install", "--reset")
    assert Systemd().path.with_suffix(".service.bak").read_text().splitlines() == lines


def test_the_unit_gets_the_agents_variables_and_not_a_scripts_own():
    service("install", CODEX_SQLITE_HOME="/fast", RIFFD_TOKEN="private")
    assert "Environment=CODEX_SQLITE_HOME=/fast\n" in Systemd().path.read_text()
    assert "RIFFD_TOKEN" not in Systemd().path.read_text()


def test_an_executable_that_systemd_cannot_name_is_run_through_env():
    Systemd().write(["/home/o'b/riffd", "run"], {})
    assert """ExecStart=/usr/bin/env "/home/o'b/riffd" run""" in Systemd().path.read_text()


def test_install_and_uninstall_say_that_the_old_daemon_still_edits(home, monkeypatch):
    daemon = home.daemon()
    warning = f"(pid {daemon.process.pid}) is still running in auto mode, so it still edits transcripts"
    assert warning in service("install", RIFFD_MODE="observe")
    assert "systemctl --user restart riffd" in reported("install", RIFFD_MODE="observe")["next"]
    assert warning in service("uninstall")
    monkeypatch.setitem(_PATIENCE_SECONDS, "status", 0.05)
    daemon.process.send_signal(signal.SIGSTOP)
    assert "still running, and does not answer" in service("install")


def test_a_changed_data_folder_does_not_hide_that_a_restart_is_due(home):
    assert "restart" not in service("install")
    assert "keeps its old settings until it is restarted" in service("install", XDG_DATA_HOME=str(home.path / "new"))


def test_install_mentions_lingering():
    assert "loginctl enable-linger" in service("install")


def test_without_a_systemd_of_the_users_own_start_says_what_to_do():
    with pytest.raises(RiffdError, match=r"wrote .*riffd.service, but .* no systemd runs for this user.*riffd run"):
        service("install", "--start")
    with pytest.raises(RiffdError, match="no systemd runs"):
        service("uninstall", "--stop")
    assert Systemd().path.exists()


@pytest.mark.parametrize(("variables", "code"), [(UNDER_SYSTEMD, 2), (UNDER_LAUNCHD, 0)])
def test_a_bad_setting_ends_the_service_for_good(home, variables, code):
    home.configure('mode = "obsreve"')
    ran = home.riffd("run", **variables)
    assert "bad setting mode" in ran.err
    assert ran.code == code


def test_a_newer_riffds_data_ends_the_service_for_good(home):
    home.data.mkdir(parents=True)
    (home.data / "format.json").write_text(json.dumps({**data_folder.FORMATS, "journal": 99, "origin": "abc"}))
    ran = home.riffd("run", **UNDER_SYSTEMD)
    assert "a newer riffd" in ran.err
    assert ran.code == 2


@pytest.mark.parametrize(("variables", "code"), [(UNDER_SYSTEMD, 75), (UNDER_LAUNCHD, 75), ({}, 2)])
def test_a_fault_that_may_pass_has_the_service_restarted(home, variables, code):
    with data_folder.own(home.data, "daemon"):
        ran = home.riffd("run", **variables)
    assert "already running" in ran.err
    assert ran.code == code


@pytest.fixture
def agent(home, monkeypatch):
    """Where the launchd agent goes. `tests/cli/launchctl.py` is the only `launchctl`, and starts the real daemon."""
    mac.pretend(monkeypatch)
    (program := home.path / "bin" / "launchctl").parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "{ROOT}/tests/cli/launchctl.py" "$@"\n')
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(program.parent))
    yield home.path / "Library/LaunchAgents/local.riffd.plist"
    subprocess.run([program, "kill", "SIGKILL", f"gui/{os.getuid()}/local.riffd"], capture_output=True)


def test_on_a_mac_the_same_command_writes_a_launchd_agent(home, agent):
    odd = str(home.path / "<é & 100%>")
    result = reported("install", CLAUDE_CONFIG_DIR=odd)
    written = plistlib.loads(agent.read_bytes())
    assert result["unit"] == str(agent)
    assert result["next"] == [f"launchctl bootstrap gui/{os.getuid()} {agent}", "riffd status"]
    assert written["Label"] == agent.stem
    assert written["ProgramArguments"] == [RIFFD, "run"]
    assert written["KeepAlive"] == {"SuccessfulExit": False}
    assert written["Umask"] == 63
    assert written["EnvironmentVariables"]["CLAUDE_CONFIG_DIR"] == odd
    assert written["EnvironmentVariables"]["PATH"].startswith(f"{home.path}/.local/bin:/opt/homebrew/bin:")
    assert not Systemd().path.exists()
    assert reported("uninstall")["removed"]
    assert not agent.exists()


def test_a_character_that_no_plist_can_hold_is_refused_and_the_agent_kept(agent):
    service("install")
    before = agent.read_bytes()
    with pytest.raises(RiffdError, match="cannot hold"):
        service("install", RIFFD_HOST="a\x01b")
    assert agent.read_bytes() == before


def test_the_agent_is_started_restarted_with_new_settings_and_stopped(home, agent):
    assert reported("install", "--start")["daemon"]["mode"] == "auto"
    assert reported("install", "--start", RIFFD_MODE="observe")["daemon"]["mode"] == "observe"
    assert "stopping on SIGTERM" in (home.path / "Library/Logs/riffd.log").read_text()
    assert reported("uninstall", "--stop")["daemon"] is None
    assert not agent.exists()


def test_an_agent_that_never_answers_points_to_its_log(home, agent, monkeypatch):
    monkeypatch.setattr(commands, "_daemon_command", lambda: ["/bin/false"])
    monkeypatch.setattr(commands, "_START_SECONDS", 0)
    with pytest.raises(RiffdError, match=r"does not answer; see `tail .*/riffd.log`"):
        service("install", "--start")


def test_a_failure_of_launchctl_is_passed_on(agent, monkeypatch):
    monkeypatch.setattr(launchd.Launchd, "describe", lambda *_: b"no plist")
    with pytest.raises(RiffdError, match=r"`launchctl bootstrap .*` failed: Bootstrap failed: 5"):
        service("install", "--start")


@pytest.mark.parametrize("on_a_mac", [False, True])
def test_a_reinstall_keeps_the_settings_that_the_shell_does_not_override(home, monkeypatch, on_a_mac):
    if on_a_mac:
        mac.pretend(monkeypatch)
    home.write(broken_chain())
    excluded = '/work/100%% "a\\nb"\n\'s'
    service("install", RIFFD_MODE="observe", RIFFD_EXCLUDE=excluded, RIFFD_HOST="old")
    result = reported("install", RIFFD_HOST="new")
    assert result["mode"] == "observe"
    assert result["would_repair"] == 0
    assert result["kept"] == ["RIFFD_EXCLUDE", "RIFFD_MODE"]
    assert commands._supervisor().installed_variables()["RIFFD_EXCLUDE"] == excluded
    assert commands._supervisor().installed_variables()["RIFFD_HOST"] == "new"
    assert "It keeps RIFFD_EXCLUDE, RIFFD_HOST, RIFFD_MODE from" in service("install")
    assert reported("install", "--reset")["mode"] == "auto"


def test_a_reinstall_keeps_settings_that_were_added_to_the_unit_by_hand():
    service("install")
    Systemd().path.write_text(
        "[Service]\n#Environment=RIFFD_HOST=a\nEnvironment = 'RIFFD_EXCLUDE=/a b' RIFFD_MODE=observe\n"
    )
    assert reported("install")["kept"] == ["RIFFD_EXCLUDE", "RIFFD_MODE"]
    assert 'Environment="RIFFD_EXCLUDE=/a b"\n' in Systemd().path.read_text()


def test_an_agent_that_cannot_be_read_is_replaced_only_on_request(agent):
    service("install")
    agent.write_text("<plist><dict>")
    with pytest.raises(RiffdError, match="riffd service install --reset"):
        service("install")
    assert reported("install", "--reset")["backup"]
