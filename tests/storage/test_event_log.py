"""`riffd events`, and the notify command's word of repairs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from riffd.cli.event_stream import events
from riffd.storage import event_file
from riffd.storage.event_file import EventFile
from riffd.storage.events import Event
from tests.acting import about, append
from tests.builder import broken_chain, line_of, turns
from tests.daemon.test_events import eventful
from tests.home import RIFFD, ROOT, wait_for


class SomethingNew(Event, frozen=True):
    detail: str


def logged(**options):
    return list(events(**{"since": None, "follow": False, **options}))


def write(home, log, count):
    home.data.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        log.append({"event": "test", "at": datetime.now(UTC).isoformat(), "session": str(number)})


def test_a_follower_sees_what_happens_and_a_stopped_one_holds_up_nothing(home):
    daemon = home.daemon()
    follower = home.spawn([RIFFD, "events", "--follow", "--since", "1h"], stdout=subprocess.PIPE)
    follower.send_signal(signal.SIGSTOP)
    path = home.write(eventful())
    daemon.wait_until(repairs=1)
    follower.send_signal(signal.SIGCONT)
    wanted = {"entry_changed", "issue_opened", "issue_resolved", "repair_applied", "duplicate_found", "read_repeated"}
    seen = {}
    while seen.keys() < wanted:
        event = json.loads(follower.stdout.readline())
        seen[event["event"]] = event
    assert {event["session"] for event in seen.values()} == {path.stem}
    assert seen["issue_opened"]["issue"]["rule"] == "broken-chain"
    daemon.stop()
    home.riffd("undo", repair := seen["repair_applied"]["repair_id"])
    kept = [json.loads(line) for line in home.riffd("events", "--json").out.splitlines()]
    assert [event["undoes"] for event in kept if event["event"] == "repair_applied"] == [None, repair]
    assert not re.search("USER_|DONE_|CONTENT", (home.data / "events.jsonl").read_text())
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    assert {name for event in kept for name in (event["event"], *event) if f"`{name}`" not in manual} == set()


async def test_a_new_kind_of_event_needs_no_work(start_service):
    (await start_service()).bus.publish(SomethingNew("unknown", "\x1b[31m\ud83d"))
    (event,) = logged()
    assert event == {**event, "event": "something_new", "session": None, "detail": "\x1b[31m\ud83d"}


async def test_a_live_session_does_not_crowd_the_log(home, start_service):
    service, path = await start_service(), home.write(transcript := turns())
    for _ in range(3):
        await service.catch_up()
        append(path, line_of(transcript.user("more")))
    assert [event["event"] for event in logged()] == ["entry_changed"]


async def test_a_forgotten_session_leaves_no_event_and_no_gap(home, start_service):
    service, gone, kept = await start_service(), home.write(broken_chain()), home.write(broken_chain())
    await service.catch_up()
    await about(service, "forget", gone)
    assert gone.stem not in (home.data / "events.jsonl").read_text()
    assert {event["session"] for event in logged(since=datetime.fromtimestamp(0, UTC))} == {kept.stem}


@pytest.mark.parametrize("written", [3, 25, 200])
def test_a_slow_reader_gets_each_event_once_or_is_told_how_many_it_missed(home, monkeypatch, written):
    monkeypatch.setattr(event_file, "FULL_BYTES", 1500)
    write(home, log := EventFile(home.data), 1)
    reader = events(since=datetime.fromtimestamp(0, UTC), follow=True)
    next(reader)
    write(home, log, written)
    seen, missed = [], 0
    while seen[-1:] != [written - 1]:
        event = next(reader)
        missed += event.get("count", 0)
        seen += [int(event["session"])] if event["session"] else []
    assert seen == sorted(set(seen))
    assert len(seen) + missed == written
    assert bool(missed) == (written == 200)
    assert sum(path.stat().st_size for path in home.data.iterdir()) < 4000


def test_to_follow_starts_from_now(home, monkeypatch):
    write(home, log := EventFile(home.data), 5)
    monkeypatch.setattr(event_file.time, "sleep", lambda _: write(home, log, 2))
    assert [event["session"] for event in islice(events(since=None, follow=True), 2)] == ["0", "1"]


def test_a_torn_line_and_a_failed_write_are_told_as_missed(home):
    write(home, log := EventFile(home.data), 2)
    path = home.data / "events.jsonl"
    write(home, log, 1)
    os.truncate(path, path.stat().st_size - 9)
    write(home, log, 1)
    write(home, EventFile(home.data), 1)
    assert [event.get("count", event["session"]) for event in logged()] == ["0", "1", 1, "0", "0"]


async def test_a_log_that_cannot_be_written_stops_no_repair(home, start_service):
    service = await start_service()
    (home.data / "events.jsonl").mkdir()
    path = home.write(broken_chain())
    await service.catch_up()
    assert path.read_bytes() == bytes(turns())
    assert "the event log" in service.problems.current


def test_since_takes_a_time_as_people_type_it(home):
    home.data.mkdir(parents=True)
    log, now = EventFile(home.data), datetime.now(UTC)
    for hours in (50, 5, 0):
        log.append({"event": "test", "at": (now - timedelta(hours=hours)).isoformat(), "session": str(hours)})
    local = (now - timedelta(hours=6) + timedelta(hours=9)).strftime("%Y-%m-%d %H:%M")
    for text, count in {"90m": 1, " 6H ago": 2, "2001-01-01": 3, local: 2, "2999-01-01t00:00z": 0}.items():
        assert len(home.riffd("events", "--since", text, TZ="JST-9").out.splitlines()) == count, text
    assert "is no time; try" in home.riffd("events", "--since", "soon").err


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_the_example_shows_a_repair_on_the_desktop(home):
    example = re.search(r"^# (notify_command = .*)", (ROOT / "config/riffd.example.toml").read_text(), re.M)[1]
    home.configure(f"{example}\nnotify_repairs = true")
    desktop, shown = home.path / "notify-send", home.path / "shown"
    desktop.write_text(f"#!{sys.executable}\nimport sys\nprint(sys.argv[-1], file=open({str(shown)!r}, 'a'))")
    desktop.chmod(0o700)
    home.write(broken_chain(), "$(touch planted) `x`.jsonl")
    home.daemon(PATH=f"{home.path}:{os.environ['PATH']}")
    message = wait_for(lambda: shown.exists() and shown.read_text())
    assert message.startswith("Session $(touch planted) `x` was repaired (broken-chain), and a resume loads 10 more")


@pytest.mark.parametrize("is_asked", [True, False])
async def test_repairs_are_notified_only_when_asked_for(home, start_service, monkeypatch, is_asked):
    service, sent = await start_service(notify_repairs=is_asked), []
    monkeypatch.setattr(service.alerts, "notify", sent.append)
    home.write(broken_chain())
    await service.catch_up()
    assert [notice["event"] for notice in sent] == ["repair_applied"] * is_asked
