import pytest

from tests.features.sync.homes import Host
from tests.features.sync.machines import Engine, Group, TableServer


@pytest.fixture
async def group(tmp_path):
    yield (group := Group(tmp_path, await Engine().start()))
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
