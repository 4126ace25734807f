"""Files, project folders, the config folder and the home wander at random, with the daemon running and stopped."""

import os
import random
import shutil
import uuid
from itertools import count

import pytest

from tests import facade
from tests.acting import FULL_SIZE, append
from tests.builder import broken_chain, line_of, turns
from tests.home import Home, wait_for
from tests.judging import fixed
from tests.projects import put, session_in

SEEDS = range(int(os.environ.get("TEST_WANDERINGS", 60 if FULL_SIZE else 2)))


class Wandering:
    def __init__(self, root, seed, monkeypatch):
        self.root, self.random, self.monkeypatch, self.names = root, random.Random(seed), monkeypatch, count()
        self.daemon, self.left_behind = None, []
        self.live_in(root / "home")
        monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=self.random.getrandbits(128), version=4))
        paths = [session_in(self.home, "/app", make) for make in (turns, broken_chain, broken_chain, turns)]
        self.healthy, self.repaired, self.undone, self.forgotten = self.sessions = [path.stem for path in paths]
        self.damaged = {path.stem: path.read_bytes() for path in paths}
        for path in paths:
            put(path.with_suffix("") / "tool-results/b1.txt", path.stem.encode())
        self.home.riffd("run", "--once")
        self.repairs = {os.path.basename(each["path"])[:-6]: each["id"] for each in self.ask("repairs")["repairs"]}
        self.ask("undo", repair_id=self.repairs[self.undone])
        self.ask("forget", session=self.forgotten, cwd="/")

    def live_in(self, path):
        self.home = Home(path)
        for name, value in self.home.environment.items():
            self.monkeypatch.setenv(name, value)

    def ask(self, operation, **arguments):
        return facade.ask(operation, **arguments)

    def fresh(self, folder):
        return folder / f"-place{next(self.names)}"

    def copies(self, session="*"):
        return sorted({path.resolve() for path in self.home.projects.glob(f"*/{session}.jsonl")})

    def any_file(self):
        session = self.random.choice(self.sessions)
        return self.random.choice(self.copies(session) or [None])

    def any_project(self):
        return self.random.choice(
            sorted(path for path in self.home.projects.iterdir() if not path.is_symlink()) or [None]
        )

    def pause(self):
        """Now and then riffd sees the middle of a step."""
        if self.random.random() < 0.5:
            self.settle()

    def carry(self, source, destination):
        if self.random.random() < 0.5:
            return source.rename(destination)
        (shutil.copytree(source, destination, True) if source.is_dir() else shutil.copy(source, destination))
        self.pause()
        return shutil.rmtree(source) if source.is_dir() else source.unlink()

    def move_a_file(self):
        if path := self.any_file():
            (folder := self.fresh(self.home.projects)).mkdir()
            self.carry(path, folder / path.name)

    def copy_a_file(self):
        if path := self.any_file():
            put(self.fresh(self.home.projects) / path.name, path.read_bytes())

    def delete_a_file(self):
        if path := self.any_file():
            self.settle()
            path.unlink()

    def go_on(self):
        fullest = max(self.copies(self.healthy), key=os.path.getsize, default=None)
        if fullest and fullest.read_bytes() == self.damaged[self.healthy]:
            append(fullest, line_of({"type": "last-prompt", "lastPrompt": str(next(self.names))}))
            self.damaged[self.healthy] = fullest.read_bytes()

    def move_a_project_folder(self):
        if folder := self.any_project():
            self.carry(folder, self.fresh(self.home.projects))

    def delete_a_project_folder(self):
        if folder := self.any_project():
            self.settle()
            shutil.rmtree(folder)

    def link_a_project_folder(self):
        if folder := self.any_project():
            self.carry(folder, target := self.fresh(self.random.choice([self.root, self.home.projects.resolve()])))
            folder.symlink_to(target)

    def link_the_config_folder(self):
        link = self.random.choice([self.home.client, self.home.projects])
        real, target = link.resolve(), self.fresh(self.root)
        if link.is_symlink() and self.random.random() < 0.5:
            shutil.copytree(real, target, True)
            self.left_behind.append(real)
        else:
            real.rename(target)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        self.repoint(real, target)

    def repoint(self, old, new):
        """Links between project folders go along, as relative ones would."""
        for link in (path for path in self.home.projects.iterdir() if path.is_symlink()):
            if (target := link.readlink()).is_relative_to(old):
                link.unlink()
                link.symlink_to(new / target.relative_to(old))

    def move_the_home(self):
        self.stop()
        old, new = self.home.path, self.fresh(self.root)
        if self.random.random() < 0.5:
            old.rename(new)
        else:
            shutil.copytree(old, new, True)
            self.left_behind.append(old)
        self.live_in(new)
        self.repoint(old, new)

    def restore(self):
        assert self.ask("restore_many", sessions=[], cwd="/")["skipped"] == []

    def start_or_stop(self):
        self.daemon = self.stop() if self.daemon else self.home.daemon(RIFFD_SWEEP_SECONDS=3600)

    def stop(self):
        if self.daemon:
            assert self.daemon.stop() == 0
        self.daemon = None

    def settle(self):
        if self.daemon is None:
            assert self.home.riffd("run", "--once").code == 0
        else:
            wait_for(self.has_seen_the_files)

    def has_seen_the_files(self):
        sessions = self.ask("sessions")["sessions"]
        known = {path for each in sessions for path in (each["path"], *each["copies"])}
        on_disk = {str(path) for path in self.copies() if path.stem != self.forgotten}
        # One that is only where the home used to be may be shown either way.
        here = [each for each in sessions if each["path"] in on_disk or not os.path.exists(each["path"])]
        is_current = all(each["on_disk"] == (each["path"] in on_disk) for each in here)
        return is_current and on_disk <= known and not self.daemon.status()["backlog_bytes"]

    def check(self):
        self.settle()
        assert sorted(each["id"] for each in self.ask("sessions")["sessions"]) == sorted(self.sessions[:3])
        assert not [p for p in self.home.data.glob("archive/*/index.json") if self.forgotten in p.read_text()]
        assert {path.read_bytes() for path in self.copies(self.undone)} <= {self.damaged[self.undone]}

    def finish(self):
        self.restore()
        self.check()
        left = {path.resolve() for old in self.left_behind for path in old.glob("**/-*/*.jsonl")}
        untouched = {path: path.read_bytes() for path in left - set(self.copies())}
        assert {path.read_bytes() for path in self.copies(self.repaired)} == {fixed(self.damaged[self.repaired])}
        (change,) = self.ask("undo", repair_id=self.repairs[self.repaired])["repairs"]
        (reached,) = [path for path in self.copies(self.repaired) if str(path) == change["path"]]
        assert reached.read_bytes() == self.damaged[self.repaired]
        assert all(path.read_bytes() == data for path, data in untouched.items())
        assert self.ask("verify")["problems"] == []


STEPS = [
    *(Wandering.move_a_file, Wandering.copy_a_file, Wandering.delete_a_file, Wandering.go_on),
    *(Wandering.move_a_project_folder, Wandering.delete_a_project_folder, Wandering.link_a_project_folder),
    *(Wandering.link_the_config_folder, Wandering.move_the_home, Wandering.restore, Wandering.start_or_stop),
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_each_conversation_stays_itself(home, monkeypatch, seed):
    wandering = Wandering(home.path, seed, monkeypatch)
    try:
        if seed % 2:
            wandering.start_or_stop()
        for step in wandering.random.sample(STEPS * 2, 14):
            print(step.__name__, "with" if wandering.daemon else "without", "a daemon")
            step(wandering)
            if wandering.daemon or wandering.random.random() < 0.3:
                wandering.check()
        wandering.finish()
    finally:
        wandering.home.stop_everything()
