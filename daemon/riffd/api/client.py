"""How a command reaches an operation: through the daemon, or else by doing it under the lock.

Asking the daemon imports none of the service, which keeps `riffd status` quick.
"""

import atexit
import gc
import json
import select
import socket
from typing import Any

from riffd import hook, paths, system
from riffd.errors import RiffdError

# Any other operation may take as long as its transcript is large.
_PATIENCE_SECONDS = {"status": 10, "pulse": 10, "metrics": 30}
_SECONDS_BETWEEN_PULSES = 5


class NoDaemonError(RiffdError):
    pass


class HungDaemonError(RiffdError):
    def __init__(self) -> None:
        super().__init__("the daemon is running but does not answer; try restarting it")


def ask(operation: str, **arguments: object) -> Any:
    try:
        return ask_daemon(operation, **arguments)
    except NoDaemonError:
        gc.set_threshold(100_000)  # The imports and the catalog are many objects, and no garbage.
        atexit.register(gc.freeze)  # Nor need they be looked through on the way out.
        from riffd.api.standalone import ask_once
    return ask_once(operation, arguments)


def ask_daemon(operation: str, **arguments: object) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS.get(operation))
        try:
            with system.socket_address(paths.data_folder() / hook.SOCKET_NAME) as address:
                connection.connect(address)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise NoDaemonError("the daemon is not running") from None
        except BlockingIOError:  # So many have asked in vain that its queue is full.
            raise HungDaemonError from None
        try:
            connection.sendall(json.dumps({"operation": operation, "arguments": arguments}).encode() + b"\n")
            while operation.endswith("_page") and not select.select([connection], [], [], _SECONDS_BETWEEN_PULSES)[0]:
                ask_daemon("pulse")  # A page may take long, but only while the daemon shows signs of life.
            with connection.makefile("rb") as replies:
                if "bytes" in (reply := json.loads(replies.readline())):
                    reply["result"] = replies.read(reply["bytes"])
                    if len(reply["result"]) < reply["bytes"]:
                        raise ConnectionError
        except TimeoutError:
            raise HungDaemonError from None
        except (ConnectionError, ValueError):
            raise RiffdError("the daemon stopped before it answered; `riffd repairs` shows what was done") from None
    if "error" in reply:
        raise RiffdError(reply["error"])
    return reply["result"]
