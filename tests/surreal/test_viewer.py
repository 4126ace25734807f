"""Other people's queries: they change nothing, hold up nothing, and end."""

import anyio
import cbor2
import pytest
from websockets.asyncio.server import serve

from riffd.base.errors import RiffdError
from riffd.surreal import limits
from riffd.surreal import server as server_module
from riffd.surreal.server import Server
from tests.acting import problems, query, repair_id
from tests.builder import broken_chain
from tests.facade import perform

# No timeout of the engine's stops a closure, and it keeps its thread.
ENDLESS = "LET $a = array::range(0, 5000); $a.map(|$x| $a.map(|$y| $a.map(|$z| $z).len()).len()).len()"
GREEDY = "LET $s = string::repeat('x', 500000); array::range(0, 4000).map(|$n| $s + <string> $n).len()"
SLY_WRITE = "count(CREATE`planted`)"


async def test_repairs_search_and_status_go_on_during_a_query_that_never_ends(home, start_service):
    service = await start_service(database={"query_seconds": 600})
    await query(service, "RETURN 1")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(query, service, ENDLESS)
        await anyio.wait_all_tasks_blocked()
        await repair_id(service, home.write(broken_chain()))
        assert await service.store.flush()
        assert (await perform(service, "search", {"query": "user"}))["total"] == 1
        assert (await perform(service, "status", {}))["database"]["healthy"]
        assert not service.database.losses
        tasks.cancel_scope.cancel()
    assert await query(service, "count(SELECT 1 FROM repair)") == 1


async def test_a_greedy_query_is_stopped_and_costs_no_row(home, start_service, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 64 << 20)
    service = await start_service(database={"query_seconds": 120})
    await repair_id(service, home.write(broken_chain()))
    with pytest.raises(RiffdError, match="stopped at 64 MiB of memory"):
        await query(service, GREEDY)
    assert await problems(service) == []


async def test_a_viewer_leaves_not_even_an_empty_table(start_service):
    service = await start_service()
    with pytest.raises(RiffdError, match="does not exist"):
        await query(service, SLY_WRITE)
    assert "planted" not in await query(service, "(INFO FOR DB).tables")


async def test_no_viewer_is_left_behind(start_service, database):
    service = await start_service(database=database)
    assert await query(service, "(INFO FOR DB).users") == {}
    assert await query(service, "count(SELECT 1 FROM session)") == 0


async def test_a_query_may_take_longer_than_riffds_own_requests(start_service, server, monkeypatch):
    service = await start_service(database={**server.settings, "query_seconds": 120})
    await query(service, "RETURN 1")
    monkeypatch.setattr(server_module, "_REPLY_SECONDS", 0.5)
    assert await service.database.run_user_query("sleep(1s); RETURN 2") == 2


async def test_a_stopped_query_on_a_server_costs_riffd_no_connection(start_service, server):
    service = await start_service(database={**server.settings, "query_seconds": 0.2})
    with pytest.raises(RiffdError, match="stopped after"):
        await query(service, "sleep(20s)")
    assert service.database.losses == 0


async def test_a_notification_or_a_late_reply_is_not_taken_for_the_answer():
    async def answer(socket):
        seen = []
        async for request in (cbor2.loads(frame) async for frame in socket):
            await socket.send(cbor2.dumps({"result": {"action": "CREATE"}}))
            for earlier in seen:
                await socket.send(cbor2.dumps({"id": earlier, "error": {"message": "late"}}))
            await socket.send(cbor2.dumps({"id": request["id"], "result": request["params"][0]}))
            seen.append(request["id"])

    async with serve(answer, "127.0.0.1", 0, subprotocols=["cbor"]) as listener:
        transport = Server(f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}")
        assert [await transport.call("query", word) for word in ("one", "two")] == ["one", "two"]
        await transport.close()
