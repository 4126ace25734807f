"""The daemon's Unix socket: one line of JSON in, one line of JSON out. A result of bytes follows that line."""

import json
import os
import socket
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import SocketListener, SocketStream, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream
from loguru import logger

from riffd import durable, hook, system
from riffd.api.dispatch import perform
from riffd.errors import RiffdError
from riffd.logs import explain
from riffd.service.service import Service

_MAX_REQUEST_BYTES = 16 << 20
_REQUEST_SECONDS = 5
_GONE = (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)


async def serve(service: Service, *, task_status: TaskStatus[None]) -> None:
    """Only the folder's owner gets here, so a socket that exists is a dead daemon's."""
    durable.remove(path := service.data.path / hook.SOCKET_NAME)
    raw = socket.socket(socket.AF_UNIX)
    with system.socket_address(path) as address:
        raw.bind(address)
    os.chmod(path, 0o600)
    raw.listen(128)
    service.data.guard(path)
    try:
        async with await SocketListener.from_socket(raw) as listener:
            task_status.started()
            await listener.serve(partial(_answer, service))
    finally:
        if service.data.release(path):
            durable.remove(path)


async def _answer(service: Service, stream: SocketStream) -> None:
    async with stream:
        with suppress(*_GONE):
            with anyio.fail_after(_REQUEST_SECONDS):
                request = await BufferedByteReceiveStream(stream).receive_until(b"\n", _MAX_REQUEST_BYTES)
            reply = await _reply(service, request)
            if isinstance(result := reply.get("result"), bytes):
                await stream.send(b'{"bytes": %d}\n' % len(result))
                await stream.send(result)
            else:
                await stream.send(json.dumps(reply).encode() + b"\n")


async def _reply(service: Service, line: bytes) -> dict[str, object]:
    service.bus.pace.stir()
    try:
        request = json.loads(line)
        return {"result": await perform(service, request["operation"], request["arguments"])}
    except Exception as error:
        if not isinstance(error, OSError | RiffdError):
            logger.error("a request failed: {}", explain(error))
        return {"error": explain(error)}
