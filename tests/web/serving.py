"""The dashboard in the test's own process, and as the real command."""

import subprocess
from contextlib import asynccontextmanager

import anyio
import httpx

from riffd.service.service import open_service
from riffd.sessions.configured import load_settings
from riffd.web.app import create_app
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


def start_dashboard(home):
    """Returns the process, and the first line that it prints."""
    process = home.spawn([RIFFD, "dashboard", "--no-open", "--port", "0"], stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline().strip()
