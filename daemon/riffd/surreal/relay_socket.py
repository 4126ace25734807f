"""Reaches the relay of a data folder through its Unix socket, and starts the relay's process if none is running.

One copy of this runs for each machine that is connected through `ssh`, so it imports very little.
"""

import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from riffd.base import durable, system
from riffd.base.errors import RiffdError, describe_exit

PROTOCOL = 1
GREETING_PREFIX = b"riffd-relay "
GREETING = b"\n%b%d\n" % (GREETING_PREFIX, PROTOCOL)
"""It starts with a line break, because a login script may have printed a banner without one."""
FOLDER_NAME, SOCKET_NAME, LOCK_NAME = "relay", "socket", "lock"

_START_SECONDS = 40
_RETRY_SECONDS = 0.05
_COPY_BYTES = 1 << 18


def attach(folder: Path) -> socket.socket:
    """Return a connection on which the relay's greeting is waiting."""
    deadline = time.monotonic() + _START_SECONDS
    while (seconds_left := deadline - time.monotonic()) > 0:
        if (connection := _connect(folder, seconds_left)) is not None:
            return connection
        if not _start(folder):
            time.sleep(_RETRY_SECONDS)
    raise RiffdError(f"the relay's process does not answer; end the process whose id is in {folder / LOCK_NAME}")


def _connect(folder: Path, seconds: float) -> socket.socket | None:
    """A relay that is exiting may still accept a connection, so only its greeting counts."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        with suppress(FileNotFoundError, ConnectionError, TimeoutError, BlockingIOError):
            with system.socket_address(folder / SOCKET_NAME) as address:
                connection.connect(address)
            if connection.recv(1, socket.MSG_PEEK):
                connection.settimeout(None)
                return connection.dup()
    return None


def _start(folder: Path) -> bool:
    """Start the relay's process, which inherits the lock and the listening socket. Return False if one has the lock."""
    durable.make_private_folder(folder)
    with durable.opened(folder / LOCK_NAME, os.O_RDWR | os.O_CREAT) as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        durable.remove(folder / SOCKET_NAME)
        with system.socket_address(folder / SOCKET_NAME) as address:
            listener.bind(address)
        os.chmod(folder / SOCKET_NAME, 0o600)
        listener.listen(128)
        descriptors = (lock, listener.fileno())
        started = subprocess.run(
            [sys.executable, "-P", "-m", "riffd.surreal.relay_host", folder.absolute(), *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            pass_fds=descriptors,
            start_new_session=True,
        )
    if started.returncode:
        cause = started.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RiffdError(f"the relay's process {describe_exit(started.returncode)}{cause and f': {cause}'}")
    return True


def bridge(folder: Path) -> None:
    """Copy between the relay and this process's stdin and stdout, until either side closes."""
    connection = attach(folder)

    def forward_requests() -> None:
        with suppress(OSError):
            while data := os.read(0, _COPY_BYTES):
                connection.sendall(data)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=forward_requests, daemon=True).start()
    with suppress(OSError):
        while data := connection.recv(_COPY_BYTES):
            durable.write_all(1, data)
