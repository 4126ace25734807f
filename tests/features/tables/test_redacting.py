import zstandard

from tests.acting import exported, problems
from tests.facade import perform
from tests.features.erase.searching import COVERED, KEY, covered, holders, redact, sha256, started, torn_in_a_leak
from tests.features.sync.homes import Host, pair


async def every_row(service):
    execute = service.database.execute
    tables = (await execute("INFO FOR DB"))[0]["tables"]
    rows = [row for table in tables for row in (await execute(f"SELECT * FROM {table}"))[0]]
    chunks = (zstandard.decompress(row["data"]) for row in rows if row["id"].value[0] == "chunk")
    return repr([*rows, *chunks])


async def test_no_table_holds_the_secret_or_an_old_hash(home, start_service, database):
    path = home.write(torn_in_a_leak())
    service = await started(start_service, database=database)
    repaired = path.read_bytes()
    before = await every_row(service)
    assert KEY in before
    assert sha256(repaired) in before
    await redact(service)
    after = await every_row(service)
    assert KEY[-24:].lower() not in after.lower()
    assert sha256(repaired) not in after
    assert after.count(COVERED) == before.count(KEY)
    assert await exported(service, path, from_database=True) == covered(repaired)
    assert await problems(service) == []


async def test_a_server_that_is_down_loses_its_rows_when_it_is_back(home, start_service, server):
    home.write(torn_in_a_leak())
    service = await started(start_service, database=server.settings)
    server.kill()
    assert (await redact(service))["database_updated"] is False
    server.start()
    service = await start_service(database=server.settings)
    assert (await perform(service, "verify", {}))["ok"]
    assert KEY not in await every_row(service)


async def test_two_machines_on_one_server_both_lose_it(tmp_path, start_service, server):
    one, other = Host(tmp_path / "one", server), Host(tmp_path / "other", server)
    pair(one, other)
    one.talk(KEY)
    one.run_once()
    other.run_once()
    assert KEY in other.path().read_text()
    assert one.riffd("redact", "--yes", "--json", stdin=KEY.encode()).json["awaited_machines"] == ["other"]
    other.run_once()
    assert holders(tmp_path) == []
    assert KEY not in await every_row(await start_service(database=server.settings))
    assert other.riffd("verify").code == 0
