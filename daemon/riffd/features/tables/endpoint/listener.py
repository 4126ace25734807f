"""The WebSocket server. It listens on loopback, and accepts only a local Host header and an allowed origin."""

import errno
import logging
import os
import re
import signal
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any, TypedDict

import anyio
import cbor2
import msgspec
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from riffd.api.request import Requester
from riffd.base.errors import RiffdError
from riffd.features.tables.endpoint.protocol import MAX_REQUEST_BYTES, USERNAME, Connection, EndpointConfig, Relay
from riffd.features.tables.requests import RelayRequest
from riffd.surreal.rpc import decode_reply, last_result

HOST = "127.0.0.1"
DEFAULT_PORT = 7434
SURREALIST_ORIGINS = ("tauri://localhost", "https://app.surrealdb.com")
"""The origins of Surrealist's desktop app and web app."""

# Any port is allowed, so that tunnels work. Other host names are refused, to prevent DNS rebinding.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)


class EndpointInfo(TypedDict):
    url: str
    namespace: str
    database: str
    username: str
    password: str


async def run(
    requester: Requester, port: int | None, origins: Collection[str], on_ready: Callable[[EndpointInfo], None]
) -> None:
    """Serves clients until SIGINT, SIGTERM or SIGHUP arrives."""
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # The library logs a traceback per bad request.
    relay = partial(_relay, requester, anyio.Lock())
    with _listen(port) as listener, anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        try:
            namespace, database = last_result(await relay("query", ["[session::ns(), session::db()]"]))
            config = EndpointConfig(namespace, database, decode_reply(await relay("version", [])))
        finally:
            await requester.close()
        async with serve(
            partial(_handle_client, config, relay),
            sock=listener,
            subprotocols=[Subprotocol("cbor")],
            process_request=partial(_check_request, config, {*SURREALIST_ORIGINS, *origins}),
            max_size=MAX_REQUEST_BYTES,
            compression=None,
            server_header=None,
            close_timeout=1,
        ):
            url = f"ws://{HOST}:{listener.getsockname()[1]}"
            on_ready(
                EndpointInfo(
                    url=url, namespace=namespace, database=database, username=USERNAME, password=config.password
                )
            )
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(requester.run)
                await anext(signals)
                await requester.close()
                os._exit(0)  # A thread may be waiting for the daemon's answer to a slow query, and cannot be stopped.


async def _relay(requester: Requester, lock: anyio.Lock, method: str, params: list[Any]) -> bytes:
    """Relays one request at a time, so that `riffd query` never waits for more than one of them."""
    async with lock:
        return await requester.ask(msgspec.convert({"method": method, "params": cbor2.dumps(params)}, RelayRequest))


async def _handle_client(config: EndpointConfig, relay: Relay, client: ServerConnection) -> None:
    connection = Connection(config, relay)
    with suppress(ConnectionClosed):
        async for frame in client:
            await client.send(await connection.answer(frame))


def _check_request(
    config: EndpointConfig, origins: Collection[str], client: ServerConnection, request: Request
) -> Response | None:
    """Checks the Host and Origin headers, and answers plain HTTP. Returns None to allow the WebSocket handshake.

    A client that is not a browser sends either no origin or the endpoint's own address.
    """
    host, given = ",".join(request.headers.get_all("Host")), request.headers.get_all("Origin")
    if not _OWN_HOST.fullmatch(host):
        return client.respond(HTTPStatus.FORBIDDEN, "Refused: this answers only to 127.0.0.1 and localhost.\n")
    if not all(origin in origins or origin == f"http://{host}" for origin in given):
        return client.respond(HTTPStatus.FORBIDDEN, "Refused: `riffd serve --origin` allows another origin.\n")
    path = request.path.partition("?")[0].rstrip("/")
    if path == "/rpc":
        return None
    text = {"/health": "", "/status": "", "/version": config.version}.get(path)
    response = client.respond(HTTPStatus.NOT_FOUND, "Connect to /rpc.\n") if text is None else client.respond(200, text)
    if given:
        response.headers["Access-Control-Allow-Origin"] = given[0]
    return response


def _listen(port: int | None) -> socket.socket:
    """Opens the listening socket. Without a port, it uses the default one, or any free port if that is busy."""
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise RiffdError(f"port {port} of {HOST} {cause}; choose another with --port, or leave --port out") from None
