"""A backup that is taken file by file while the daemon works can be restored on another machine."""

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
    daemon.stop()
    written = {path.stem: path.read_bytes() for path in live}
    shutil.rmtree(home.client)  # Or the transcripts would heal the copy.

    assert laptop.riffd("verify", "--json").json["problems"] == []
    assert laptop.riffd("status", "--json").json["unhealed_damage"] == 0
    restored = {
        each["session"]: Path(each["path"]) for each in laptop.riffd("restore", "--all", "--json").json["sessions"]
    }
    assert restored[deleted.stem].read_bytes() == bytes(turns(4))
    for path in live:
        copy = restored[path.stem].read_bytes()
        assert b"DONE_2" in copy
        assert written[path.stem].startswith(copy)


def test_a_lost_file_of_an_old_session_is_still_reported_in_a_restored_folder(home, tmp_path):
    home.write(turns(2))
    home.riffd("run", "--once")
    back_up(home.data, (laptop := Home(tmp_path / "laptop")).data, sorted, lambda: None)
    next(laptop.data.glob("archive/*/1.zst")).unlink()
    shutil.rmtree(home.client)
    assert "is gone, and no other copy holds version 1" in laptop.riffd("verify").out


def test_undo_data_that_can_be_made_again_is_not_given_up(home):
    path = home.write(broken_chain())
    home.riffd("run", "--once")
    (patch := next(home.data.glob("archive/*/patch-*"))).unlink()
    (home.data / "birthmark").chmod(0o400)
    assert home.riffd("undo", patch.stem.removeprefix("patch-")).code == 0
    assert path.read_bytes() == bytes(broken_chain())
