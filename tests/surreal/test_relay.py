"""The relay's process, and the connection to it through the stand-in for `ssh`."""

import asyncio
import random
import shutil
import signal
import time

import anyio
import psutil
import pytest

from riffd.surreal import frames, relay_store
from riffd.surreal.relay_client import RelayClient
from riffd.surreal.relay_store import RelayStore
from riffd.surreal.rpc import UnavailableError, decode_reply, encode_request, statement_results
from riffd.surreal.ssh import SshHost
from tests.features.sync.conftest import ssh  # noqa: F401
from tests.features.sync.ssh import install_riffd, kill, relay_process


@pytest.fixture
async def connect(home, ssh):  # noqa: F811
    install_riffd(home)
    ssh.add("host", home)
    clients = []

    def make(*, is_local=False, on_news=lambda: None):
        clients.append(RelayClient(home.data / "relay" if is_local else SshHost("host"), on_news))
        return clients[-1]

    yield make
    for client in clients:
        await client.close()


async def count(client):
    return len((await client.execute("SELECT VALUE id FROM row"))[0])


async def test_machines_that_arrive_at_once_share_one_engine_and_hear_of_each_others_writes(connect, home):
    heard = asyncio.Event()
    listener, *writers = connect(on_news=heard.set), connect(), connect(is_local=True)
    await asyncio.gather(*(each.execute("UPSERT row:[$n]", n=n) for n, each in enumerate((listener, *writers))))
    assert await count(listener) == 3
    assert len(relay_process(home).children()) == 1
    relay = relay_process(home)
    assert [each for process in (relay, *relay.children()) for each in process.net_connections()] == []
    listener.take_news()
    heard.clear()
    await count(writers[0])
    await count(listener)
    assert not listener.take_news()
    await writers[0].execute("DELETE row:[0]")
    await asyncio.wait_for(heard.wait(), 30)
    assert listener.take_news()
    assert not listener.take_news()


async def test_no_acknowledged_write_is_lost_when_ssh_the_engine_or_the_relay_is_killed(connect, home):
    client = connect()
    victims = (lambda: [psutil.Process(client._connection._ssh._process.pid)], lambda: relay_process(home).children())
    for number, find in enumerate((*victims, lambda: [relay_process(home)]), 1):
        await client.execute("UPSERT row:[$n]", n=number)
        kill(*find())
        assert await count(client) == number


async def test_a_deleted_folder_does_not_leave_the_machines_on_two_relays(connect, home):
    early, late = connect(is_local=True), connect(is_local=True)
    await early.execute("UPSERT row:[1]")
    shutil.rmtree(home.data / "relay")
    await late.execute("UPSERT row:[2]; UPSERT row:[3]")
    assert await count(early) == 2


async def test_a_dead_link_is_noticed_both_in_a_request_and_after_a_sleep(connect, ssh, monkeypatch):  # noqa: F811
    client = connect()
    await client.execute("UPSERT row:[1]")
    client.take_news()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 3600)
        assert client.take_news()
    monkeypatch.setattr(frames, "KEEP_ALIVE_SECONDS", 0.05)
    assert (await count(client), ssh.attempts) == (1, 2)
    (frozen := psutil.Process(client._connection._ssh._process.pid)).send_signal(signal.SIGSTOP)
    request = asyncio.create_task(count(client))
    with monkeypatch.context() as patch:
        patch.setattr(frames, "SILENCE_SECONDS", 0.2)
        while frozen.is_running():
            await anyio.sleep(0.01)
    assert (await request, ssh.attempts) == (1, 3)


async def test_retries_back_off_and_are_rare_while_the_host_refuses_the_login(connect, ssh):  # noqa: F811
    client = connect()
    ssh.behave("echo 'ssh: connect to host host port 22: Network is unreachable' >&2; exit 255")
    with pytest.raises(UnavailableError, match=r"ssh cannot reach host: .* Network is unreachable"):
        await count(client)
    assert [client.retry_seconds(failures) for failures in (1, 2, 3, 6, 7, 10**6)] == [0.5, 1, 2, 16, 30, 30]
    ssh.behave("echo 'me@host: Permission denied (publickey).' >&2; exit 255")
    with pytest.raises(UnavailableError, match="refused every SSH key"):
        await count(client)
    assert client.retry_seconds(1) == 300
    assert ssh.attempts == 2


@pytest.mark.parametrize(
    ("output", "message"),
    [("yes", "print without end"), ("echo riffd-relay 1; echo 'You have mail.'; cat", "something other than riffd")],
)
async def test_stray_output_is_an_error_and_no_hang(connect, ssh, output, message):  # noqa: F811
    ssh.behave(output.replace("yes", f"yes {'y' * 1000}"))
    with pytest.raises(UnavailableError, match=message):
        await count(connect())


async def run(store, statements, **values):
    return statement_results(
        decode_reply(await store.run(encode_request("query", (statements, values))[1], is_write=True))
    )


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


async def test_compaction_keeps_every_row_and_removes_deleted_ones_from_the_files(tmp_path, monkeypatch):
    store, rng = RelayStore(tmp_path), random.Random(1)
    rows = [{"key": ["g", f"s{n % 3}", n], "data": rng.randbytes(rng.choice([50, 9000]))} for n in range(50)]
    await run(
        store,
        "DEFINE TABLE empty; FOR $r IN $rows { UPSERT type::record('row', $r.key) SET data = $r.data }",
        rows=rows,
    )
    await run(store, "DELETE row WHERE id.id()[1] = 's1'")
    before, deleted = await run(store, "SELECT * FROM row; SELECT * FROM empty"), [row["data"] for row in rows[1::3]]
    await store.close()
    assert any(data in on_disk(tmp_path) for data in deleted)
    store.request_compaction()

    async def fail(engine, table):
        raise UnavailableError("No space left on device")
        yield

    with monkeypatch.context() as patch:
        patch.setattr(relay_store, "_pages", fail)
        with pytest.raises(UnavailableError):
            await store.compact()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["compact", "store"]
    await store.compact()
    assert not store.needs_compaction
    assert not any(data in on_disk(tmp_path) for data in deleted)
    (tmp_path / "store").rename(tmp_path / "store.new")  # As if it had been killed between its two renames.
    store = RelayStore(tmp_path)
    assert await run(store, "SELECT * FROM row; SELECT * FROM empty") == before
    await store.close()
