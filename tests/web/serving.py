"""The dashboard in the test's own process, and as the real command."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import anyio
import httpx
import uvicorn

from riffd.storage.load_settings import load_settings
from riffd.web.app import create_app
from tests import facade
from tests.facade import open_service
from tests.home import RIFFD

TOKEN = "sesame"


async def sync(**settings):
    async with open_service(load_settings(**settings), "command") as service:
        await service.catch_up()
        await service.store.flush()


@asynccontextmanager
async def visiting():
    """A client that has the token. The app is started and stopped as a server would."""
    app = create_app(TOKEN)
    to_app, received = anyio.create_memory_object_stream(1)
    sent, from_app = anyio.create_memory_object_stream(1)
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with to_app, received, sent, from_app, anyio.create_task_group() as tasks:
        tasks.start_soon(app, {"type": "lifespan"}, received.receive, sent.send)
        await to_app.send({"type": "lifespan.startup"})
        await from_app.receive()
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://127.0.0.1", headers=headers
        ) as client:
            yield client
        await to_app.send({"type": "lifespan.shutdown"})


class Site:
    """The dashboard on a port. Playwright has the main thread's event loop, so riffd runs on other threads."""

    def __init__(self, port, threads):
        self._port, self._threads = port, threads

    def url(self, path="/"):
        return f"http://127.0.0.1:{self._port}{path}{'&' if '?' in path else '?'}token={TOKEN}"

    def sync(self, **settings):
        """As `riffd run --once`."""
        self._threads.submit(anyio.run, partial(sync, **settings)).result()

    def ask(self, operation, **arguments):
        """As a command does."""
        return self._threads.submit(facade.ask, operation, **arguments).result()


@contextmanager
def serving():
    server = uvicorn.Server(uvicorn.Config(create_app(TOKEN), log_config=None, ws="none", timeout_graceful_shutdown=3))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        running = threads.submit(server.run, [listener])
        try:
            yield Site(listener.getsockname()[1], threads)
        finally:
            server.should_exit = True
            running.result()


def start_dashboard(home):
    """Returns the process, and the first line that it prints."""
    process = home.spawn([RIFFD, "dashboard", "--no-open", "--port", "0"], stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline().strip()
