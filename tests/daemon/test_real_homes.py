"""Homes with a sync tool, a second daemon, awkward project names or a clock that was set back."""

import re
import shutil
import signal
import time
from types import SimpleNamespace

import pytest

from riffd.ingest import liveness
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.scope import Scope
from riffd.transcript.summary import Summary
from tests.acting import append
from tests.builder import broken_chain, turns
from tests.facade import perform
from tests.home import wait_for
from tests.judging import fixed

COPIES = ["s.sync-conflict-20260101-120000-ABCDEFG.jsonl", "s (conflicted copy).jsonl", "../.stversions/p/s.jsonl"]


@pytest.mark.parametrize("name", COPIES)
def test_a_sync_tools_copy_is_no_session_and_is_never_edited(home, name):
    home.write(turns(), "s.jsonl")
    copy = home.write(broken_chain(), name)
    assert home.riffd("scan", "--json").json["files"] == 1
    assert home.riffd("run", "--once", "--json").json["sessions"] == 1
    assert home.riffd("fix", home.projects).code == 0
    assert copy.read_bytes() == bytes(broken_chain())


@pytest.mark.parametrize(("name", "named"), [(COPIES[0], COPIES[0]), (COPIES[2], "../.stversions")])
def test_a_copy_or_a_folder_of_them_that_the_user_names_is_repaired(home, name, named):
    copy = home.write(broken_chain(), name)
    assert home.riffd("fix", (home.project / named).resolve()).code == 0
    assert copy.read_bytes() == fixed(broken_chain())


def other_data(home):
    return {"XDG_DATA_HOME": home.path / "other"}


def other_status(home):
    return home.riffd("status", "--json", **other_data(home)).json


@pytest.mark.parametrize("way", ["same", "symlink", "parent"])
@pytest.mark.slow
def test_of_two_daemons_one_edits_and_the_other_takes_over_when_it_ends(home, way):
    home.project.mkdir(parents=True)
    (home.path / "link").symlink_to(home.project)
    first = home.daemon("--watch", home.project)
    home.write(broken_chain())
    first.wait_until(repairs=1)
    first.process.send_signal(signal.SIGSTOP)  # Stopped, it keeps its lock and leaves the damage for the second to see.
    path = home.write(broken_chain())
    watched = {"same": home.project, "symlink": home.path / "link", "parent": home.projects}[way]
    second = home.daemon("--watch", watched, **other_data(home))
    wait_for(lambda: "only observes" in second.log or other_status(home)["repairs"])
    assert path.read_bytes() == bytes(broken_chain())
    assert [each["path"] for each in other_status(home)["observing"]] == [str(home.project)]
    assert "another riffd" in home.riffd("status", **other_data(home)).out
    first.stop(signal.SIGKILL)
    wait_for(lambda: other_status(home)["repairs"] == 1)
    assert other_status(home)["observing"] == []
    assert [each.suffix for each in home.project.iterdir()] == [".jsonl"] * 2


def test_a_daemon_edits_all_but_the_subfolder_that_another_watches(home):
    home.project.mkdir(parents=True)
    home.daemon("--watch", home.project)
    path = home.write(broken_chain(), "../elsewhere/s.jsonl")
    home.riffd("run", "--once", **other_data(home))
    assert path.read_bytes() == fixed(broken_chain())


@pytest.mark.slow
def test_a_folder_that_appears_or_is_replaced_has_one_editor(home):
    daemon = home.daemon()
    home.daemon(**other_data(home))
    for total in (20, 40):
        shutil.rmtree(home.projects, ignore_errors=True)
        paths = [home.write(bytes(broken_chain()) + b'{"type":"tag","tag":"%d"}\n' % total) for _ in range(20)]
        wait_for(lambda paths=paths: home.riffd("scan", *paths).code == 0)
        wait_for(lambda total=total: daemon.status()["repairs"] + other_status(home)["repairs"] >= total)
        assert daemon.status()["repairs"] + other_status(home)["repairs"] == total
        assert len(daemon.status()["observing"] + other_status(home)["observing"]) == 1


