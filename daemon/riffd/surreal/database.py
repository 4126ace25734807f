"""One interface to SurrealDB, embedded or on a server. It connects when first needed, and again after a failure."""

import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import anyio
from anyio import to_thread

from riffd.base.app import App
from riffd.base.errors import describe
from riffd.base.settings import DatabaseSettings
from riffd.storage.data_folder import DataFolder
from riffd.surreal import retry, schema
from riffd.surreal.embedded import Embedded
from riffd.surreal.rpc import (
    DatabaseError,
    QueryError,
    Transport,
    UnavailableError,
    last_result,
    plain,
    reports_conflict,
)

_Result = TypeVar("_Result")

_BUSY_GROWTH_BYTES = 160 << 20
_IDLE_GROWTH_BYTES = 48 << 20
_LONG_IDLE_GROWTH_BYTES = 8 << 20

# These errors would also occur with a new store, so they do not suggest corruption. riffd gets only an error's text.
_NOT_CORRUPTION = re.compile(
    r"memory|Killed|space left|quota|too large|Permission denied|not permitted|Read-only|open files|locked"
    r"|temporarily unavailable|ended with code|signal \((?!Abort|Segmentation|Bus|Illegal)",
    re.IGNORECASE,
)


class Database:
    def __init__(self, settings: DatabaseSettings, folder: Path, origin: str, *, has_tables: bool = True) -> None:
        """Without `has_tables`, riffd's schema is not created, as on a server that is only sync's relay."""
        self.settings = settings
        self._has_tables = has_tables
        self.is_embedded = not settings.url
        self.losses = 0
        """How often the connection was lost. The last commits may have been lost with it."""
        self._folder = folder
        self._viewer_name = f"riffd_viewer_{origin}"
        self._has_viewer = self._may_write = False
        self._transport: Transport | None = None
        self._lock = anyio.Lock()
        self._viewer_lock = anyio.Lock()

    @classmethod
    def build(cls, app: App) -> Self:
        data = app.get(DataFolder)
        database = cls(app.settings.database, data.path / "store", data.origin)
        app.resources.push_async_callback(database.close)
        return database

    @property
    def address(self) -> str:
        """The server's URL without credentials, or the embedded store's folder."""
        return address_of(self.settings) or str(self._folder)

    @property
    def was_disconnected(self) -> bool:
        """Whether the connection has ended since its last use."""
        return self._transport is not None and not self._transport.is_open

    async def execute(self, statements: str, **values: object) -> list[Any]:
        """Run riffd's own SurrealQL, and return each statement's result as the engine gave it.

        The statements are sent again after a conflict or a lost connection, so they must be idempotent.
        """

        async def run() -> list[Any]:
            async with self._connection() as transport:
                return await retry.query(transport, statements, values)

        return await self._with_reconnect(run)

    async def _with_reconnect(self, read: Callable[[], Awaitable[_Result]]) -> _Result:
        """Retry once: a server may have restarted since its last use, and a new engine very rarely misses a file."""
        if self._transport is not None or self.is_embedded:
            with suppress(UnavailableError):
                return await read()
        return await read()

    async def select(self, statements: str, **values: object) -> Any:
        """Return the last statement's result, as JSON types."""
        return plain((await self.execute(statements, **values))[-1])

    async def write(self, statements: str, **values: object) -> None:
        """After a failed write the engine may acknowledge commits that it then loses, so a failure restarts it."""
        async with self._connection() as transport:
            if not (self.is_embedded or self._may_write):
                from riffd.surreal.access import require_editor

                await require_editor(transport)
                self._may_write = True
            try:
                await retry.query(transport, statements, values)
            except QueryError as error:
                raise UnavailableError(f"a write failed: {str(error)[:200]}") from None

    async def run_user_query(self, statements: str) -> Any:
        """Run the statements as the read-only viewer, and return the last one's result as JSON types."""

        async def run() -> Any:
            return await to_thread.run_sync(last_result, await self._ask_as_viewer("query", statements))

        return await self._with_reconnect(run)

    async def relay(self, method: str, *params: object) -> bytes:
        """Run an outside request as the viewer, and return the engine's encoded reply."""
        return await self._with_reconnect(partial(self._ask_as_viewer, method, *params))

    async def _ask_as_viewer(self, method: str, *params: object) -> bytes:
        """A conflict that outlasts the retries is returned like any other reply, since `relay` passes it on."""
        for delay in retry.delays():
            reply = await self._ask_as_viewer_once(method, *params)
            if not await to_thread.run_sync(reports_conflict, reply):
                return reply
            await anyio.sleep(delay)
        return await self._ask_as_viewer_once(method, *params)

    async def _ask_as_viewer_once(self, method: str, *params: object) -> bytes:
        """The engine silently ignores a viewer's writes, so an obvious write is rejected here with an error."""
        from riffd.surreal import access, limits, surql

        if method == "query" and (write := surql.write_in(str(params[0]))):
            raise QueryError(f"a query can only read, and this one has {write}")
        async with self._viewer_lock:
            async with self._connection() as transport:
                if not self._has_viewer:
                    await access.sign_in_viewer(transport, self.settings, self._viewer_name)
                    self._has_viewer = True
            try:
                reply = await limits.exchange(transport, method, params, self.settings.query_seconds)
            except UnavailableError as error:
                await self._drop_connection(transport, lost=True)
                raise UnavailableError(self._explain(error)) from None
            except BaseException as error:
                await self._stop_viewer(transport, at_once=isinstance(error, limits.MemoryLimitError))
                raise
            # Restart before the next query starts, or a stream of queries would postpone the restart for ever.
            if transport.memory_growth() > _BUSY_GROWTH_BYTES:
                await self._drop_connection(transport, lost=False)
        return reply

    async def _stop_viewer(self, transport: Transport, *, at_once: bool) -> None:
        """A query on the embedded engine stops only when the engine exits.

        The exit waits for riffd's own request to finish, unless memory is running out.
        """
        with anyio.CancelScope(shield=True):
            self._has_viewer = False
            if at_once or not self.is_embedded:
                await transport.stop_viewer()
            if self.is_embedded:
                await self._drop_connection(transport, lost=True)

    async def _drop_connection(self, transport: Transport, *, lost: bool) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if self._transport is transport:
                    await self._disconnect(lost=lost)

    def _has_grown(self, size: int) -> bool:
        """A restart waits for the end of a viewer's query, which has its own memory limit."""
        return self._transport is not None and not self._viewer_lock.locked() and self._transport.memory_growth() > size

    async def rest(self, *, for_long: bool) -> None:
        """Release the memory that a burst of work took, and have a new engine ready for the next query."""
        async with self._lock:
            if self._has_grown(_LONG_IDLE_GROWTH_BYTES if for_long else _IDLE_GROWTH_BYTES):
                await self._disconnect()
        if self._transport is None or self.was_disconnected:
            with suppress(DatabaseError):  # The failure counts in `losses`, so the writer notices and reports it.
                await self.execute("RETURN 1")

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                await self._disconnect()

    async def erase_embedded(self) -> None:
        """Delete the store's folder.

        The engine keeps deleted rows on the disk, and may be unable to open a corrupt store.
        """
        async with self._lock:
            await self._disconnect(lost=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(self._folder)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Transport]:
        async with self._lock:
            try:
                transport = self._transport or await self._connect()
                yield transport
            except QueryError:
                raise
            except (UnavailableError, OSError) as error:
                await self._disconnect(lost=True)
                raise UnavailableError(self._explain(error)) from None
            except BaseException:
                await self._disconnect(lost=True)  # A reply may still be in flight.
                raise
            if self._has_grown(_BUSY_GROWTH_BYTES):
                await self._disconnect()

    def _explain(self, error: Exception) -> str:
        is_store = self.is_embedded and not isinstance(error, OSError)
        may_be_corrupt = is_store and not _NOT_CORRUPTION.search(str(error).replace(str(self._folder), ""))
        advice = "; if the store is corrupt, `riffd rebuild` makes it anew" if may_be_corrupt else ""
        return f"the database at {self.address} is unavailable: {describe(error)}{advice}"

    async def _connect(self) -> Transport:
        if self.is_embedded:
            self._transport = await Embedded.start(self._folder)
        else:
            from riffd.surreal.server import Server

            self._transport = Server(self.address)
        try:
            if not self.is_embedded:
                from riffd.surreal.access import sign_in

                await sign_in(self._transport, self.settings)
            _check_version(str(await retry.call(self._transport, "version")))
            await retry.call(self._transport, "use", self.settings.namespace, self.settings.database)
            if self._has_tables:
                await schema.migrate(self._transport)
            if self.is_embedded:
                await schema.forbid_new_tables(self._transport, self.settings.database)
        except QueryError as error:
            raise UnavailableError(str(error)) from None
        return self._transport

    async def _disconnect(self, *, lost: bool = False) -> None:
        transport, self._transport = self._transport, None
        self._has_viewer = self._may_write = False
        self.losses += lost
        if transport is not None:
            await transport.close()


def address_of(settings: DatabaseSettings) -> str | None:
    """Return the server's URL without credentials, or None for the embedded store."""
    parts = urlsplit(settings.url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if parts.scheme else None


def _check_version(reported: str) -> None:
    """Other major versions differ in their SurrealQL and their encoding of times."""
    if (version := re.search(r"(\d+)\.\d+\.\d+", reported)) and version[1] != "3":
        raise UnavailableError(f"it runs SurrealDB {version[0]}, and riffd needs version 3")
