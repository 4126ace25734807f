"""Operations on an in-process service, as commands would ask for them."""

import tempfile
from pathlib import Path

from tests.facade import perform
from tests.home import FULL_SIZE as FULL_SIZE


async def fix(service, path, **options):
    return await perform(service, "fix", {"targets": [str(path)], "cwd": "/", **options})


async def repair_id(service, path):
    return (await fix(service, path, unsafe=True))["repairs"][0]["id"]


async def undo(service, repair):
    return await perform(service, "undo", {"repair_id": repair})


async def query(service, statements):
    return await perform(service, "query", {"statements": statements})


async def about(service, operation, session, **options):
    return await perform(service, operation, {"session": str(session), "cwd": "/", **options})


async def exported(service, session, **options):
    with tempfile.TemporaryDirectory() as folder:
        return Path((await about(service, "export", session, output=f"{folder}/copy", **options))["path"]).read_bytes()


async def problems(service):
    return [problem["message"] for problem in (await perform(service, "verify", {}))["problems"]]


async def status(service):
    return await perform(service, "status", {})


def append(path, data):
    with path.open("ab") as file:
        file.write(bytes(data))
