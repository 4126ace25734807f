"""The protocol between a machine and a relay's process. It is the same over a Unix socket and through `ssh`.

The relay first sends the greeting in `relay_socket.py`. After that, both sides send frames, each of which is a kind,
a size and a payload.
"""

import asyncio
import struct
import time
from enum import IntEnum

KEEP_ALIVE_SECONDS = 10.0
SILENCE_SECONDS = 30.0
"""Each side closes a connection on which it has received nothing for this long."""

_HEADER = struct.Struct("!BI")
_MAX_PAYLOAD_BYTES = 256 << 20
_PIECE_BYTES = 1 << 20


class Kind(IntEnum):
    KEEP_ALIVE = 0
    READ = 1
    """A request in SurrealDB's CBOR RPC."""
    WRITE = 2
    """The same, but the relay then sends `CHANGED` to every other machine."""
    REPLY = 3
    FAILURE = 4
    """The engine could not answer. The payload is the error's text."""
    CHANGED = 5
    COMPACT = 6
    """Asks the relay to remove deleted rows from its files soon. The reply is empty."""


class BrokenLinkError(Exception):
    """The connection has ended, or carries something other than frames."""


class Link:
    """One end of a connection. Only one request is outstanding at a time, which bounds the send buffer."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.note_activity()

    def note_activity(self) -> None:
        self._heard_at = time.monotonic(), time.time()

    @property
    def is_silent(self) -> bool:
        """The monotonic clock stops while a laptop sleeps, so the wall clock counts too."""
        return max(time.monotonic() - self._heard_at[0], time.time() - self._heard_at[1]) > SILENCE_SECONDS

    def send(self, kind: Kind, payload: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(_HEADER.pack(kind, len(payload)) + payload)

    async def receive(self) -> tuple[Kind, bytes]:
        """Return the next frame that is not a keep-alive."""
        while True:
            kind, size = _HEADER.unpack(await self._read(_HEADER.size))
            if kind > max(Kind) or size > _MAX_PAYLOAD_BYTES:
                raise BrokenLinkError("something other than riffd wrote to the connection")
            payload = await self._read(size)
            if kind != Kind.KEEP_ALIVE:
                return Kind(kind), payload

    async def _read(self, size: int) -> bytes:
        """Every piece counts as activity, so that a large frame on a slow link is not mistaken for silence."""
        pieces = []
        while size:
            try:
                piece = await self._reader.read(min(size, _PIECE_BYTES))
            except OSError:
                piece = b""
            if not piece:
                raise BrokenLinkError("the connection was closed")
            self.note_activity()
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def abort(self) -> None:
        self._writer.transport.abort()
