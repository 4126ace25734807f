"""The hook client, which sends an agent's payload to the daemon and prints the daemon's answer.

An agent waits for the hook twice in every read. It therefore runs as a standalone script and imports only Python's
built-in modules: `socket` and `json` would double its run time, and even `os` adds to it. On any failure, the hook
prints nothing and exits 0.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

DEADLINE_SECONDS = 0.5
MAX_PAYLOAD_BYTES = 4 << 20
SOCKET_NAME = "control.sock"
COMMAND_END = " # riffd hook"
"""riffd recognises its own entry in a client's settings by this shell comment."""

_CHUNK_BYTES = 1 << 16
_REPLY_START, _REPLY_END = b'{"result": "', b'"}\n'


def data_folder() -> str:
    """Return the same folder as `riffd.base.paths`, which is too slow to import."""
    import os

    base = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share")
    return os.path.join(base, "riffd")


def _read_payload() -> bytes:
    """Read stdin. An oversized payload is discarded, but still read to its end so that the client's write succeeds."""
    parts, size = [], 0
    while part := posix.read(0, _CHUNK_BYTES):
        if (size := size + len(part)) <= MAX_PAYLOAD_BYTES:
            parts.append(part)
    return b"".join(parts) if size <= MAX_PAYLOAD_BYTES else b""


def _send_request(folder: str, payload: bytes) -> bytes:
    posix.chdir(folder)  # A socket's address holds only about 100 bytes.
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(SOCKET_NAME)
    connection.sendall(b'{"operation": "hook", "arguments": {"payload": "%b"}}\n' % payload.hex().encode())
    reply = b""
    while not reply.endswith(b"\n") and (part := connection.recv(_CHUNK_BYTES)):
        reply += part
    if not (reply.startswith(_REPLY_START) and reply.endswith(_REPLY_END)):
        return b""
    return bytes.fromhex(reply[len(_REPLY_START) : -len(_REPLY_END)].decode())


def main(folder: str | None = None) -> None:
    """Run the hook and exit the process. Exiting immediately also skips the interpreter's shutdown."""
    try:
        _signal.signal(_signal.SIGALRM, lambda *_: posix._exit(0))
        _signal.setitimer(_signal.ITIMER_REAL, DEADLINE_SECONDS)
        payload = _read_payload()
        answer = _send_request(folder or data_folder(), payload) if payload else b""
        while answer:
            answer = answer[posix.write(1, answer) :]
    finally:
        posix._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:2])
