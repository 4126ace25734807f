"""The relay's process. It lets several machines share one embedded engine, and tells each when another has written.

The first connection starts it, and it exits soon after the last one ends, so it does not depend on the daemon.
"""

import asyncio
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from riffd.surreal.frames import KEEP_ALIVE_SECONDS, BrokenLinkError, Kind, Link
from riffd.surreal.relay_socket import GREETING, SOCKET_NAME
from riffd.surreal.relay_store import RelayStore
from riffd.surreal.rpc import DatabaseError

_IDLE_SECONDS = 5
_COMPACT_AT_LATEST_SECONDS = 300
_COMPACT_RETRY_SECONDS = 600


class RelayHost:
    def __init__(self, folder: Path) -> None:
        self._socket_path = folder / SOCKET_NAME
        self._socket_status = self._socket_path.stat()
        self._store, self._lock = RelayStore(folder), asyncio.Lock()
        self._links: set[Link] = set()
        self._waiting: set[Link] = set()
        """The links whose request is queued or running. Their keep-alives are not read meanwhile."""
        self._used_at = self._compact_from = time.monotonic()
        self._compact_by = float("inf")
        self._is_finished = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_unix_server(self._serve_machine, sock=listener)
        async with asyncio.TaskGroup() as tasks:
            upkeep = [tasks.create_task(self._keep_alive()), tasks.create_task(self._use_idle_time())]
            await self._is_finished.wait()
            server.close()
            for task in upkeep:
                task.cancel()
        for link in self._links:
            link.abort()
        async with self._lock:
            await self._store.close()

    def _owns_folder(self) -> bool:
        """If the folder was deleted or replaced, the machines have to reconnect, and so start another process."""
        with suppress(OSError):
            if os.path.samestat(self._socket_path.stat(), self._socket_status):
                return not self._is_finished.is_set()
        self._is_finished.set()
        return False

    async def _serve_machine(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = Link(reader, writer)
        try:
            if self._owns_folder():
                self._links.add(link)
                writer.write(GREETING)
                while True:
                    await self._answer(link, *await link.receive())
        except BrokenLinkError:
            pass
        finally:
            self._links.discard(link)
            self._used_at = time.monotonic()
            link.abort()

    async def _answer(self, link: Link, kind: Kind, request: bytes) -> None:
        self._waiting.add(link)
        try:
            async with self._lock:
                if not self._owns_folder():
                    raise BrokenLinkError
                link.send(Kind.REPLY, await self._run(kind, request))
        except DatabaseError as error:
            link.send(Kind.FAILURE, str(error).encode(errors="replace"))
        finally:
            self._waiting.discard(link)
            link.note_activity()
            self._used_at = time.monotonic()
        if kind is Kind.WRITE:  # A write that failed may still have been committed.
            for other in self._links - {link}:
                other.send(Kind.CHANGED)

    async def _run(self, kind: Kind, request: bytes) -> bytes:
        if kind is not Kind.COMPACT:
            return await self._store.run(request, is_write=kind is Kind.WRITE)
        self._store.request_compaction()
        self._compact_by = min(self._compact_by, time.monotonic() + _COMPACT_AT_LATEST_SECONDS)
        return b""

    async def _keep_alive(self) -> None:
        while self._owns_folder():
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            for link in self._links:
                link.abort() if link.is_silent and link not in self._waiting else link.send(Kind.KEEP_ALIVE)

    async def _use_idle_time(self) -> None:
        """Compact the store while no machine is waiting, and exit when none is connected."""
        while True:
            await asyncio.sleep(_IDLE_SECONDS)
            is_idle = time.monotonic() - self._used_at >= _IDLE_SECONDS
            if (is_idle or time.monotonic() > self._compact_by) and self._store.needs_compaction:
                await self._compact()
            if is_idle and not self._links:
                self._is_finished.set()

    async def _compact(self) -> None:
        async with self._lock:
            if time.monotonic() >= self._compact_from and self._owns_folder():
                try:
                    await self._store.compact()
                    self._compact_by = float("inf")
                except (DatabaseError, OSError):  # The store is unchanged. Most likely there was no room for the copy.
                    self._compact_from = time.monotonic() + _COMPACT_RETRY_SECONDS


def main(folder: Path, lock: int, listener: socket.socket) -> None:
    """The process detaches from whatever started it, and holds the inherited lock until it exits."""
    if os.fork():
        os._exit(0)
    quiet = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(quiet, stream)
    os.umask(0o077)
    with suppress(OSError):  # On a full disk, the process must still start, so that it can report that.
        os.pwrite(lock, str(os.getpid()).ljust(16).encode(), 0)
    asyncio.run(RelayHost(folder).serve(listener))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), socket.socket(fileno=int(sys.argv[3])))
