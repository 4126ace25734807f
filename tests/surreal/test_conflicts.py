"""Transaction conflicts. The engine produces real ones, and the front replays its reply where a race is too rare."""

from functools import partial

import anyio
import cbor2
import pytest

from riffd.base.settings import DatabaseSettings
from riffd.features.sync.key import Key
from riffd.features.sync.relay import Relay
from riffd.features.sync.transport import ServerTransport
from riffd.surreal import retry, schema
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError, QueryError
from tests.surreal.front import PLAN_CONFLICTS
from tests.surreal.serving import only_front

pytestmark = pytest.mark.slow


@pytest.fixture
async def connect(home, server):
    opened = []

    def connect(**settings):
        opened.append(Database(DatabaseSettings(**server.settings, **settings), home.path / "store", f"o{len(opened)}"))
        return opened[-1]

    yield connect
    for database in opened:
        await database.close()


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(retry, "_FIRST_DELAY_SECONDS", 0)


async def at_once(*functions):
    async with anyio.create_task_group() as tasks:
        for function in functions:
            tasks.start_soon(function)


async def test_clients_that_connect_at_once_to_an_empty_server_all_succeed(connect):
    clients = [connect() for _ in range(6)]
    await at_once(*(partial(client.write, "UPSERT counter:one SET n += 1") for client in clients))
    assert await clients[0].select("counter:one.n") == len(clients)
    assert await clients[0].select("meta:schema.revision") == schema.VERSION
    assert [client.losses for client in clients] == [0] * len(clients)


@pytest.mark.parametrize("method", ["write", "execute"])
@pytest.mark.parametrize("template", ["BEGIN; %s; COMMIT", "{ %s }"], ids=["explicit", "implicit"])
async def test_a_transaction_that_loses_a_real_conflict_is_applied_once(connect, method, template):
    first, second = connect(), connect()
    for client in (first, second):
        await client.write("UPSERT counter:one SET n = 0")
    slow = template % "UPSERT counter:one SET n += 1; sleep(200ms)"
    await at_once(*(partial(getattr(client, method), slow) for client in (first, second)))
    assert await first.select("counter:one.n") == 2
    assert first.losses + second.losses == 0


@only_front
@pytest.mark.usefixtures("no_waiting")
@pytest.mark.parametrize(
    "request_text",
    [
        "signin root",
        "version",
        "use",
        "INFO FOR DB",
        "UPSERT meta:schema",
        "OPTION IMPORT",
        "UPSERT counter",
        "SELECT VALUE n",
        "DEFINE USER",
        "signin riffd_viewer",
        "REMOVE USER",
        "RETURN 41",
        "RETURN 42",
        "DEFINE TABLE IF NOT EXISTS sync_card",
        "DELETE sync_piece",
    ],
)
async def test_every_kind_of_request_is_retried(connect, request_text):
    control, database = connect(database="control"), connect()
    await control.execute(PLAN_CONFLICTS, text=request_text, times=3)

    await database.write("UPSERT counter:one SET n += 1")
    assert await database.select("SELECT VALUE n FROM counter") == [1]
    assert await database.run_user_query("RETURN 41") == 41
    assert cbor2.loads(await database.relay("query", "RETURN 42"))["result"][0]["result"] == 42
    await Relay(ServerTransport(database), Key.new()).erase_older_than(60)

    assert await control.select(PLAN_CONFLICTS, text="", times=0) == 0
    assert database.losses == 0


@only_front
@pytest.mark.usefixtures("no_waiting")
@pytest.mark.parametrize("request_text", ["DEFINE USER", "RETURN 41"])
async def test_a_conflict_that_lasts_is_reported_as_one_after_a_bounded_number_of_attempts(connect, request_text):
    control = connect(database="control")
    await control.execute(PLAN_CONFLICTS, text=request_text, times=100)
    with pytest.raises(DatabaseError, match="Transaction conflict") as raised:
        await connect().run_user_query("RETURN 41")
    assert "OWNER" not in str(raised.value)
    assert await control.select(PLAN_CONFLICTS, text="", times=0) == 100 - retry.ATTEMPTS


async def test_an_error_that_only_quotes_a_conflict_is_not_retried(connect):
    database = connect()
    with pytest.raises(QueryError):
        await database.execute("UPSERT counter:one SET n += 1; THROW 'This transaction can be retried'")
    assert await database.select("counter:one.n") == 1


def test_the_delays_grow_are_jittered_and_are_bounded():
    delays = list(retry.delays())
    assert delays[0] < 0.05 < 0.5 < delays[-1]
    assert sum(delays) < 11
    assert delays != list(retry.delays())