def test_a_single_run_beside_another_daemon_only_observes(home):
    home.write(broken_chain())
    daemon = home.daemon()
    daemon.wait_until(repairs=1)
    daemon.process.send_signal(signal.SIGSTOP)
    path = home.write(broken_chain())
    assert "only observes" in home.riffd("run", "--once", **other_data(home)).err
    assert path.read_bytes() == bytes(broken_chain())


def test_a_daemon_in_observe_mode_keeps_no_other_from_editing(home):
    path = home.write(broken_chain())
    home.daemon("--mode", "observe")
    home.riffd("run", "--once", **other_data(home))
    assert path.read_bytes() == fixed(broken_chain())


@pytest.mark.parametrize(
    ("entry", "folder"),
    [
        ("/dev/app 🚀", "-dev-app---"),
        ("/dev/🚀/app/", "-dev----app-src"),
        ("/dev/caf\u00e9", "-dev-cafe-"),
        ("/dev/cafe\u0301s", "-dev-caf-s"),
        ("/dev/" + "x" * 300, "-dev-" + "x" * 195 + "-1a2b3c"),
        ("/dev/[id]", "-dev--id-"),
        ("/dev/app[12]/", "-dev-app2-src"),
        ("/w/[id]", "[id]"),
    ],
)
def test_an_awkward_name_is_excluded(entry, folder):
    scope = Scope(["/w"], [entry])
    assert scope.excludes(f"/w/{folder}/s.jsonl")
    assert not scope.excludes("/w/-dev-app3/s.jsonl")


@pytest.mark.parametrize("entry", ["~/links/app", "~/links/app/src/", "~/links/*"])
def test_a_project_that_is_named_through_a_symlink_is_excluded(home, entry):
    (home.path / "real" / "src").mkdir(parents=True)
    (home.path / "links").mkdir()
    (home.path / "links" / "app").symlink_to(home.path / "real")
    folder = re.sub(r"[^a-zA-Z0-9]", "-", str(home.path / "real" / "src"))
    assert Scope(["/w"], [entry]).excludes(f"/w/{folder}/s.jsonl")


def test_status_shows_what_each_exclusion_matches_and_warns_of_an_idle_one(home):
    home.write(turns())
    home.configure('exclude = ["/home/dev/app", "/home/dev/typo"]')
    matching, idle = home.riffd("status", "--json").json["exclude"]
    assert matching == {
        "entry": "/home/dev/app",
        "files": 1,
        "folders": [str(home.project)],
        "archived_sessions": 0,
        "warning": None,
    }
    assert "matches nothing" in idle["warning"]
    shown = home.riffd("status").out
    assert "/home/dev/app: 1 file in -home-dev-app" in shown
    assert "'/home/dev/typo' of `exclude` matches nothing" in shown


@pytest.fixture
def clock(monkeypatch):
    """To the test of liveness, the wall clock is a day behind the files."""
    clock = SimpleNamespace(time=lambda: time.time() - 86400, monotonic=time.monotonic)
    monkeypatch.setattr(liveness, "time", clock)
    return clock


@pytest.mark.parametrize("force", [False, True])
async def test_a_file_is_repaired_after_the_clock_was_set_back(home, start_service, clock, force):
    path, service = home.write(broken_chain(), age=0), await start_service(quiet_seconds=0.05)
    await perform(service, "fix", {"targets": [str(path)], "cwd": "/", "force": force})
    assert path.read_bytes() == fixed(broken_chain())


def test_a_file_that_is_dated_in_the_future_is_live_while_it_changes(home, clock):
    path, judge = home.write(turns()), ClientLiveness(2, [])
    for seconds in (0, 10):
        clock.monotonic = lambda seconds=seconds: seconds
        append(path, b"\n")
        assert judge.why_live(str(path), Summary(), force=True) is not None
    clock.monotonic = lambda: 13
    assert judge.why_live(str(path), Summary()) is None
