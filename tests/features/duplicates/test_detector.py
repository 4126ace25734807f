import re
import time
from datetime import UTC, datetime

import anyio
import pytest
from hypothesis import given

from riffd.base.errors import RiffdError
from riffd.editing.plan import all_fixes
from riffd.features.duplicates.report import duplicates_report
from riffd.transcript.passages.records import RecordRepeats
from tests.builder import Transcript, broken_chain, line_of
from tests.facade import perform
from tests.features.duplicates.sessions import as_the_same_line, by_a_retry, inside_one_response, once, sample, samples
from tests.home import FIXTURES
from tests.transcript.passages.texts import examples, prose

_LOGGED = r"duplicate \w+ \(session (\S+), response (\S+), stage (\w+),"


def found(log):
    return [match.groups() for line in log if (match := re.match(f"WARNING {_LOGGED}", line))]


def resolved(log):
    return [match.groups() for line in log if (match := re.match(f"INFO resolved {_LOGGED}", line))]


async def store(service, path):
    await service.scheduler.follow_now(str(path))
    assert await service.store.flush(), service.problems.current


async def fix(service, path, **options):
    options = {"unsafe": True, "duplicates": True, **options}
    report = await perform(service, "fix", {"targets": [str(path)], "cwd": "/", **options})
    assert await service.store.flush()
    return report


async def statuses(service):
    return sorted(each["status"] for each in (await duplicates_report(service.database))["duplicates"])


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
async def service(start_service):
    return await start_service()


@pytest.fixture
def events():
    """Those of every example so far, since the examples share one service."""
    return []


@examples
@given(made=samples)
@pytest.mark.slow
async def test_each_duplicate_is_counted_logged_and_resolved_once(service, home, log, events, made):
    log.clear()
    path = home.write(made.transcript)
    expected = [(path.stem, response, stage) for response, stage in made.expected]
    events += expected
    await store(service, path)
    assert found(log) == expected
    assert resolved(log) == []
    report = await duplicates_report(service.database, 1)
    assert report["findings"] == len(events)
    assert report["resolved"] == len(events) - len(expected)

    await service.repairer.repair(str(path), all_fixes, "cli", duplicates=True)
    assert found(log) == expected
    assert resolved(log) == expected
    assert not any(answer[:20] in line for answer in made.answers for line in log)


async def test_a_finding_and_a_response_have_rows(service, home):
    made = sample(inside_one_response)
    made.transcript.assistant("More.", response="msg_2")
    await store(service, path := home.write(made.transcript))
    [row] = await service.database.select("SELECT *, session.path AS path FROM duplicate")
    assert row.items() >= {
        "path": str(path), "response": "msg_2", "at": "2026-03-01T09:00:20Z", "preview": made.answers[0][:100],
        "position": 302, "length": 300, "line": 2, "method": "hash", "stage": "model", "status": "open",
    }.items()  # fmt: skip
    assert await service.database.select("SELECT model, chunks, duplicate_chunks, rate FROM response") == [
        {"model": "claude-opus-5-5", "chunks": 2, "duplicate_chunks": 1, "rate": 0.5}
    ]


async def test_the_recorded_stream_cuts_are_the_runners(service, home, log):
    for path in FIXTURES.glob("recorded/*/damaged_stream_cut.jsonl"):
        await store(service, home.write(path.read_bytes()))
    assert await service.database.select("SELECT VALUE stage FROM duplicate") == ["runner"] * 3
    assert [stage for *_, stage in found(log)] == ["runner"] * 3


