"""A backup that is taken file by file while the daemon works can be restored on another machine."""

import json
import os
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random

import pytest

from tests.acting import FULL_SIZE, append
from tests.builder import broken_chain, turns
from tests.home import ROOT, Home

LEFT_OUT = ("store", "search", "relay", "reserve", "control.sock")


def back_up(source, target, order, meanwhile):
    """Like rsync, it lists a folder and then copies its files one by one, and skips those that have vanished."""
    target.mkdir(parents=True)
    with suppress(FileNotFoundError):
        for name in order([name for name in os.listdir(source) if name not in LEFT_OUT]):
            meanwhile()
            if (source / name).is_dir():
                back_up(source / name, target / name, order, meanwhile)
            else:
                with suppress(FileNotFoundError):
                    shutil.copy2(source / name, target / name)


def test_the_manual_leaves_out_what_this_test_does():
    advice = (ROOT / "docs/guides/disk.md").read_text()
    assert [name for name in LEFT_OUT if f"--exclude=/{name} " not in advice] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30 if FULL_SIZE else 3))
def test_a_backup_of_a_busy_daemon_restores_and_verifies(home, tmp_path, seed):
    random, numbers = Random(seed), count(10)
    live = {home.write(transcript): transcript for transcript in (turns(2), turns(3))}
    deleted = home.write(turns(4))
    (daemon := home.daemon()).wait_until(sessions=3)
    deleted.unlink()

    def meanwhile():
        for path, transcript in live.items():
            transcript.records = []
            append(path, transcript.turn(next(numbers)))
        if random.random() < 0.5 and len(os.listdir(home.project)) < 12:
            home.write(broken_chain())
        time.sleep(0.05)

    orders = (sorted, lambda names: sorted(names, reverse=True), lambda names: random.sample(names, len(names)))
    back_up(home.data, (laptop := Home(tmp_path / "laptop")).data, orders[seed % 3], meanwhile)
    assert daemon.status()["repairs"]

    verified = laptop.riffd("verify", "--json").json
    assert verified["problems"] == []
    assert laptop.riffd("status", "--json").json["findings"] == []
    restored = {
        each["session"]: Path(each["path"]) for each in laptop.riffd("restore", "--all", "--json").json["sessions"]
    }
    assert restored[deleted.stem].read_bytes() == bytes(turns(4))
    for path in live:
        copy = restored[path.stem].read_bytes()
        assert b"DONE_2" in copy
        assert path.read_bytes().startswith(copy)


def test_old_damage_in_a_restored_folder_is_still_reported(home, tmp_path):
    old = home.write(turns(2))
    home.riffd("run", "--once")
    [version] = home.data.glob("archive/*/1.zst")
    old.unlink()
    home.write(turns(0).turn(7))
    home.riffd("run", "--once")
    for index in home.data.glob(f"archive/{old.stem}*/index*.json"):
        index.write_bytes(_saved_earlier(index.read_bytes()))
    os.truncate(version, 10)
    back_up(home.data, (laptop := Home(tmp_path / "laptop")).data, sorted, lambda: None)
    assert "does not match its checksum" in laptop.riffd("verify").out


def _saved_earlier(index):
    fields = json.loads(index)
    fields["versions"][0]["saved_at"] -= 3 * 86400
    return json.dumps({name: value for name, value in fields.items() if name != "checksum"}).encode()
