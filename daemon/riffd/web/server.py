"""Serves the dashboard on the loopback address."""

import errno
import secrets
import socket
from collections.abc import Callable

import uvicorn

from riffd.base.errors import RiffdError
from riffd.web.app import create_app

HOST = "127.0.0.1"
USUAL_PORT = 7433
_SHUTDOWN_SECONDS = 3


def serve(port: int | None, on_ready: Callable[[str], None], demo_program: str | None = None) -> None:
    """Serve until a signal arrives. `on_ready` gets the URL once connections are accepted."""
    token = secrets.token_urlsafe(24)
    # The access log is off, since each URL holds the token and may hold a search query.
    config = uvicorn.Config(
        create_app(token, demo_program),
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    with _listen(port) as listener:
        on_ready(f"http://{HOST}:{listener.getsockname()[1]}/?token={token}")
        uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    """Without a `port`, use the default one, or any free one if that is busy."""
    try:
        listener = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = {errno.EADDRINUSE: "is already in use", errno.EACCES: "needs privileges"}.get(error.errno or 0)
        advice = "choose another with --port, or leave --port out for a free one"
        raise RiffdError(f"port {port} of {HOST} {cause or f'cannot be opened ({error.strerror})'}; {advice}") from None
    # Connections inherit this option. Without it, a response's body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