async def test_rows_do_not_depend_on_how_the_file_grew(start_service, home, log):
    transcript = sample(by_a_retry, inside_one_response).transcript
    transcript.assistant("More.", response=transcript.last["message"]["id"])
    tables = "RETURN [(SELECT * FROM duplicate), (SELECT * FROM response), (SELECT * FROM response_tally)]"
    service, path = await start_service(), home.write(b"")
    for number, record in enumerate(transcript.records):
        if number == len(transcript.records) - 1:
            service = await start_service()
        append(path, b"\n" * bool(number) + line_of(record).rstrip())
        await store(service, path)
    grown = await service.database.select(tables)
    await perform(service, "rebuild", {})
    assert await service.database.select(tables) == grown
    assert len(found(log)) == len(grown[0]) == 2


async def test_a_rewrite_logs_nothing_again_and_drops_the_findings_that_went(service, home, log):
    records = sample(inside_one_response, by_a_retry).transcript.records
    await store(service, path := home.write(b"".join(map(line_of, records))))
    await store(service, home.write(b"".join(map(line_of, records[:-1])), path.name))
    assert len(found(log)) == 2
    assert resolved(log) == []
    assert await statuses(service) == ["open"]


async def test_a_repair_that_is_quicker_than_the_database_is_on_record(service, home, log):
    path = home.write(sample(as_the_same_line).transcript)
    [repair] = (await fix(service, path, unsafe=False, duplicates=False))["repairs"]
    [finding] = (await duplicates_report(service.database))["duplicates"]
    assert finding["status"] == "resolved"
    assert finding["repair"] == repair["id"]
    assert found(log) == resolved(log) == [(path.stem, "msg_2", "history")]


@pytest.mark.parametrize("age", [5, 3600], ids=["active", "idle"])
@pytest.mark.parametrize("ways", [[by_a_retry], [by_a_retry, once]], ids=["undo appends", "undo rewrites"])
async def test_a_resolved_finding_outlasts_a_rebuild_and_an_undo_opens_it(service, home, log, ways, age):
    made = sample(*ways)
    await store(service, path := home.write(made.transcript, age=age))
    before = await duplicates_report(service.database)
    [repair] = (await fix(service, path))["repairs"]
    [finding] = before["duplicates"]
    assert await duplicates_report(service.database) == before | {
        "resolved": 1,
        "duplicates": [finding | {"status": "resolved", "repair": repair["id"]}],
    }
    await perform(service, "rebuild", {})
    assert await statuses(service) == ["resolved"]

    await perform(service, "undo", {"repair_id": repair["id"]})
    await service.store.flush()
    assert path.read_bytes() == bytes(made.transcript)
    assert await duplicates_report(service.database) == before
    assert len(found(log)) == 1


async def test_a_copy_that_comes_back_after_its_repair_is_a_new_event(service, home, log):
    transcript = sample(as_the_same_line).transcript
    await fix(service, path := home.write(transcript))
    append(path, line_of(transcript.last))
    await store(service, path)
    assert await statuses(service) == ["open", "resolved"]
    assert len(found(log)) == 2


async def test_repeated_text_is_removed_only_on_request(service, home):
    path = home.write(data := bytes(sample(by_a_retry).transcript))
    await service.catch_up()
    assert (await fix(service, path, duplicates=False))["repairs"] == []
    assert (await fix(service, path, dry_run=True))["repairs"][0]["rules"] == ["repeated-text"]
    with pytest.raises(RiffdError, match="needs --unsafe"):
        await fix(service, path, unsafe=False)
    assert path.read_bytes() == data
    assert service.catalog.at(str(path)).issues == ()


async def test_a_live_transcript_keeps_its_repeats_and_a_copy_of_it_does_not(service, home):
    path = home.write(data := bytes(sample(by_a_retry).transcript))
    home.register_client(path)
    report = await fix(service, path)
    assert report["skipped"][0]["reason"].startswith("it is live")
    assert [issue["rule"] for issue in report["remaining"]] == ["repeated-text"]
    copied = await perform(service, "copy", {"targets": [str(path)], "cwd": "/", "unsafe": True, "duplicates": True})
    report = await perform(service, "duplicates", {"targets": [copied["copies"][0]["path"]], "cwd": "/"})
    assert report["responses"] == 1
    assert report["findings"] == 0
    assert path.read_bytes() == data


