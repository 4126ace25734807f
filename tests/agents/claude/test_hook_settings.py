import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from riffd import hook
from riffd.base.errors import RiffdError
from riffd.features.reads.commands import hook_command
from tests.judging import CLAUDE

THEIRS = {"type": "command", "command": "lint && riffd hook"}
SETTINGS = {"model": "é", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}], "Notification": []}, "z": 1}


def set_command(command):
    done = CLAUDE.client.hooks.set_command(command)
    return SimpleNamespace(
        changed=done["changed"], settings=Path(done["settings"]), backup=done["backup"] and Path(done["backup"])
    )


def install():
    return set_command(hook_command())


def uninstall():
    return set_command(None)


@pytest.fixture
def path(home):
    home.client.mkdir(exist_ok=True)
    return home.client / "settings.json"


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_installing_twice_and_uninstalling_gives_back_the_same_bytes(path, indent):
    original = json.dumps(SETTINGS, indent=indent, ensure_ascii=False).encode()
    path.write_bytes(original)
    path.chmod(0o640)
    done = install()
    installed = path.read_bytes()
    assert done.backup.read_bytes() == original
    assert json.loads(installed)["hooks"]["PreToolUse"][0] == SETTINGS["hooks"]["PreToolUse"][0]
    assert not install().changed
    assert path.read_bytes() == installed
    assert uninstall().backup.read_bytes() == installed
    assert path.read_bytes() == original
    assert done.backup.read_bytes() == original
    assert path.stat().st_mode & 0o777 == 0o640
    assert not uninstall().changed


def test_only_installing_makes_a_missing_file(home):
    assert not uninstall().changed
    assert not home.client.exists()
    done = install()
    groups = [group for groups in json.loads(done.settings.read_text())["hooks"].values() for group in groups]
    assert {entry["type"] for group in groups for entry in group["hooks"]} == {"command"}
    assert done.backup is None


def test_an_outdated_entry_is_replaced_and_its_neighbour_stays(path):
    old = {"type": "command", "command": "/old/bin/riffd hook"}
    path.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [old, THEIRS]}]}}))
    install()
    commands = [[entry["command"] for entry in g["hooks"]] for g in json.loads(path.read_text())["hooks"]["Stop"]]
    assert commands == [[THEIRS["command"]], [hook_command()]]


def test_a_link_stays_a_link(home, path):
    (target := home.path / "dotfile.json").write_text("{}")
    path.symlink_to(target)
    install()
    assert path.is_symlink()
    assert "riffd hook" in target.read_text()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a": 1,}', "not valid JSON .*line 1"),
        (b"[]", "not a JSON object"),
        (b'{"hooks": []}', '"hooks" is not an object'),
        (b'{"hooks": {"Stop": {}}}', '"hooks.Stop" is not a list'),
        (b'{"a": 1, "a": 2}', "same key twice"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_refused(path, data, cause):
    path.write_bytes(data)
    for change in (install, uninstall):
        with pytest.raises(RiffdError, match=cause):
            change()
    assert [file.read_bytes() for file in path.parent.iterdir()] == [data]


def test_the_command_blocks_nothing_once_riffd_is_gone(home, monkeypatch):
    monkeypatch.setattr(hook, "__file__", str(home.path / "it's gone" / "hook.py"))
    done = subprocess.run(hook_command(), shell=True, input=b"{}", capture_output=True)
    assert done.returncode == 0
    assert done.stdout == b""
    assert b"it's gone" in done.stderr
