"""The scan as a view: what it covers, what it stores, and how it takes part in erasure."""

import json
import os
from random import Random

import psutil
import pytest

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.features.secrets import view, windows
from riffd.features.secrets.cursors import Cursor
from riffd.features.secrets.scanner import Scanner
from tests.acting import append, status
from tests.builder import Transcript, broken_chain, line_of, turns
from tests.facade import perform
from tests.features.erase.searching import holders
from tests.features.reads.test_telling import told
from tests.features.secrets.leaks import ANTHROPIC, GITHUB, PASSWORD, PRIVATE_KEY, has_part_of, listed, printed, typed
from tests.home import wait_for


def scanners(pid=None):
    return [each for each in psutil.Process(pid).children() if "riffd.features.secrets.engine" in each.cmdline()]


@pytest.fixture
def scanned(monkeypatch):
    """Each block of bytes that the scanner is given."""
    blocks, scan = [], Scanner.scan
    monkeypatch.setattr(Scanner, "scan", lambda self, data: blocks.append(data) or scan(self, data))
    return blocks


async def test_each_secret_is_listed_once_with_its_origin_and_sessions(home, start_service):
    first, second = home.write(printed()), home.write(typed(transcript=printed(GITHUB, Transcript("other"))))
    service = await start_service()

    found = await listed(service)

    assert {kind: each["origin"] for kind, each in found.items()} == {
        "github-pat": "tool",
        "generic-credential-uri": "tool",
        "anthropic-api-key": "typed",
    }
    github = found["github-pat"]
    assert {(each["path"], each["line"]) for each in github["sessions"]} == {(str(first), 3), (str(second), 3)}
    assert github["preview"] == f"ghp_…{GITHUB[-2:]}"
    assert github["first_seen"][:19] == json.loads(first.read_text().split("\n")[2])["timestamp"][:19]
    assert github["synced"] is False
    assert not any(has_part_of(secret, found) for secret in (GITHUB, PASSWORD, ANTHROPIC))
    assert holders(home.data / "secrets", GITHUB[4:12], PASSWORD[:8], ANTHROPIC[-12:]) == []
    assert (await status(service))["secrets"] == {"scanner": "on", "found": 3}


async def test_old_versions_side_files_and_torn_lines_are_scanned(home, start_service):
    path = home.write(typed())
    await (service := await start_service(mode="observe")).catch_up()
    home.write(bytes(turns()) + b'{"type":"user","message":{"content":"token %b and' % GITHUB.encode(), path.name)
    home.write(PRIVATE_KEY.encode(), f"{path.stem}/tool-results/b1.txt")

    found = await listed(service)

    assert {kind: each["sessions"][0]["version"] for kind, each in found.items()} == {
        "anthropic-api-key": 1,
        "github-pat": 2,
        "private-key": 1,
    }
    assert {each["sessions"][0]["session"] for each in found.values()} == {path.stem}
    assert found["private-key"]["origin"] == "tool"


async def test_a_secret_that_two_appends_split_is_found_and_nothing_is_read_twice(home, start_service, scanned):
    path = home.write(transcript := turns())
    side = home.write(PRIVATE_KEY[:700].encode(), f"{path.stem}/tool-results/b1.txt")
    line = line_of(transcript.user(f"API_KEY={PASSWORD}{PASSWORD[::-1]}"))
    append(path, line[: (cut := line.index(PASSWORD.encode()) + 25)])
    await listed(service := await start_service(mode="observe"))
    append(path, line[cut:])
    append(side, PRIVATE_KEY[700:].encode())
    scanned.clear()

    found = await listed(service)

    assert found.keys() == {"assigned-secret", "private-key"}
    assert found["assigned-secret"]["preview"] == f"{PASSWORD[:4]}…{PASSWORD[1::-1]}"
    assert sorted(scanned) == sorted([line, PRIVATE_KEY.encode()])
    scanned.clear()
    assert await listed(await start_service(mode="observe")) == found
    assert scanned == []
    assert scanners() == []


@pytest.mark.parametrize("is_plain_text", [False, True])
def test_every_offset_belongs_to_one_window_that_holds_what_follows_it(monkeypatch, is_plain_text):
    monkeypatch.setattr(windows, "WINDOW_BYTES", 1000)
    monkeypatch.setattr(windows, "_OVERLAP_BYTES", 100)
    monkeypatch.setattr(windows, "_LEAD_BYTES", 10)
    random, entry = Random(0), type("Entry", (), {"is_plain_text": is_plain_text})
    data = b"\n".join(b"x" * random.choice([0, 5, 400, 999, 3000]) for _ in range(200))
    cursor, owned = Cursor(), []
    while not cursor.is_done:
        window = windows.window_at(entry, BytesSource(data), cursor)
        cursor, stop = window.following, window.owned.stop
        owned += window.owned
        assert cursor.line == 1 + data.count(b"\n", 0, cursor.offset)
        assert cursor.is_done or data[stop - 1] == 10 or window.start + len(window.data) >= stop + 100
    assert owned == list(range(len(data)))


