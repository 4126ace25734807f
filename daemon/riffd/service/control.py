"""The daemon's Unix socket: one line of JSON in, one line of JSON out."""

import json
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from loguru import logger

from riffd import durable, paths, system
from riffd.errors import RiffdError
from riffd.service.logs import explain
from riffd.service.operations import perform
from riffd.service.service import Service

_MAX_REQUEST_BYTES = 16 << 20
_REQUEST_SECONDS = 5
_GONE = (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)


@asynccontextmanager
async def listen(folder: Path) -> AsyncIterator[tuple[SocketListener, Callable[[], bool]]]:
    """Only the folder's owner gets here, so a socket that exists is a dead daemon's.

    Yields the listener, and a function that says whether its name still leads to it.
    """
    path = folder / paths.SOCKET_NAME
    durable.remove(path)
    raw = socket.socket(socket.AF_UNIX)
    with system.socket_address(path) as address:
        raw.bind(address)
    os.chmod(path, 0o600)
    raw.listen(128)
    bound = path.stat()

    def is_there() -> bool:
        return path.exists() and os.path.samestat(path.stat(), bound)

    try:
        async with await SocketListener.from_socket(raw) as listener:
            yield listener, is_there
    finally:
        if is_there():
            durable.remove(path)


async def serve(listener: SocketListener, service: Service) -> None:
    await listener.serve(partial(_answer, service))


async def _answer(service: Service, stream: SocketStream) -> None:
    async with stream:
        with suppress(*_GONE):
            with anyio.fail_after(_REQUEST_SECONDS):
                request = await BufferedByteReceiveStream(stream).receive_until(b"\n", _MAX_REQUEST_BYTES)
            await stream.send(json.dumps(await _reply(service, request)).encode() + b"\n")


async def _reply(service: Service, line: bytes) -> dict[str, object]:
    try:
        request = json.loads(line)
        return {"result": await perform(service, request["operation"], request["arguments"])}
    except Exception as error:
        if not isinstance(error, OSError | RiffdError):
            logger.error("a request failed: {}", explain(error))
        return {"error": explain(error)}
