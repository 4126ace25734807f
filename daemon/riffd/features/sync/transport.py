"""Chooses how this machine reaches its group's relay: through `ssh`, on its own disk, or on a SurrealDB server."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec.structs import asdict, replace

from riffd.base import durable, paths
from riffd.base.errors import RiffdError
from riffd.base.settings import DatabaseSettings, Settings
from riffd.surreal.database import Database

if TYPE_CHECKING:
    from riffd.surreal.ssh import SshHost

_ROUTE_NAME = "sync/relay.json"
_MAX_SERVER_RETRY_SECONDS = 5.0
_NO_RELAY = (
    "`riffd sync connect HOST` sets up sync with any machine that you reach by SSH. Without one, sync needs a "
    "SurrealDB server that all machines reach: set `url` under [relay] (see docs/guides/sync.md)"
)


class RelayTransport(Protocol):
    address: str
    """Where the relay is, without credentials. It is empty if there is none."""
    ssh_host: "SshHost | None"

    async def execute(self, statements: str, **values: object) -> list[Any]:
        """Run idempotent statements, and return the result of each."""

    def take_news(self) -> bool:
        """Return whether the rows may have changed since the last call."""

    def retry_seconds(self, failures: int) -> float:
        """Return how long to wait after this many failures in a row."""

    async def reclaim_space(self) -> None:
        """Have the deleted rows removed from the relay's files, if riffd manages those."""

    async def close(self) -> None: ...


class Route(msgspec.Struct, frozen=True):
    """The relay that `riffd sync connect` chose. It takes precedence over the settings until `riffd sync leave`."""

    host: str = ""
    """The SSH host that has the relay. It is empty on that host itself."""
    riffd: str = ""
    origin: str = ""
    """The data folder that last reached the relay this way. A copy on another machine may lack its SSH setup."""


class ServerTransport:
    """A SurrealDB server, which has to be polled.

    This is not the connection of the tables, so that neither their initial load nor a user's query delays sync.
    """

    ssh_host: "SshHost | None" = None

    def __init__(self, database: Database) -> None:
        self.address, self._database = database.address, database

    async def execute(self, statements: str, **values: object) -> list[Any]:
        return await self._database.execute(statements, **values)

    def take_news(self) -> bool:
        return True

    def retry_seconds(self, failures: int) -> float:
        return min(0.15 * 2.0 ** min(failures, 9), _MAX_SERVER_RETRY_SECONDS)

    async def reclaim_space(self) -> None:
        """A server manages its own files."""

    async def close(self) -> None:
        await self._database.close()


class NoTransport(ServerTransport):
    """Takes the place of a relay that is not set up, so that work which needs none can still be done."""

    def __init__(self, reason: str) -> None:
        self.address, self.reason = "", reason

    async def execute(self, statements: str, **values: object) -> list[Any]:
        raise RiffdError(self.reason)

    async def close(self) -> None:
        """There is no connection."""


def open_transport(settings: Settings, data_folder: Path, origin: str, on_news: Callable[[], None]) -> RelayTransport:
    """This connects to nothing yet, and does not raise."""
    try:
        if (route := read_route(data_folder)) is not None:
            return transport_for(route, data_folder, on_news)
    except (RiffdError, OSError, msgspec.DecodeError):
        return NoTransport(
            f"{data_folder / _ROUTE_NAME} is damaged; connect again, as `riffd sync connect --help` shows"
        )
    if settings.relay.url:
        server = DatabaseSettings(**asdict(settings.relay))
        return ServerTransport(Database(server, data_folder / "store", origin, has_tables=False))
    if settings.database.url:
        return ServerTransport(Database(settings.database, data_folder / "store", origin))
    return NoTransport(_NO_RELAY)


def transport_for(route: Route, data_folder: Path, on_news: Callable[[], None] = lambda: None) -> RelayTransport:
    from riffd.surreal.relay_client import RelayClient
    from riffd.surreal.relay_socket import FOLDER_NAME
    from riffd.surreal.ssh import SshHost

    return RelayClient(SshHost(route.host, route.riffd) if route.host else data_folder / FOLDER_NAME, on_news)


def read_route(data_folder: Path) -> Route | None:
    try:
        return msgspec.json.decode((data_folder / _ROUTE_NAME).read_bytes(), type=Route)
    except FileNotFoundError:
        return None


def write_route(data_folder: Path, route: Route, origin: str) -> None:
    durable.write_durably(data_folder / _ROUTE_NAME, [msgspec.json.encode(replace(route, origin=origin)), b"\n"])


def note_reached(data_folder: Path, origin: str) -> None:
    if (route := read_route(data_folder)) is not None and route.origin != origin:
        write_route(data_folder, route, origin)


def setup_step(transport: RelayTransport, data_folder: Path, origin: str) -> str | None:
    """For a data folder with a key, return what it lacks in order to sync from this machine."""
    try:
        route = read_route(data_folder)
    except (OSError, msgspec.DecodeError):
        return None
    if route is None and isinstance(transport, NoTransport):
        step = (
            f"put `url` and the password back under [relay] or [database] in {paths.config_file()}, and restart riffd"
        )
    elif route is not None and route.host and route.origin != origin:
        step = f"set up SSH to {route.host} here, and run `{shlex.join(['riffd', 'sync', 'connect', route.host])}`"
    else:
        return None
    return (
        "Sync is paused: this data folder belongs to a sync group, and this machine is not set up to reach it, as "
        f"after a restore from a backup. To continue syncing, {step}. To stop, run `riffd sync leave`."
    )


def remove_route(data_folder: Path) -> bool:
    """Return whether there was one."""
    existed = (data_folder / _ROUTE_NAME).exists()
    durable.remove(data_folder / _ROUTE_NAME)
    return existed
