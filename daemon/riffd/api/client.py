"""The client of the daemon's socket. It imports none of the daemon, which keeps commands quick."""

import json
import select
import socket
from typing import cast

import msgspec

from riffd.api.request import Request, Result
from riffd.api.requests import PulseRequest
from riffd.base import paths, system
from riffd.base.build import BUILD
from riffd.base.errors import RiffdError

# Any other operation may take as long as its transcript is large.
_PATIENCE_SECONDS = {"status": 10, "pulse": 10, "metrics": 30}
_SECONDS_BETWEEN_PULSES = 5
_ANSWERED_BY_ANY_BUILD = ("status", "pulse")


class NoDaemonError(RiffdError):
    pass


class HungDaemonError(RiffdError):
    def __init__(self) -> None:
        super().__init__("the daemon is running but does not answer; try restarting it")


class OutdatedDaemonError(RiffdError):
    def __init__(self) -> None:
        super().__init__(
            "the running daemon is another build of riffd than this command; restart the daemon, "
            "with `riffd service install --start` if it is a service"
        )


def ask_daemon(request: Request[Result]) -> Result:
    """A daemon of another build answers only the requests that report on it."""
    operation, arguments = request.name(), msgspec.to_builtins(request)
    if operation not in _ANSWERED_BY_ANY_BUILD:
        arguments["build"] = BUILD  # An earlier release rejects this argument, and so does nothing.
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS.get(operation))
        try:
            with system.socket_address(paths.data_folder() / paths.SOCKET_NAME) as address:
                connection.connect(address)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise NoDaemonError("the daemon is not running") from None
        except BlockingIOError:  # The socket's backlog is full of unanswered connections.
            raise HungDaemonError from None
        try:
            connection.sendall(json.dumps({"operation": operation, "arguments": arguments}).encode() + b"\n")
            while operation.endswith("_page") and not select.select([connection], [], [], _SECONDS_BETWEEN_PULSES)[0]:
                ask_daemon(PulseRequest())  # A page may take long, so wait as long as the daemon answers a pulse.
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
        is_outdated = operation not in _ANSWERED_BY_ANY_BUILD and not reply.get("is_current")
        raise OutdatedDaemonError if is_outdated else RiffdError(reply["error"])
    return cast(Result, reply["result"])
