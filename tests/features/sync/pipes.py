"""The second transport for machines in one process: a relay's own process, behind the stand-in for `ssh`."""

import asyncio
import random

import pytest

from riffd.surreal.relay_client import RelayClient
from riffd.surreal.ssh import SshHost
from tests.features.sync.machines import Engine, Link
from tests.features.sync.ssh import install_riffd, kill, relay_process


def over_both_transports(server_seeds, ssh_seeds):
    cases = [*(("server", seed) for seed in server_seeds), *(("ssh", seed) for seed in ssh_seeds)]
    return pytest.mark.parametrize(("transport", "seed"), cases, indirect=["seed"])


class RelayEngine(Engine):
    """The first machine is the host, and uses the socket. The relay has a home of its own, which no test restores."""

    def __init__(self, home, ssh):
        self.home, self._has_host = home, False
        self.faults, self.fault_rate = random.Random(0), 0
        install_riffd(home)
        ssh.add("host", home)
        self._client = RelayClient(home.data / "relay")

    async def start(self):
        return self

    async def run(self, statements, **values):
        return await self._client.execute(statements, **values)

    def break_at_random(self, seed):
        self.faults, self.fault_rate = random.Random(seed), 0.03

    def link(self):
        is_host, self._has_host = not self._has_host, True
        return PipeLink(self, RelayClient(self.home.data / "relay" if is_host else SshHost("host")))

    async def close(self):
        await self._client.close()


class PipeLink(Link):
    """At the engine's `fault_rate`, something is killed while a request is on its way."""

    def __init__(self, engine, client):
        super().__init__(engine)
        self._client = client

    async def _run(self, statements, values):
        engine, connection = self._engine, self._client._connection
        if engine.faults.random() >= engine.fault_rate or not (connection and connection.is_alive()):
            return await self._client.execute(statements, **values)
        await self._client.execute("RETURN 1")  # riffd retries once, so an earlier fault must be over.
        request = asyncio.create_task(self._client.execute(statements, **values))
        await asyncio.sleep(engine.faults.random() * 0.003)
        victim = engine.faults.choice(["link", "link", "link", "relay", "engine"])
        print(f"(killed the {victim})", end=" ")
        connection, relay = self._client._connection, relay_process(engine.home)
        if victim == "link":
            connection._ssh._process.kill() if connection._ssh else connection._link.abort()
        else:
            kill(*([relay] if victim == "relay" else relay.children()))
        return await request

    async def reclaim_space(self):
        await self._client.reclaim_space()

    async def close(self):
        await self._client.close()
