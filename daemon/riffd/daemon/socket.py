"""The daemon's Unix socket: one line of JSON in, one line of JSON out. A binary result follows that line."""

import json
import os
import socket
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import SocketListener, SocketStream, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream
from loguru import logger

from riffd.api.client import OutdatedDaemonError
from riffd.base import durable, paths, system
from riffd.base.app import App
from riffd.base.build import BUILD
from riffd.base.errors import RiffdError
from riffd.base.logs import explain
from riffd.daemon.dispatch import decode_request, perform, request_types
from riffd.storage.bus import Bus
from riffd.storage.data_folder import DataFolder

_MAX_REQUEST_BYTES = 16 << 20
_REQUEST_SECONDS = 5
_GONE = (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)


async def serve(app: App, *, task_status: TaskStatus[None]) -> None:
    """Only the data folder's owner calls this, so an existing socket belongs to a dead daemon."""
    durable.remove(path := app.get(DataFolder).path / paths.SOCKET_NAME)
    raw = socket.socket(socket.AF_UNIX)
    with system.socket_address(path) as address:
        raw.bind(address)
    os.chmod(path, 0o600)
    raw.listen(128)
    app.get(DataFolder).guard(path)
    try:
        async with await SocketListener.from_socket(raw) as listener:
            task_status.started()
            await listener.serve(partial(_answer, app))
    finally:
        if app.get(DataFolder).release(path):
            durable.remove(path)


async def _answer(app: App, stream: SocketStream) -> None:
    async with stream:
        with suppress(*_GONE):
            with anyio.fail_after(_REQUEST_SECONDS):
                request = await BufferedByteReceiveStream(stream).receive_until(b"\n", _MAX_REQUEST_BYTES)
            reply = await _reply(app, request)
            if isinstance(result := reply.get("result"), bytes):
                await stream.send(b'{"bytes": %d}\n' % len(result))
                await stream.send(result)
            else:
                await stream.send(json.dumps(reply).encode() + b"\n")


async def _reply(app: App, line: bytes) -> dict[str, object]:
    app.get(Bus).pace.note_activity()
    try:
        request = json.loads(line)
        kind, arguments = request_types().get(request["operation"]), request["arguments"]
        if kind is None or arguments.pop("build", BUILD) != BUILD:
            raise OutdatedDaemonError
        return {"result": await perform(app, decode_request(kind, arguments))}
    except Exception as error:
        if not isinstance(error, OSError | RiffdError):
            logger.error("a request failed: {}", explain(error))
        return {"error": explain(error), "is_current": True}
