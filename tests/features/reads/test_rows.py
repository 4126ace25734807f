from riffd.features.reads.rows import total_waste
from riffd.features.reads.scanning import scan_waste
from tests.builder import Transcript, call, result
from tests.facade import perform
from tests.features.reads.hooked_client import HookedClient, in_process

ROWS = "SELECT *, record::id(id)[1] AS call FROM reread ORDER BY at"
TOTALS = ("wasted_calls", "wasted_tokens", "by_day", "by_agent", "by_project", "by_file", "by_tool", "legitimate")


async def store(service):
    await service.scheduler.sweep()
    await service.scheduler.catch_up()
    assert await service.store.flush()
    await service.verdicts.flush()
    return await service.database.select(ROWS)


def searching(pattern, **common):
    transcript = Transcript(**common)
    transcript.user("Look")
    for number, output in enumerate(["x" * 40, "x" * 40, "other"]):
        transcript.assistant(call(f"t{number}", "Grep", pattern=pattern))
        transcript.user(result(f"t{number}", output))
    return transcript


async def test_a_call_that_is_seen_live_and_in_the_transcript_counts_once(home, start_service):
    service = await start_service(reads={"block": True})
    client = HookedClient(in_process(service), home.path / "app", home.project)
    (client.folder / "a.txt").write_text("x" * 4000)
    await client.read("a.txt")
    on_disk = client.path.read_bytes()
    blocked, allowed = await client.read("a.txt"), await client.read("a.txt")
    whole = client.path.read_bytes()

    client.path.write_bytes(on_disk)
    expected = [(blocked.id, True, True), (allowed.id, True, False)]
    rows = await store(service)
    assert [(row["call"], row["wasted"], row["blocked"]) for row in rows] == expected
    assert {row["source"] for row in rows} == {"hook"}

    client.path.write_bytes(whole)
    late = await client.read("a.txt")  # Its record is stored before the hook's verdict is.
    rows = await store(service)
    assert [(row["call"], row["wasted"], row["blocked"]) for row in rows] == [*expected, (late.id, True, True)]
    assert {row["source"] for row in rows} == {"transcript"}
    assert rows[0]["tokens"] < 200 < rows[1]["tokens"] == 1000

    await perform(service, "forget", {"session": str(client.path), "cwd": "/"})
    await client.read("a.txt")
    assert await store(service) == []


async def test_the_table_and_a_scan_give_the_same_report_and_a_rewrite_replaces_the_rows(home, start_service):
    path = home.write(searching("'; DELETE reread; --"), "one.jsonl")
    home.write(searching("y", cwd="/other"), "two.jsonl")
    service = await start_service()
    stored = await perform(service, "waste", {})
    scan = [str(home.projects)], service.settings, lambda *_: None
    scanned = scan_waste(*scan)
    expected = {
        "wasted_calls": 2,
        "wasted_tokens": 20,
        "by_day": [{"name": "2026-03-01", "calls": 2, "tokens": 20}],
        "by_agent": [{"name": "claude", "calls": 2, "tokens": 20}],
        "by_session": [{"name": name, "calls": 1, "tokens": 10, "agent": "claude"} for name in ("one", "two")],
        "by_project": [{"name": name, "calls": 1, "tokens": 10} for name in ("/home/dev/app", "/other")],
        "by_file": [{"name": name, "calls": 1, "tokens": 10} for name in ("/home/dev/app", "/other")],
        "by_tool": [{"name": "Grep", "calls": 2, "tokens": 20}],
        "legitimate": {"verification_after_modification": 2},
        "staleness": {"seconds": 120, "is_auto": False, "evidence": []},
    }
    assert stored == {**expected, "backlog_bytes": 0}
    assert scanned == {**expected, "files": 2, "skipped": []}
    assert await perform(service, "waste", {"agent": "claude"}) == stored
    for other in (await perform(service, "waste", {"agent": "pi"}), scan_waste(*scan, "pi")):
        assert other["wasted_calls"] == 0
        assert other["legitimate"] == {}

    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:3]))
    assert [row["pattern"] for row in await store(service)] == ["y", "y"]


async def test_switching_off_store_text_removes_the_patterns(home, start_service):
    home.write(searching("SECRET"))
    assert "SECRET" in str(await store(await start_service()))
    rows = await store(await start_service(database={"store_text": False}))
    assert len(rows) == 2
    assert "SECRET" not in str(rows)


async def test_an_excluded_project_gets_no_signal_and_no_rows(home, start_service):
    service = await start_service(exclude=[home.project.name])
    client = HookedClient(in_process(service), home.path / "app", home.project)
    (client.folder / "a.txt").write_text("text")
    assert [(await client.read("a.txt")).signal for _ in range(2)] == [None, None]
    assert await store(service) == []


async def test_a_call_that_a_copy_inherits_counts_in_both_sessions_and_once_in_every_total(home, start_service):
    path = home.write(searching("y"))
    service = await start_service()
    before = await perform(service, "waste", {})
    [copy] = (await perform(service, "copy", {"targets": [str(path)], "cwd": "/"}))["copies"]
    stored, scanned = await perform(service, "waste", {}), scan_waste([str(home.projects)], service.settings, print)
    for report in stored, scanned:
        assert {each["name"]: each["calls"] for each in report["by_session"]} == {path.stem: 1, copy["session"]: 1}
        assert {name: report[name] for name in TOTALS} == {name: before[name] for name in TOTALS}
    assert await total_waste(service.database) == (1, 10)
