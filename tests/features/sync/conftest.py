import os
import random
import secrets

import pytest

from tests.features.sync.homes import Host
from tests.features.sync.machines import Engine, Group, TableServer
from tests.features.sync.pipes import RelayEngine
from tests.features.sync.ssh import StandIn
from tests.home import Home


@pytest.fixture
def transport():
    """TEST_SYNC_TRANSPORT=ssh runs every test of a `group` over the pipe. The stateful tests choose for themselves."""
    return os.environ.get("TEST_SYNC_TRANSPORT", "server")


@pytest.fixture
def seed(request, monkeypatch):
    """Ids break ties, so they come from the seed too."""
    ids = random.Random(request.param)
    monkeypatch.setattr(secrets, "token_hex", lambda size: ids.randbytes(size).hex())
    return request.param


@pytest.fixture
def ssh(tmp_path_factory, monkeypatch):
    stand_in = StandIn(tmp_path_factory.mktemp("ssh"))
    monkeypatch.setenv("PATH", stand_in.path)
    yield stand_in
    stand_in.close()


@pytest.fixture
async def group(tmp_path, transport, request):
    engine = (
        Engine() if transport == "server" else RelayEngine(Home(tmp_path / "relay"), request.getfixturevalue("ssh"))
    )
    yield (group := Group(tmp_path, await engine.start()))
    await group.aclose()


@pytest.fixture
async def a(group):
    return await group.add("a")


@pytest.fixture
async def b(group, a):
    return await group.add("b")


@pytest.fixture
async def c(group, b):
    return await group.add("c")


@pytest.fixture
async def tables(monkeypatch):
    """A machine writes to it with `database=tables.SETTINGS`."""
    server = TableServer(await Engine().start())
    monkeypatch.setattr("riffd.surreal.server.Server", lambda address: server)
    yield server
    await server.engine.close()


@pytest.fixture
def host(tmp_path, server):
    """Makes a home that is set up for the `server` fixture."""
    hosts = []

    def make(folder, *arguments, **options):
        hosts.append(Host(tmp_path / folder, server, *arguments, **options))
        return hosts[-1]

    yield make
    for each in hosts:
        each.home.stop_everything()