async def test_files_and_the_database_give_the_same_report(service, home):
    home.write(sample(once, by_a_retry, inside_one_response).transcript)
    home.write(sample(once).transcript)
    stored = await perform(service, "duplicates", {"targets": [], "cwd": "/"})
    assert stored == await perform(service, "duplicates", {"targets": [str(home.projects)], "cwd": "/"})
    assert [(each["responses"], each["duplicates"]) for each in stored["by_session"]] == [(4, 2), (1, 0)]
    assert [each["stage"] for each in (await duplicates_report(service.database, 1))["duplicates"]] == ["model"]


async def test_switching_text_off_takes_every_preview(start_service, home):
    service = await start_service()
    for is_fixed in (False, True):
        await store(service, path := home.write(sample(by_a_retry).transcript))
        if is_fixed:
            await fix(service, path)
    assert all(await service.database.select("SELECT VALUE preview FROM duplicate"))
    service = await start_service(database={"store_text": False})
    await service.store.flush()
    assert await service.database.select("SELECT VALUE preview FROM duplicate") == [None, None]
    journal = (home.data / "journal.jsonl").read_text()
    assert "duplicates resolved" in journal
    assert "preview" not in journal


async def test_an_old_session_has_findings_and_rates_but_no_response_rows(service, home):
    await store(service, home.write(sample(by_a_retry).transcript, age=90 * 86400))
    assert (await duplicates_report(service.database))["rate"] == 0.5
    assert await service.database.select("SELECT * FROM response") == []


async def test_a_failing_detector_stops_neither_a_repair_nor_the_other_tables(service, home, log, monkeypatch):
    monkeypatch.setattr(RecordRepeats, "take", lambda *_: 1 / 0)
    report = await fix(service, home.write(broken_chain()), duplicates=False)
    assert report["repairs"][0]["rules"] == ["broken-chain"]
    assert len(await service.database.select("SELECT id FROM message")) == 15
    assert sum("the search for duplicates failed" in line for line in log) == 2


def burst(doubled, plain, age=0):
    transcript = Transcript()
    when = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
    for number in range(doubled + plain):
        transcript.user("USER", timestamp=when)
        transcript.assistant(prose(number) * (2 if number < doubled else 1), timestamp=when)
    return transcript


@pytest.mark.parametrize(
    ("doubled", "plain", "age", "is_raised"),
    [(2, 3, 0, True), (1, 4, 0, False), (4, 0, 0, False), (9, 0, 700, False), (9, 0, -7000, False)],
    ids=["above the rate", "at the rate", "too few", "before the window", "in the future"],
)
async def test_the_alert_needs_a_high_rate_among_enough_new_responses(service, home, doubled, plain, age, is_raised):
    await store(service, home.write(burst(doubled, plain, age)))
    service.duplicate_rate.check(time.time())
    assert bool(service.alerts.standing) == is_raised


async def test_the_responses_that_a_copy_inherits_do_not_count_towards_the_alert_again(service, home):
    await store(service, path := home.write(burst(1, 2)))
    [copy] = (await perform(service, "copy", {"targets": [str(path)], "cwd": "/"}))["copies"]
    await store(service, copy["path"])
    service.duplicate_rate.check(time.time())
    assert service.alerts.standing == {}


async def test_the_alert_clears_as_its_responses_leave_the_window(start_service, home, log):
    service = await start_service(duplicates={"alert_window_seconds": 1})
    await service.store.flush()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(service.duplicate_rate.run)
        await store(service, home.write(burst(5, 0, age=-0.3)))
        with anyio.fail_after(30):
            while not any("has cleared" in line for line in log):
                await anyio.sleep(0.02)
        tasks.cancel_scope.cancel()
    assert sum("rate is above 20%: 5 of 5" in line for line in log) == 1
    assert service.alerts.standing == {}
