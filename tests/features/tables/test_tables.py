"""The store's tests, run on the embedded engine and over a WebSocket."""

import shutil

import pytest

from riffd.base.errors import RiffdError
from riffd.features.tables import projection
from riffd.features.tables.rows import MESSAGE_CHARACTERS
from riffd.surreal import batch, schema
from riffd.surreal.embedded import Embedded
from tests.acting import about, append, problems, query, repair_id, undo
from tests.builder import broken_chain, killed_in_a_call, line_of, result, turns
from tests.facade import perform
from tests.judging import fixed

HOSTILE = "'); DELETE session; -- \0 \x1b[31m ⟨x⟩ $auth"


async def test_a_repair_stores_its_audit_row_its_issue_and_the_fixed_conversation(home, start_service, database):
    service, path = await start_service(database=database), home.write(killed_in_a_call())
    repair = await repair_id(service, path)
    (row,) = await query(service, "SELECT *, session.path AS linked, issues.*.status AS statuses FROM repair")
    assert row["id"] == f"repair:{repair}"
    assert row["kind"] == "repair"
    assert row["rules"] == ["missing-result"]
    assert row["linked"] == str(path)
    assert row["statuses"] == ["repaired"]
    assert row["actor"] == "cli"
    assert await query(service, "SELECT VALUE made_by_riffd FROM message") == [False] * 7 + [True]
    await about(service, "export", path.stem, output=str(home.path / "out"), from_database=True)
    assert (home.path / "out").read_bytes() == fixed(killed_in_a_call())
    await undo(service, repair)
    assert await query(service, "[count(SELECT 1 FROM message), (SELECT VALUE status FROM issue)]") == [7, ["open"]]
    assert await problems(service) == []


async def test_text_stays_text_and_is_clipped(home, start_service, database):
    transcript = turns(0)
    for said in (HOSTILE, "cut \ud83d", "x" * 5000):
        transcript.user(said)
    home.write(transcript, f"{HOSTILE[:20]}.jsonl")
    service = await start_service(database=database, mode="observe")
    await service.catch_up()
    assert await query(service, "SELECT VALUE text FROM message") == [HOSTILE, "cut \ufffd", "x" * MESSAGE_CHARACTERS]


async def test_a_query_cannot_write_and_has_a_deadline(home, start_service, database):
    service = await start_service(database={**database, "query_seconds": 0.5})
    await repair_id(service, home.write(broken_chain()))
    for write in ("DELETE session", "SELECT * FROM (CREATE k:1)", "select 1; remove table repair", "-- x\nDELETE a"):
        with pytest.raises(RiffdError, match="can only read"):
            await query(service, write)
    await query(service, "IF true { 1 + <int> count(DELETE`session`) + count(UPDATE⟨issue⟩ SET rule = 'x') }")
    with pytest.raises(RiffdError, match=r"stopped after 0\.5 s"):
        await query(service, "sleep(20s)")
    with pytest.raises(RiffdError, match="Parse error"):
        await query(service, "SELEKT 1")
    assert await query(service, "SELECT VALUE rule FROM issue WHERE rule != 'delete me'") == ["broken-chain"]
    assert await problems(service) == []


async def test_verify_finds_tampering_and_rebuild_cures_it(home, start_service, database):
    service = await start_service(database=database)
    await repair_id(service, home.write(broken_chain()))
    before = await query(service, "[(SELECT * FROM repair), (SELECT * FROM message)]")
    with pytest.raises(RiffdError, match="append-only"):
        await service.database.execute("DELETE repair")
    await service.database.execute("OPTION IMPORT; UPDATE repair SET actor = 'x'; DELETE message WHERE line = 2")
    assert len(await problems(service)) == 2
    await perform(service, "rebuild", {})
    assert await query(service, "[(SELECT * FROM repair), (SELECT * FROM message)]") == before
    assert await problems(service) == []


async def test_a_newer_schema_is_refused_untouched(home, start_service, database):
    service = await start_service(database=database)
    await service.database.execute("UPSERT meta:schema SET version = $newer", newer=schema.VERSION + 1)
    with pytest.raises(RiffdError, match="newer riffd"):
        await query(await start_service(database=database), "SELECT * FROM session")


