"""The child process that hosts the embedded engine. It answers CBOR requests on two sockets concurrently.

The engine aborts on a panic, cannot cancel a query and releases memory only by exiting, so it has its own process. This
module imports very little, because the process is restarted in each of those cases.
"""

import sys

if __name__ == "__main__":  # asyncio works without `ssl`, and OpenSSL would add 4 MiB to an idle daemon.
    sys.modules["ssl"] = None  # type: ignore[assignment]

import asyncio
import os
import signal
import socket
import struct
from contextlib import suppress

from surrealdb_embedded import AsyncEmbeddedDB

from riffd.base import system

HEADER = struct.Struct("!?I")
"""A success flag and the size of the payload, which is CBOR on success and otherwise the error's text."""

# The path is relative, because a `?` in it would start the URL's options.
_DURABLE_URL = "surrealkv://kv"
# The tables' commits are not flushed one by one: cursors commit with their rows, so whatever a power failure loses is
# written again.
_URL = f"{_DURABLE_URL}?sync=never"


def _frame(is_ok: bool, payload: bytes) -> bytes:
    return HEADER.pack(is_ok, len(payload)) + payload


def _failure(error: Exception) -> bytes:
    return _frame(False, (str(error) or type(error).__name__).encode(errors="replace"))


async def _answer(database: AsyncEmbeddedDB, connection: socket.socket) -> None:
    requests, replies = await asyncio.open_unix_connection(sock=connection.dup(), limit=4 << 20)
    with suppress(asyncio.IncompleteReadError):
        while True:
            request = await requests.readexactly(HEADER.unpack(await requests.readexactly(HEADER.size))[1])
            try:
                replies.write(_frame(True, await database.execute(request)))
            except Exception as error:
                replies.write(_failure(error))


async def _serve(url: str, owner: socket.socket, viewer: socket.socket) -> None:
    # After a torn write-ahead log, the next crash loses commits unless the store is closed and reopened first.
    await AsyncEmbeddedDB(url).close()
    database = AsyncEmbeddedDB(url)
    try:
        await database.connect()
        os.chmod("kv/wal", 0o700)  # The engine gives the group access to this folder, whatever the umask.
        for name in os.listdir("kv/manifest"):
            if name.startswith(".tmp_"):  # A killed engine left this file behind.
                os.unlink(f"kv/manifest/{name}")
        owner.sendall(_frame(True, b""))
        viewing = asyncio.create_task(_answer(database, viewer))
        await _answer(database, owner)
        viewing.cancel()
    finally:
        await database.close()


def main(folder: str, parent: int, url: str, owner: socket.socket, viewer: socket.socket) -> None:
    system.die_with_parent()
    if os.getppid() != parent:
        return
    # systemd signals the whole service, and the daemon still needs the store while it drains.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.umask(0o077)
    os.chdir(folder)
    try:
        asyncio.run(_serve(url, owner, viewer))
    except Exception as error:
        owner.sendall(_failure(error))


if __name__ == "__main__":
    _sockets = (socket.socket(fileno=int(number)) for number in sys.argv[3:5])
    main(sys.argv[1], int(sys.argv[2]), _DURABLE_URL if sys.argv[5:] == ["durable"] else _URL, *_sockets)
