"""`riffd redact --found`, on one machine and in a sync group."""

import fcntl
import os
import pty
import termios
from contextlib import suppress

import pytest
from msgspec.structs import replace

from riffd.features.sync.group import Group
from riffd.features.tables.view import TablesView
from tests.acting import problems
from tests.builder import Transcript
from tests.facade import perform
from tests.features.erase.searching import holders, sha256, started
from tests.features.secrets.leaks import ANTHROPIC, AWS_ID, GITHUB, PASSWORD, PRIVATE_KEY, listed, printed, typed
from tests.features.sync import machines
from tests.features.sync.homes import Host
from tests.features.sync.machines import run
from tests.features.sync.test_redacting import on_the_server, still_kept
from tests.home import RIFFD

pytestmark = pytest.mark.slow

ALL = (GITHUB, ANTHROPIC, AWS_ID)


@pytest.fixture
async def group(tmp_path):
    yield (group := machines.Group(tmp_path, await machines.Engine().start()))
    await group.aclose()


@pytest.fixture
def rebuilds(monkeypatch):
    """The data folder of each store that is emptied."""
    emptied, empty = [], TablesView._empty
    monkeypatch.setattr(TablesView, "_empty", lambda self: emptied.append(self._erased_marker.parent) or empty(self))
    return emptied


async def test_all_go_in_one_job_with_one_rebuild(home, start_service, rebuilds):
    home.write(printed())
    home.write(typed(transcript=printed(PRIVATE_KEY, Transcript("other"))))
    service = await started(start_service)
    fingerprints = [each.fingerprint for each in service.secrets._findings.listed()]

    done = await perform(service, "redact_found", {})

    assert (len(done["secrets"]), done["skipped"], done["database_updated"]) == (4, [], True)
    assert len(list(service.journal.jobs)) == 1
    assert len(rebuilds) == 1
    assert holders(home.path, GITHUB, PASSWORD, ANTHROPIC, *PRIVATE_KEY.split("\n")[2:-3], *fingerprints) == []
    assert await listed(service) == {}
    assert await problems(service) == []


async def test_one_that_is_part_of_a_transcripts_structure_is_named_and_skipped(home, start_service):
    (transcript := printed()).user("noted", uuid=PASSWORD)
    path, service = home.write(transcript), await started(start_service)

    done = await perform(service, "redact_found", {})

    assert [each["kind"] for each in done["secrets"]] == ["github-pat"]
    [skipped] = done["skipped"]
    assert "the transcript's own structure" in skipped["reason"]
    assert PASSWORD not in str(done)
    assert PASSWORD in path.read_text()
    assert holders(home.path, GITHUB) == []
    assert [each["id"] for each in (await listed(service)).values()] == [skipped["id"]]


async def test_a_redaction_while_scanning_is_off_leaves_no_hash_of_the_old_bytes(home, start_service):
    old = sha256(home.write(printed()).read_bytes())
    await listed(await start_service())
    assert holders(home.data / "secrets", old) == ["cursors"]
    await perform(await start_service(secrets={"scan": False}), "redact", {"secret": PASSWORD})
    assert holders(home.data, old) == []


async def test_a_dismissed_one_stays_and_leaves_no_fingerprint_once_it_is_redacted_by_hand(home, start_service):
    path, service = home.write(printed()), await started(start_service)
    await perform(service, "dismiss_secrets", {"ids": [(await listed(service))["generic-credential-uri"]["id"]]})
    await perform(service, "redact_found", {})
    assert PASSWORD in path.read_text()
    await perform(service, "redact", {"secret": PASSWORD})
    assert holders(home.data / "secrets", service.secrets._findings.fingerprint(PASSWORD)) == []


