import signal
import subprocess
import sys

import anyio
import pytest

from riffd.features.search import storage
from riffd.features.search.tables import IndexTables
from riffd.mcp import server
from tests.acting import append
from tests.builder import broken_chain, line_of
from tests.home import wait_for
from tests.mcp.asking import archive, asking, asking_the_command, said

pytestmark = pytest.mark.slow


def everything_in(home):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in home.path.rglob("*")}


@pytest.mark.parametrize("index", ["absent", "small", "large", "damaged", "damaged inside", "being scrubbed"])
async def test_with_no_daemon_no_file_changes(home, start_service, monkeypatch, index):
    grown, deleted, broken = said(home, "kettle"), said(home, "kettle"), home.write(broken_chain())
    await archive(start_service, indexed=index != "absent")
    said(home, "kettle, archived but not indexed")
    await archive(start_service)
    append(grown, line_of({"type": "summary", "summary": "Tea"}))
    deleted.unlink()
    said(home, "kettle, not even archived")
    stored = home.data / "search" / "index.db"
    if index == "large":
        monkeypatch.setattr(storage, "_COPIED_BYTES", 0)
    elif index.startswith("damaged"):
        kept = stored.read_bytes()[: 8192 if index == "damaged inside" else 0]
        stored.write_bytes(kept.ljust(stored.stat().st_size, b"x"))
    elif index == "being scrubbed":
        stored.with_name("unscrubbed").touch()
    before = everything_in(home)
    async with asking() as ask:
        found = await ask("search", query="kettle")
        await ask("list")
        for path in (grown, deleted, broken):
            await ask("read", session=path.stem)
            await ask("explain", session=path.stem)
    assert everything_in(home) == before
    assert found["total"] == (2 if index == "large" else 3)
    assert any("Not indexed yet" in note for note in found["notes"]) == (index == "large")
    assert any("No daemon is running" in note for note in found["notes"])


async def test_before_any_run_it_says_what_to_do_and_makes_no_folder(home):
    async with asking() as ask:
        assert "`riffd run --once`" in await ask.error("list")
    assert not home.data.exists()


async def test_a_daemon_starts_and_opens_the_index_in_the_middle_of_a_search(home, start_service, monkeypatch):
    said(home, "kettle")
    await archive(start_service, indexed=True)
    matching, totals = IndexTables.matching, []

    def start_a_daemon(*arguments):
        if not totals:
            totals.append(home.daemon().ask("search", query="kettle")["total"])
        return matching(*arguments)

    monkeypatch.setattr(storage, "_COPIED_BYTES", 0)
    monkeypatch.setattr(IndexTables, "matching", start_a_daemon)
    async with asking() as ask:
        assert (await ask("search", query="kettle"))["total"] == 1
    assert totals == [1]


async def test_the_command_serves_its_working_folder_before_with_and_after_a_daemon(home, start_service):
    (project := home.path / "app").mkdir()
    (link := home.path / "link").symlink_to(project)
    old, other = said(home, "kettle", "Descale it", project), said(home, "kettle")
    await archive(start_service)
    async with asking_the_command(home, cwd=link) as ask:
        (found,) = (await ask("search", query="kettle"))["sessions"]
        assert found["session"] == old.stem
        assert "Descale it" in await ask.text("read", **found["hits"][0]["read"])
        daemon = await anyio.to_thread.run_sync(home.daemon)
        said(home, "kettle again", project=project)
        wait_for(lambda: daemon.ask("search", query="again")["total"])
        assert (await ask("search", query="kettle"))["total"] == 2
        assert (await ask("explain", session=old.stem))["issues"] == []
        assert "there is no session" in await ask.error("read", session=other.stem)
        daemon.process.kill()
        daemon.process.wait()
        assert (await ask("search", query="kettle"))["total"] == 2


async def test_in_the_home_folder_it_shows_every_project_only_when_told_to(home, start_service):
    said(home, "kettle", project=home.path / "app")
    await archive(start_service)
    async with asking_the_command(home, cwd=home.path) as ask:
        assert "--all-projects" in await ask.error("list")
    async with asking_the_command(home, "--all-projects", cwd=home.path) as ask:
        assert (await ask("list"))["total"] == 1


def test_without_the_extra_it_says_how_to_get_it():
    program = "import sys; sys.modules['mcp'] = None; from riffd.__main__ import main; main()"
    ran = subprocess.run([sys.executable, "-c", program, "mcp"], capture_output=True, text=True, input="")
    assert ran.returncode == 2
    assert "needs the extra `mcp`" in ran.stderr
    assert ran.stdout == ""


async def test_a_daemon_that_hangs_is_named_before_the_client_gives_up(home, monkeypatch):
    home.daemon().process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(server, "_PATIENCE_SECONDS", 0.1)
    async with asking() as ask:
        assert "gave no answer" in await ask.error("list")
