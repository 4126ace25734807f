"""The child process that hosts the embedded engine: CBOR requests on stdin, replies on stdout.

The engine aborts on a panic, cannot cancel a query and gives memory back only by exiting, so it runs apart.
It imports next to nothing, because it is started again whenever one of those happens.
"""

import os
import signal
import struct
import sys

from surrealdb_embedded import SyncEmbeddedDB

from riffd import system

HEADER = struct.Struct("!?I")
"""Whether all went well, and the size of what follows: CBOR if so, else the error's text."""

# Relative, because a `?` in a path would start the URL's options. Commits are not flushed one by one: cursors
# commit with their rows, so what a power cut takes is simply written again.
_URL = "surrealkv://kv?sync=never"


def _send(is_ok: bool, payload: bytes) -> None:
    sys.stdout.buffer.write(HEADER.pack(is_ok, len(payload)) + payload)
    sys.stdout.buffer.flush()


def _serve() -> None:
    # After a torn log, commits are lost at the next crash unless the store is closed and opened once more.
    with SyncEmbeddedDB(_URL):
        pass
    with SyncEmbeddedDB(_URL) as database:
        os.chmod("kv/wal", 0o700)  # The engine opens this one folder to the group, whatever the umask.
        for name in os.listdir("kv/manifest"):
            if name.startswith(".tmp_"):  # An engine that was killed left it.
                os.unlink(f"kv/manifest/{name}")
        _send(True, b"")
        while len(header := sys.stdin.buffer.read(HEADER.size)) == HEADER.size:
            _send(True, database.execute(sys.stdin.buffer.read(HEADER.unpack(header)[1])))


def main(folder: str, parent: int) -> None:
    system.die_with_parent()
    if os.getppid() != parent:
        return
    # systemd signals the whole service, and the daemon still needs the store while it drains.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.umask(0o077)
    os.chdir(folder)
    try:
        _serve()
    except Exception as error:
        _send(False, (str(error) or type(error).__name__).encode(errors="replace"))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