def test_the_command_takes_ids_and_needs_consent(home):
    path = home.write(printed())
    ids = {each["kind"]: each["id"] for each in home.riffd("secrets", "--json").json["secrets"]}
    mistaken = home.riffd("redact", "--found", GITHUB)
    assert mistaken.code == 2
    assert GITHUB not in mistaken.out + mistaken.err
    assert len(home.riffd("redact", "--found", "--dry-run", "--json").json["secrets"]) == 2
    assert GITHUB in path.read_text()

    ran = home.riffd("redact", "--found", ids["github-pat"], "--yes")

    assert ran.code == 0, ran.err
    assert f"Revoke each of these\n  {ids['github-pat']}  github-pat  ghp_…" in ran.out
    assert holders(home.path, GITHUB) == []
    assert PASSWORD in path.read_text()


def test_at_a_terminal_it_asks_once_and_removes_only_what_it_showed(home):
    path, screen = home.write(printed()), b""
    ours, theirs = pty.openpty()
    process = home.spawn(
        [RIFFD, "redact", "--found"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    while b"[y/N]" not in screen:
        screen += os.read(ours, 4096)
    assert b"github-pat" in screen
    assert GITHUB in path.read_text()
    later = home.write(typed(transcript=Transcript("other")))
    os.write(ours, b"y\n")
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while os.read(ours, 4096):
            pass
    os.close(ours)
    assert process.wait(120) == 0
    assert holders(home.path, GITHUB, PASSWORD) == []
    assert ANTHROPIC in later.read_text()


def test_sync_init_says_how_many_it_would_send_before_it_turns_sync_on(tmp_path, server):
    (alice := Host(tmp_path / "alice", server, store_text=False)).home.scan_for_secrets().write(printed())
    said = alice.riffd("sync", "init").err
    assert said.index("Your transcripts hold 2 secrets.") < said.index("Sync is on.")


@pytest.mark.parametrize(("is_older", "jobs"), [(False, 1), (True, 2)], ids=["one release", "with an older machine"])
async def test_they_go_from_every_machine_of_a_group(group, rebuilds, monkeypatch, is_older, jobs):
    a, b = [await group.add(name, secrets={"scan": True}) for name in "ab"]
    a.write(a.path(), bytes(printed(" ".join(ALL), Transcript(a.path().stem, cwd=str(a.project)))))
    a.link.is_down = True
    await run(a)
    assert [each["synced"] for each in (await a.ask("secrets"))["secrets"]] == [False] * 3
    a.link.is_down = False
    await run(a, b, a)
    for machine in (a, b):
        assert [each["synced"] for each in (await machine.ask("secrets"))["secrets"]] == [True] * 3
        await machine.service.store.flush()

    with monkeypatch.context() as patched:
        if is_older:
            known = Group.machines
            patched.setattr(Group, "machines", lambda self: tuple(replace(m, origin="") for m in known(self)))
        done = await a.ask("redact_found")
    await run(b, a, b, a)

    assert (done["occurrences"], done["awaited_machines"]) == (6, ["b"])
    assert sorted(rebuilds) == [a.home.data, b.home.data]
    for machine in (a, b):
        assert len(list(machine.service.journal.jobs)) == jobs
        assert holders(machine.home.path, *ALL) == []
        assert (await machine.ask("secrets"))["secrets"] == []
        assert (machine.copies, machine.problems) == ([], {})
    assert a.path().read_bytes() == b.path().read_bytes()
    relayed = await on_the_server(a)
    assert not any(each.encode() in relayed for each in ALL)
    assert still_kept(a, b) == []


async def test_a_restored_machine_is_told_to_repeat_it_and_then_syncs_again(group, tmp_path):
    a, b = [await group.add(name, secrets={"scan": True}) for name in "ab"]
    a.talk(f" {GITHUB} {ANTHROPIC} ")
    await run(a, b)
    backup = await b.back_up(tmp_path / "backup")
    a.talk(f" {AWS_ID} ")
    await a.ask("redact_found")
    await run(b, a, b, a)
    await run(await b.restore_backup(backup))
    assert "run `riffd redact --found` here" in str(b.problems)

    await b.ask("redact_found")

    await run(b, a, b, a, b)
    assert b.problems == {}
    assert holders(b.home.path, *ALL) == []
    assert a.path().read_bytes() == b.path().read_bytes()