async def test_without_store_text_no_conversation_text_is_in_any_table(home, start_service, database):
    await repair_id(service := await start_service(database=database), home.write(broken_chain()))
    await service.store.flush()
    service = await start_service(database={**database, "store_text": False})
    await repair_id(service, home.write(broken_chain()))
    tables = await query(service, "object::keys((INFO FOR DB).tables)")
    everything = str(await query(service, f"SELECT * FROM {', '.join(tables)}"))
    assert not any(marker in everything.upper() for marker in ("USER_", "OUT_T", "DONE_"))
    assert await query(service, "[count(SELECT 1 FROM message), count(SELECT 1 FROM chunk)]") == [30, 0]
    assert await problems(service) == []


async def test_later_lines_resolve_an_issue_and_replace_a_message(home, start_service):
    service, transcript = await start_service(mode="observe"), killed_in_a_call()
    path = home.write(transcript)
    await service.catch_up()
    assert await query(service, "SELECT VALUE status FROM issue") == ["open"]
    append(
        path,
        line_of(transcript.user(result("t2")))
        + line_of({**transcript.last, "message": {"content": [result("t2", "NEW")]}}),
    )
    await service.catch_up()
    assert await query(service, "SELECT VALUE status FROM issue") == ["resolved"]
    assert await query(service, "SELECT VALUE text FROM message WHERE results = ['t2']") == ["NEW"]


async def test_old_sessions_have_messages_only_if_repaired_or_asked_for(home, start_service):
    for transcript in (turns(), broken_chain()):
        home.write(transcript, age=40 * 86400)
    for message_days, expected in ((30, 15), ("all", 30), (30, 15)):
        service = await start_service(database={"message_days": message_days})
        await service.catch_up()
        assert await query(service, "[count(SELECT 1 FROM session), count(SELECT 1 FROM message)]") == [2, expected]


async def test_a_huge_session_has_messages_only_if_asked_for(home, start_service, monkeypatch):
    monkeypatch.setattr(projection, "MAX_MESSAGE_ROWS", 14)
    home.write(broken_chain(), "huge.jsonl")
    home.write(turns(1))
    for message_days, expected in ((30, 5), ("all", 20), (30, 5)):
        service = await start_service(database={"message_days": message_days})
        await service.catch_up()
        assert await query(service, "[count(SELECT 1 FROM repair), count(SELECT 1 FROM message)]") == [1, expected]
    with pytest.raises(RiffdError, match="too long"):
        await query(service, "fn::conversation('huge')")


async def test_the_message_rows_follow_a_session_across_the_limit(home, start_service, monkeypatch):
    monkeypatch.setattr(projection, "MAX_MESSAGE_ROWS", 14)
    path, service = home.write(b""), await start_service(mode="observe")
    short, huge = bytes(transcript := turns(2)), bytes(transcript.turn(3))
    # The archive keeps the huge version of a transcript that is emptied.
    for data, expected in ((short, 10), (huge, 0), (short, 10), (huge, 0), (b"", 0)):
        path.write_bytes(data)
        await service.catch_up()
        assert await query(service, "count(SELECT 1 FROM message)") == expected
        assert await problems(service) == []
        if expected:
            assert len(await query(service, f"fn::conversation('{path.stem}')")) == expected


async def test_a_session_that_takes_many_batches_is_stored_once(home, start_service, monkeypatch):
    monkeypatch.setattr(batch, "_FULL_ROWS", 7)
    home.write(turns(10))
    await (service := await start_service()).catch_up()
    assert await query(service, "SELECT VALUE line FROM message") == list(range(1, 51))


async def test_a_passing_fault_of_the_engine_costs_no_query(start_service, monkeypatch):
    fault = "There was a problem with a transaction: IO error: No such file or directory (os error 2)"
    real, faults = Embedded.call, [[{"status": "ERR", "result": fault}]]

    async def call(self, method, *params, **options):
        is_struck = faults and method == "query" and "DEFINE USER" in params[0]
        return faults.pop() if is_struck else await real(self, method, *params, **options)

    monkeypatch.setattr(Embedded, "call", call)
    assert await query(await start_service(), "RETURN 1") == 1
    assert faults == []


async def test_rows_that_are_all_that_is_left_outlive_an_archive_that_was_rolled_back(home, start_service, database):
    path, archive, backup = home.write(turns(1)), home.data / "archive", home.path / "backup"
    await (await start_service(database=database)).catch_up()
    shutil.copytree(archive, backup)
    append(path, b"".join(map(line_of, turns(8).records[5:])))
    await (service := await start_service(database=database)).catch_up()
    await service.store.flush()
    await start_service(close=True)
    path.unlink()
    shutil.rmtree(archive)
    backup.rename(archive)
    service = await start_service(database=database)
    assert await query(service, "count(SELECT 1 FROM message)") == 40
    assert await problems(service) == [f"the database holds more of {path} than the archive"]
