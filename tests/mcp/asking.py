"""The official MCP client, and homes with something to ask about."""

import json
import uuid
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from riffd.mcp.answers import MAX_BYTES
from riffd.mcp.server import create_server
from tests.builder import Transcript
from tests.home import RIFFD

PROJECT = "/home/dev/app"


class Asker:
    def __init__(self, client):
        self.client = client

    async def _call(self, tool, arguments, is_error):
        outcome = await self.client.call_tool(f"{tool}_session{'s' * (tool in ('search', 'list'))}", arguments)
        (block,) = outcome.content
        assert outcome.is_error == is_error, block.text
        assert len(block.text.encode()) <= MAX_BYTES
        return block.text

    async def text(self, tool, **arguments):
        return await self._call(tool, arguments, False)

    async def error(self, tool, **arguments):
        return await self._call(tool, arguments, True)

    async def __call__(self, tool, **arguments):
        return json.loads(await self.text(tool, **arguments))

    async def every(self, tool, items, **arguments):
        """The items of all pages."""
        found, offset = [], 0
        while offset is not None:
            page = await self(tool, offset=offset, **arguments)
            found, offset = found + page[items], page["next_offset"]
        return found


@asynccontextmanager
async def asking(project=PROJECT):
    async with Client(create_server(project)) as client:
        yield Asker(client)


@asynccontextmanager
async def asking_the_command(home, *arguments, cwd):
    command = StdioServerParameters(command=str(RIFFD), args=["mcp", *arguments], env=home.environment, cwd=cwd)
    async with Client(command) as client:
        yield Asker(client)


def said(home, prompt, reply="Done", project=PROJECT, **options):
    transcript = Transcript(session := str(uuid.uuid4()), cwd=str(project))
    transcript.user(prompt)
    transcript.assistant(reply)
    folder = "".join(c if c.isalnum() else "-" for c in str(project))
    return home.write(transcript, f"../{folder}/{session}.jsonl", **options).resolve()


async def archive(start_service, *, indexed=False):
    """As `riffd run --once` leaves it, but with no repairs."""
    service = await start_service()
    await service.backlog.read_everything()
    if indexed:
        await service.search.catch_up()
    await start_service(close=True)
