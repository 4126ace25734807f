"""What riffd does while the disk of its data folder is nearly full, or full. The disk is a real tmpfs."""

import subprocess

import pytest

from tests.builder import broken_chain
from tests.features.erase.aging import archive_and_delete, session
from tests.features.erase.searching import holders
from tests.features.erase.test_pruning import ERASING_CONFIG, kinds, listed
from tests.home import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def fill(home, small_disk):
    """Below 4 MB its space is low, and below 250 kB it is full."""
    return small_disk(home.data.parent, "40m")


@pytest.mark.parametrize("has_daemon", [False, True], ids=["alone", "daemon"])
@pytest.mark.parametrize(
    "command", [["forget", "old"], ["forget", "--before", "30d", "--yes"], ["prune"]], ids=" ".join
)
def test_an_erasure_works_on_a_full_disk(home, fill, command, has_daemon):
    old, kept = home.write(session("aardvark", 40, 200_000), "old.jsonl"), home.write(session("bobcat", 1))
    home.riffd("run", "--once")
    home.configure(ERASING_CONFIG * (command == ["prune"]))
    if has_daemon:
        home.daemon().wait_until(sessions=2)
    old.unlink()
    home.riffd("search", "aardvark")
    filler = fill()
    ran = home.riffd(*command)
    assert ran.code == 0, ran.err
    assert listed(home) == {kept.stem}
    filler.unlink()
    wait_for(lambda: home.riffd("search", "bobcat", "--json").json["total"] == 1)
    assert home.riffd("verify").code == 0
    assert holders(home.data, "aardvark") == []


def test_caches_pause_while_space_is_low_and_transcripts_are_still_archived_and_repaired(home, fill):
    daemon = home.daemon()
    daemon.wait_until(sessions=0)
    filler, path = fill(free=3_000_000), home.write(broken_chain())
    report = daemon.wait_until(sessions=1, repairs=1)
    assert kinds(report) == {"low_disk": "warning"}
    for command in (["query", "SELECT * FROM session"], ["duplicates"], ["waste"]):
        assert "the database is paused and incomplete" in home.riffd(*command).err
    assert "Database   paused" in home.riffd("status").out
    found = home.riffd("search", "USER_1", "--json").json
    assert found["notes"] == ["Not indexed, because the disk is nearly full: 1 session."]
    wait_for(lambda: "stops filling its caches" in daemon.log)

    filler.unlink()
    assert daemon.query("SELECT VALUE path FROM session") == [str(path)]
    assert home.riffd("search", "USER_1", "--json").json["total"] == 1
    assert kinds(daemon.status()) == {}


def test_on_a_full_disk_the_search_index_makes_way_for_a_new_transcript(home, fill):
    home.write(session("aardvark", 1, 900_000))
    daemon = home.daemon()
    home.riffd("search", "aardvark", "--all")
    fill()
    new = home.write(session("bobcat", 0, 100_000))
    wait_for(lambda: new.stem in {each["id"] for each in daemon.ask("sessions")["sessions"]})
    assert "the search index is deleted until there is room" in daemon.log


def test_a_full_disk_is_reported_once_and_in_plain_words(home, fill):
    archive_and_delete(home)
    daemon = home.daemon()
    daemon.wait_until(sessions=0)
    fill()
    for word in ("aardvark", "bobcat"):
        home.write(session(word, 0, 2_000_000))
    wait_for(lambda: fill() and len(daemon.status()["errors"]) >= 2 and "full_disk" in kinds(daemon.status()))
    home.riffd("search", "aardvark")
    fill()
    text = home.riffd("status").out
    assert text.count("No space") == 1, text
    assert "unexpected" not in text + daemon.log


def test_status_gives_what_du_gives_by_part_and_by_project(home):
    home.write(session("aardvark", 1, 300_000))
    for project in ("shop", "private"):
        home.write(
            session(project, 1).replace(b"dev/app", f"dev/{project}".encode()),
            f"../-home-dev-{project}/a{project}.jsonl",
        )
    home.riffd("run", "--once")
    home.riffd("search", "aardvark")
    home.configure('exclude = ["/home/dev/private"]')
    daemon = home.daemon()
    daemon.wait_until()

    def du(folder):
        return int(subprocess.run(["du", "-sk", folder], capture_output=True, check=True).stdout.split()[0]) * 1024

    wait_for(lambda: abs(daemon.status()["disk"]["bytes"] - du(home.data)) <= 8192)  # Two folders' own blocks.
    disk = daemon.status()["disk"]
    assert disk["parts"].keys() == {"archive", "database", "search_index", "other"}
    assert disk["projects"][0]["project"] == "/home/dev/app"
    assert {each["project"] for each in disk["projects"]} == {"/home/dev/app", "/home/dev/shop", None}
    assert "By project app " in home.riffd("status").out


def test_an_exclusion_deletes_a_search_index_that_there_is_no_room_to_rewrite(home, fill):
    home.write(session("aardvark", 1, 2_500_000))
    home.write(session("bobcat", 1).replace(b"dev/app", b"dev/private"), "../-home-dev-private/private.jsonl")
    home.riffd("run", "--once")
    home.riffd("search", "bobcat")
    fill(free=5_000_000)
    home.configure('exclude = ["/home/dev/private"]')
    assert "No space left" in home.riffd("search", "aardvark").err
    assert holders(home.data / "search", "obcat") == []
    found = home.riffd("search", "aardvark", "--json").json
    assert (found["total"], found["notes"]) == (1, [])
