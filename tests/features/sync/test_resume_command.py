"""`riffd resume` on a second machine, as a whole command, with a script for the client."""

import shutil

import pytest

from tests.cli.test_resume import Desk
from tests.features.sync.homes import pair
from tests.features.sync.machines import SESSION
from tests.git import HTTPS, SSH, repository

pytestmark = pytest.mark.slow


@pytest.fixture
def machines(host):
    pair(laptop := host("laptop", "code/shop"), desktop := host("desktop", "elsewhere"))
    repository(laptop.project, HTTPS)
    laptop.talk("1")
    return laptop, desktop, Desk(desktop.home)


def test_a_session_is_restored_only_once_its_clone_is_known(machines):
    laptop, desktop, desk = machines
    laptop.run_once()
    shutil.rmtree(laptop.project)
    desktop.run_once()
    assert "ASK_1." in desktop.riffd("sync", "status").out

    refused = desk.run("resume", SESSION)
    assert refused.code == 1
    assert f"riffd restore {SESSION[:8]} --to DIR" in refused.err
    assert list(desktop.home.projects.glob(f"*/{SESSION}.jsonl")) == []

    clone = repository(desktop.home.path / "src" / "acme" / "shop", SSH)
    assert desk.run("resume", cwd=clone).json["cwd"] == str(clone)


def test_a_session_that_is_open_elsewhere_can_be_continued_itself(machines):
    laptop, desktop, desk = machines
    clone = repository(desktop.home.path / "code" / "shop", SSH)
    laptop.home.register_client(laptop.path())
    laptop.run_once()
    desktop.run_once()

    refused = desk.run("resume", cwd=clone)
    assert refused.code == 1
    assert "is open on laptop, which was last seen" in refused.err
    assert "--force" in refused.err
    assert desk.run("resume", cwd=clone, typed="y\n").json["arguments"] == ["--resume", SESSION]
    assert desk.run("resume", cwd=clone, typed="n\ny\n").json["arguments"][1] != SESSION


def test_with_two_clones_the_user_is_asked(machines):
    laptop, desktop, desk = machines
    for name in ("first", "second"):
        desktop.project = repository(desktop.home.path / name, SSH)
        desktop.talk(name, desktop.path(name))
    laptop.run_once()
    desktop.run_once()

    refused = desk.run("resume", SESSION)
    assert refused.code == 1
    assert f"cd {desktop.project} && riffd resume {SESSION[:8]}" in refused.err
    assert desk.run("resume", SESSION, typed="n\ny\n").json["cwd"] == str(desktop.project)
    assert desktop.path().read_bytes() == laptop.path().read_bytes()
