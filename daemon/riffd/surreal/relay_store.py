"""The relay's rows, in an embedded engine that is separate from the one that holds the queryable tables."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import anyio

from riffd.base import durable
from riffd.base.errors import describe
from riffd.surreal.embedded import Embedded
from riffd.surreal.rpc import DatabaseError, UnavailableError, decode_reply, encode_request, statement_results

_MAX_GROWTH_BYTES = 32 << 20
_REQUEST_SECONDS = 120
_FULL_BELOW_BYTES = 4 << 20
_ROWS_PER_PAGE = 16


class _Engine:
    """An engine that starts on first use, and restarts as it grows, because it releases memory only by exiting."""

    def __init__(self, folder: Path, max_growth: int) -> None:
        self._folder, self._max_growth = folder, max_growth
        self._running: Embedded | None = None

    async def forward(self, request: bytes) -> bytes:
        with anyio.fail_after(_REQUEST_SECONDS):
            if self._running is None:
                self._running = await Embedded.start(self._folder, is_durable=True)
                await self._running.call("use", "riffd", "relay")
            reply = await self._running.forward(request)
        if self._running.memory_growth() > self._max_growth:
            await self.aclose()
        return reply

    async def query(self, statement: str, **values: object) -> Any:
        _, request = encode_request("query", (statement, values))
        return statement_results(decode_reply(await self.forward(request)))[-1]

    async def aclose(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            await running.close()


class RelayStore:
    """The caller runs one method at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._store, self._new, self._old = (folder / name for name in ("store", "store.new", "store.old"))
        self._compaction_marker = folder / "compact"
        self._engine = _Engine(self._store, _MAX_GROWTH_BYTES)
        self._is_swap_pending = True

    async def run(self, request: bytes, *, is_write: bool) -> bytes:
        """Return the engine's encoded reply, or raise `UnavailableError`.

        Requests are idempotent, so one that fails is tried once more on a new engine.
        """
        with suppress(UnavailableError):
            return await self._run_once(request, is_write)
        return await self._run_once(request, is_write)

    async def _run_once(self, request: bytes, is_write: bool) -> bytes:
        try:
            self._finish_swap()
            reply = await self._engine.forward(request)
            if is_write:
                statement_results(decode_reply(reply))
        except (DatabaseError, OSError) as error:
            await self.close()  # After a failed write, the engine may acknowledge commits that it then loses.
            raise UnavailableError(self._explain(error)) from None
        return reply

    def _explain(self, error: Exception) -> str:
        """On a full disk the engine calls its log corrupt, although it recovers once there is room."""
        with suppress(OSError):
            if "No space left" in str(error) or shutil.disk_usage(self._folder).free < _FULL_BELOW_BYTES:
                return f"No space left on device: {self._folder}"
        return (
            f"its engine failed ({describe(error)[:200]}). If that persists, delete {self._folder} there, "
            "and the machines send their sessions again"
        )

    async def close(self) -> None:
        await self._engine.aclose()

    @property
    def needs_compaction(self) -> bool:
        return self._compaction_marker.exists()

    def request_compaction(self) -> None:
        """The request is a file, so that it outlasts a kill."""
        try:
            self._compaction_marker.touch()
        except OSError as error:
            raise UnavailableError(self._explain(error)) from None

    async def compact(self) -> None:
        """Copy the rows to a new store, because the engine never removes a large deleted value from its files."""
        await self.close()
        self._finish_swap()
        self._is_swap_pending = True
        try:
            # Two engines run at once, so each gets a smaller share of the memory.
            source, copy = (_Engine(folder, _MAX_GROWTH_BYTES // 2) for folder in (self._store, self._new))
            async with aclosing(source), aclosing(copy):
                await copy.query("RETURN NONE")
                for table in await source.query("object::keys((INFO FOR DB).tables)"):
                    await copy.query(f"DEFINE TABLE `{table}` SCHEMALESS")
                    async for rows in _pages(source, table):
                        await copy.query(f"INSERT INTO `{table}` $rows RETURN NONE", rows=rows)
            os.rename(self._store, self._old)
        finally:
            self._finish_swap()
        durable.remove(self._compaction_marker)

    def _finish_swap(self) -> None:
        """Complete or abandon a compaction. The store is missing only if its copy is complete."""
        if not self._is_swap_pending:
            return
        if self._new.exists() and not self._store.exists():
            os.rename(self._new, self._store)
            durable.flush(self._folder)
        for leftover in (self._new, self._old):
            with suppress(FileNotFoundError):
                shutil.rmtree(leftover)
        self._is_swap_pending = False


async def _pages(engine: _Engine, table: str) -> AsyncIterator[list[Any]]:
    """Yield a table's rows, a few at a time. They are fetched by id, because a scan reads far beyond its LIMIT."""
    ids = await engine.query(f"SELECT VALUE id FROM `{table}`")
    for start in range(0, len(ids), _ROWS_PER_PAGE):
        yield await engine.query("SELECT * FROM $ids", ids=ids[start : start + _ROWS_PER_PAGE])