async def test_a_dismissal_outlasts_a_restart_a_rebuild_and_a_new_session(home, start_service):
    home.write(printed())
    before = await listed(service := await start_service())
    with pytest.raises(RiffdError, match="no secret has that id") as refusal:
        await perform(service, "dismiss_secrets", {"ids": [GITHUB]})
    assert GITHUB not in str(refusal.value)

    await perform(service, "dismiss_secrets", {"ids": [before["github-pat"]["id"]]})

    await perform(service := await start_service(), "rebuild", {})
    home.write(printed(transcript=Transcript("other")))
    assert {kind: each["id"] for kind, each in (await listed(service)).items()} == {
        "generic-credential-uri": before["generic-credential-uri"]["id"]
    }
    assert (await listed(service, dismissed=True))["github-pat"]["dismissed"] is True
    await perform(service, "dismiss_secrets", {"ids": [before["github-pat"]["id"]], "undo": True})
    assert "github-pat" in await listed(service)


async def test_forget_and_exclude_take_the_findings_along_even_while_scanning_is_off(home, start_service):
    forgotten = home.write(printed())
    home.write(typed(transcript=Transcript("other", cwd="/work/private")), "../-work-private/hidden.jsonl")
    assert len(await listed(await start_service())) == 3

    service = await start_service(secrets={"scan": False}, exclude=["/work/private"])
    assert len(await listed(service)) == 2
    await perform(service, "forget", {"session": str(forgotten), "cwd": "/"})
    await service.catch_up()

    stored = json.loads((home.data / "secrets" / "findings.json").read_text())
    assert (stored["occurrences"], stored["identities"]) == ({}, {})
    assert list(await listed(await start_service())) == ["anthropic-api-key"]


async def test_a_secret_keeps_its_id_through_a_repair_its_undo_and_a_move(home, start_service):
    (project := home.path / "new").mkdir()
    home.write(transcript := typed(transcript=broken_chain()))
    before = (await listed(service := await start_service()))["anthropic-api-key"]
    await service.catch_up()
    [repair] = service.journal.changes
    await perform(service, "undo", {"repair_id": repair})
    await perform(service, "move", {"old": transcript.records[0]["cwd"], "new": str(project)})

    [after] = (await listed(service)).values()

    assert after["id"] == before["id"]
    assert [os.path.exists(each["path"]) for each in after["sessions"]] == [True]
    assert after["sessions"][0]["path"] != before["sessions"][0]["path"]


@pytest.mark.parametrize("name", ["findings.json", "cursors"])
async def test_damaged_state_is_made_again(home, start_service, name):
    home.write(printed())
    await listed(await start_service())
    (path := home.data / "secrets" / name).write_bytes(path.read_bytes()[:-9])
    assert len(await listed(await start_service())) == 2


async def test_the_scanner_is_stopped_when_idle_and_started_again_after_a_kill(home, start_service, monkeypatch):
    path = home.write(transcript := turns())
    await listed(service := await start_service())
    [process] = scanners()
    process.kill()
    append(path, line_of(transcript.user(GITHUB)))
    with pytest.raises(RiffdError, match="the secret scanner failed: its process"):
        await listed(service)
    assert list(await listed(service)) == ["github-pat"]

    monkeypatch.setattr(view, "IDLE_SECONDS", 0)
    await service.secrets.rest()

    assert scanners() == []


async def test_without_the_library_riffd_works_and_status_says_so(home, start_service, monkeypatch):
    monkeypatch.setattr("riffd.features.secrets.findings.find_spec", lambda name: None)
    home.write(typed(transcript=broken_chain()))
    await (service := await start_service()).catch_up()
    report = await status(service)
    assert report["repairs"] == 1
    assert report["secrets"] == {"scanner": "unavailable", "found": 0}
    assert [each["kind"] for each in report["findings"] if "kingfisher" in each["message"]] == ["no_secret_scanner"]
    with pytest.raises(RiffdError, match="cannot scan for secrets"):
        await perform(service, "redact_found", {})


async def test_the_hook_tells_an_open_session_once(home, start_service):
    path, clean = home.write(printed()), home.write(turns())
    await (service := await start_service()).catch_up()
    assert await told(service, clean) == {}
    assert await told(service, path) == {
        "systemMessage": "riffd: this session holds 2 secrets (generic-credential-uri, github-pat). "
        "Revoke what is real, and see `riffd secrets`."
    }
    assert await told(service, path) == {}
    assert await told(await start_service(), path) == {}


@pytest.mark.slow
def test_the_daemon_reports_a_secret_as_it_is_written(home):
    notified = home.path / "notified"
    home.configure(f'notify_command = ["sh", "-c", "cat >> {notified}"]')
    daemon = home.daemon()
    assert scanners(daemon.process.pid) == []

    path = home.write(printed(GITHUB), age=0)

    alert = json.loads(wait_for(lambda: notified.exists() and notified.read_text(), 90))
    [secret] = home.riffd("secrets", "--json").json["secrets"]
    assert (alert["event"], alert["secrets"]) == (
        "secret_found",
        [{"id": secret["id"], "kind": "github-pat", "path": str(path)}],
    )
    events = [json.loads(each) for each in home.riffd("events").out.splitlines()]
    assert [(e["secret_id"], e["session"], e["origin"]) for e in events if e["event"] == "secret_found"] == [
        (secret["id"], path.stem, "tool")
    ]
    shown = home.riffd("status").out
    assert "Your transcripts hold 1 secret, which riffd has archived too: riffd secrets" in shown
    assert "Yes" not in shown
    assert "riffd_secrets 1.0" in home.riffd("metrics").out
    assert secret["id"] in (table := home.riffd("secrets").out)
    assert not has_part_of(GITHUB, [alert, events, shown, table, daemon.log])
    assert daemon.stop() == 0
