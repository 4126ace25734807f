"""Talks to a SurrealDB 3 server or cluster over WebSocket."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import anyio
import cbor2
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.protocol import State
from websockets.typing import Subprotocol

from riffd.base.errors import describe
from riffd.surreal.rpc import UnavailableError, encode_request, result_of

_CONNECT_SECONDS = 5
_REPLY_SECONDS = 60


class Server:
    """Each WebSocket is a session, so the viewer gets a second one."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        path = parts.path.rstrip("/").removesuffix("/rpc") + "/rpc"
        self._url = urlunsplit(parts._replace(path=path))
        self._sockets: dict[bool, ClientConnection] = {}

    async def call(self, method: str, *params: object, as_viewer: bool = False) -> Any:
        _, reply = await self._ask(method, params, as_viewer, _REPLY_SECONDS)
        return result_of(reply)

    async def exchange(self, method: str, *params: object, as_viewer: bool = False) -> bytes:
        """There is no timeout, so the caller has to impose one."""
        data, _ = await self._ask(method, params, as_viewer, None)
        return data

    async def _ask(
        self, method: str, params: tuple[object, ...], as_viewer: bool, seconds: float | None
    ) -> tuple[bytes, Mapping[str, Any]]:
        request_id, request = encode_request(method, params)
        try:
            socket = self._sockets.get(as_viewer) or self._sockets.setdefault(as_viewer, await self._connect())
            with anyio.fail_after(seconds):
                await socket.send(request)
                while True:
                    reply = _decoded(data := await socket.recv(decode=False))
                    # A notification has no id, and neither has the error for a request that could not be parsed.
                    if reply.get("id") == request_id or ("error" in reply and not isinstance(reply.get("id"), str)):
                        return data, reply
        except (OSError, WebSocketException) as error:
            cause = describe(error) if isinstance(error, OSError) else str(error)
            raise UnavailableError(f"the server does not answer ({cause})") from None

    async def _connect(self) -> ClientConnection:
        return await connect(
            self._url,
            subprotocols=[Subprotocol("cbor")],
            open_timeout=_CONNECT_SECONDS,
            close_timeout=1,
            max_size=None,
            compression=None,
            proxy=None,
        )

    @property
    def is_open(self) -> bool:
        return all(socket.state is State.OPEN for socket in self._sockets.values())

    def memory_growth(self) -> int:
        return 0

    async def stop_viewer(self) -> None:
        if (socket := self._sockets.pop(True, None)) is not None:
            await socket.close()

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for socket in list(self._sockets.values()):
                await socket.close()


def _decoded(data: bytes) -> Mapping[str, Any]:
    try:
        reply = cbor2.loads(data)
    except cbor2.CBORDecodeError:
        reply = None
    if not isinstance(reply, Mapping):
        raise UnavailableError("what answers there is not SurrealDB")
    return reply
