"""Migrations on a shared server, while other machines use it."""

import anyio
import pytest

from riffd.base.settings import DatabaseSettings
from riffd.surreal import access, retry, schema
from riffd.surreal.server import Server

pytestmark = pytest.mark.slow

ADD_SESSION_AND_SUBAGENT = """BEGIN;
CREATE session SET origin = 'o', session_id = $name, is_subagent = false;
CREATE session SET origin = 'o', session_id = 'agent', parent_session_id = $name, is_subagent = true;
COMMIT"""


@pytest.fixture
async def connect(server):
    opened = []

    async def connect():
        opened.append(transport := Server(server.url))
        await access.sign_in(transport, DatabaseSettings(**server.settings))
        await retry.call(transport, "use", "riffd", "riffd")
        return transport

    yield connect
    for transport in opened:
        await transport.close()


class Contended:
    """A transport that has another machine add sessions for as long as each step of a migration runs."""

    def __init__(self, transport, other, *, other_migrates):
        self._transport, self._other, self._other_migrates = transport, other, other_migrates
        self._names = []

    async def call(self, method, statements):
        if not statements.startswith("BEGIN"):
            return await self._transport.call(method, statements)
        if self._other_migrates:
            await schema.migrate(self._other)
        finished = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._write_until, finished)
            reply = await self._transport.call(method, statements.removesuffix("COMMIT") + "sleep(200ms); COMMIT")
            finished.set()
        return reply

    async def _write_until(self, finished):
        while not finished.is_set():
            self._names.append(f"main-{len(self._names)}")
            await retry.query(self._other, ADD_SESSION_AND_SUBAGENT, {"name": self._names[-1]})

    async def assert_all_are_indexed_and_linked(self):
        indexed = "$names.filter(|$name| SELECT id FROM session WHERE session_id = $name)"
        linked = "SELECT VALUE in.session_id FROM spawned"
        results = await retry.query(self._other, f"{indexed}; {linked}", {"names": self._names})
        assert self._names
        assert [sorted(each) for each in results] == [sorted(self._names)] * 2


async def test_the_slower_of_two_machines_that_migrate_an_empty_server_leaves_the_indexes_whole(connect):
    await schema.migrate(late := Contended(await connect(), await connect(), other_migrates=True))
    await late.assert_all_are_indexed_and_linked()


async def test_rows_that_the_first_release_writes_during_the_migration_are_indexed_and_linked(connect):
    old = await connect()
    await retry.query(old, f"{schema.MIGRATIONS[0].read_text()}; UPSERT meta:schema SET version = 1")
    await schema.migrate(upgraded := Contended(await connect(), old, other_migrates=False))
    await upgraded.assert_all_are_indexed_and_linked()


async def test_machines_that_fill_one_index_at_once_take_turns(connect):
    machines = [await connect() for _ in range(3)]
    await retry.query(machines[0], "CREATE |row:5000| SET n = 1 RETURN NONE; DEFINE INDEX by_n ON row FIELDS n")
    async with anyio.create_task_group() as tasks:
        for machine in machines:
            tasks.start_soon(retry.query, machine, "REBUILD INDEX by_n ON row")
            await anyio.sleep(0.02)  # The engine reports no conflict between rebuilds that begin together.
    assert await retry.query(machines[0], "count(SELECT 1 FROM row WHERE n = 1)") == [5000]
