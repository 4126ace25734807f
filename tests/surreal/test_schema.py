"""The schema explains itself, loses no row, and is shared with the release before it."""

import pytest

from riffd.base.errors import RiffdError
from riffd.surreal import schema
from riffd.surreal.batch import Batch
from riffd.surreal.rpc import record_id
from tests.acting import problems, query, repair_id, undo
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, killed_in_a_call
from tests.daemon.test_events import eventful
from tests.facade import perform
from tests.features.tables.released import Released
from tests.home import Home
from tests.rule_fixtures import fixture_of

pytestmark = pytest.mark.slow

TABLES = ("session", "message", "issue", "repair", "chunk", "reread", "duplicate", "response")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"))


def variables_of(database):
    return {f"RIFFD_DATABASE__{name.upper()}": value for name, value in database.items()}


def fill(home, name="main"):
    """Something for every table."""
    transcript = eventful()
    transcript.user("long " * 400)
    home.write(transcript, f"{name}.jsonl")
    home.write(subagent().turn(1), f"{name}/subagents/agent-{name}.jsonl")
    home.write(fixture_of("claude", "bad-thinking"), f"stuck-{name}.jsonl")


async def move_project(home, service):
    (new := home.path / "renamed").mkdir()
    return await perform(service, "move", {"old": "/home/dev/app", "new": str(new), "cwd": "/"})


async def test_a_move_and_its_undo_are_stored_and_the_edges_follow(home, start_service, database):
    service = await start_service(database=database)
    fill(home)
    await service.catch_up()
    await service.store.flush()
    moved = await move_project(home, service)
    assert await query(service, "fn::session('main')->spawned->session.session_id") == ["agent-main"]
    assert await query(service, "fn::conversation('main').last().text") == "long " * 400
    await undo(service, moved["id"])
    for _ in range(2):
        done, undone = await query(service, "SELECT * FROM move ORDER BY at")
        assert (done["old"], done["sessions"]) == ("/home/dev/app", 2)
        assert undone["undoes"] == done["id"]
        await perform(service, "rebuild", {})
    assert await problems(service) == []


async def test_every_table_function_and_typed_field_has_a_comment(home, start_service, database):
    service = await start_service(database=database)
    fill(home)
    await service.catch_up()
    await undo(service, await repair_id(service, home.write(killed_in_a_call())))
    await move_project(home, service)
    info = await query(service, "INFO FOR DB")
    assert [name for name, text in {**info["tables"], **info["functions"]}.items() if " COMMENT " not in text] == []
    for table in schema.TYPED_TABLES:
        fields = (await query(service, f"INFO FOR TABLE {table}"))["fields"]
        stored = {name for row in await query(service, f"SELECT * OMIT id FROM {table}") for name in row}
        assert stored, table
        assert [name for name in stored if " COMMENT " not in fields.get(name, "")] == [], table
    typed = {table for table in info["tables"] if (await query(service, f"INFO FOR TABLE {table}"))["fields"]}
    assert typed - {"project", "has_issue", "has_repair", "has_session", "spawned"} == schema.TYPED_TABLES


@pytest.mark.parametrize(
    ("statement", "index"),
    [
        ("SELECT * FROM issue WHERE status = 'open'", "by_status"),
        ("SELECT * FROM session WHERE session_id = 'a'", "by_session_id"),
        ("SELECT * FROM repair WHERE session = session:a", "by_session"),
    ],
)
async def test_the_indexes_are_used(start_service, statement, index):
    assert index in str(await query(await start_service(), f"{statement} EXPLAIN"))


async def test_a_row_that_fails_its_type_fails_its_batch(start_service, database):
    service = await start_service(database=database)
    for table in schema.TYPED_TABLES:
        batch = Batch()
        batch.insert(table, {"id": record_id(table, "wrong"), "origin": 1})
        with pytest.raises(RiffdError, match="Couldn't coerce value for field"):
            await batch.commit(service.database)


async def test_a_strict_database_works(home, start_service, server):
    await (await start_service(database=server.settings)).database.execute("DEFINE DATABASE rigid STRICT")
    service = await start_service(database={**server.settings, "database": "rigid"})
    fill(home)
    await service.catch_up()
    assert await query(service, "count(SELECT 1 FROM session)") == 3
    assert await problems(service) == []
    with pytest.raises(RiffdError, match="does not exist"):
        await service.database.execute("CREATE undefined")


async def test_a_later_revision_that_lets_this_release_write_is_left_as_it_is(start_service, database):
    await (await start_service(database=database)).database.execute("UPDATE meta:schema SET revision += 1")
    assert await query(await start_service(database=database), "meta:schema.revision") == schema.VERSION + 1


async def test_what_the_release_stored_migrates_and_answers_as_before(home, start_service, database, released):
    fill(home)
    variables = variables_of(database)
    released.riffd(home, "run", "--once", **variables)
    asked = [text.replace("SESSION", "main").strip() for text in released.queries]
    added = dict.fromkeys(TABLES, "sync, agent, signalled, changed, insists_on")
    added["session"] += ", repository, branch, machine"
    asked += [f"SELECT * OMIT {fields} FROM {table}" for table, fields in added.items()]
    together = f"RETURN [{', '.join(f'{{ {text} }}' for text in asked)}]"
    before = released.riffd(home, "query", "--json", together, **variables).json
    assert len(released.queries) == 5
    assert all(before)
    service = await start_service(database=database)
    assert await query(service, together) == before
    assert [await query(service, text) for text in asked[:5]] == before[:5]
    assert await query(service, "array::distinct(SELECT VALUE agent FROM session)") == ["claude"]
    assert await query(service, "fn::conversation('main').last().text") == "long " * 400
    assert await query(service, "fn::session('main')->has_repair->repair.issues.rule") == [["broken-chain"]]
    assert await query(service, "fn::session('main')->spawned->session.session_id") == ["agent-main"]
    assert await problems(service) == []


async def test_a_machine_that_is_not_upgraded_loses_nothing(home, tmp_path, start_service, server, released):
    old = Home(tmp_path)

    def on_the_old(*arguments):
        return released.riffd(old, *arguments, RIFFD_HOST="old", **variables_of(server.settings))

    fill(old, "before")
    on_the_old("run", "--once")
    service = await start_service(database=server.settings)
    fill(home, "new")
    await service.catch_up()
    await service.store.flush()
    fill(old, "after")
    old.write(broken_chain(), "new.jsonl")
    on_the_old("run", "--once")
    on_the_old("rebuild")
    assert on_the_old("verify", "--json").json["ok"]
    assert await problems(service) == []
    counts = {"session": 10, "repair": 4, "issue": 7, "reread": 3, "duplicate": 3, "has_issue": 7, "has_repair": 4}
    assert {table: await query(service, f"count(SELECT 1 FROM {table})") for table in counts} == counts
    assert await query(service, "fn::session('after')->spawned->session.host") == ["old"]
    assert await query(service, "fn::audit('new').len()") == 2
    assert await query(service, "SELECT VALUE host FROM machine WHERE !schema") == ["old"]
    with pytest.raises(RiffdError, match=r"the riffd on old .* upgrade it"):
        await query(service, "fn::conversation('after')")
    old.riffd("run", "--once", RIFFD_HOST="old", **variables_of({**server.settings, "store_text": "true"}))
    assert await query(service, "fn::conversation('after').last().text") == "long " * 400
    old.stop_everything()
