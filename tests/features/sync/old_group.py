"""Keeps a group of the current sync format as a fixture: `python -m tests.features.sync.old_group`.

It holds the server's rows, the group's made-up key, and the home of one machine.
"""

import json
import shutil
import tarfile
from pathlib import Path

import anyio
import cbor2

from riffd.features.sync.key import FORMAT
from tests.features.sync.machines import Engine, Group, run
from tests.home import FIXTURES
from tests.old_data import EXAMPLE_HOME, anonymous

FOLDER = FIXTURES / "sync"
FORGOTTEN = "5e551010-0000-4000-8000-0000000000f0"


async def _fill(group):
    a, b = await group.add("a"), await group.add("b")
    a.talk("first")
    a.talk("private", a.path(FORGOTTEN))
    a.write(a.path().with_suffix("") / "tool-results" / "b1.txt", "OUTPUT")
    await run(a, b)
    b.talk("repaired", is_broken=True)
    await b.ask("forget", session=FORGOTTEN, cwd="/")
    await run(b, a, b)
    assert a.path().read_bytes() == b.path().read_bytes()
    return a


def _unbind(data: Path):
    """A folder that knows where it was made would take itself for a copy, and start afresh."""
    formats = json.loads((data / "format.json").read_text())
    del formats["place"]
    (data / "format.json").write_text(json.dumps(formats))
    (data / "format.spare.json").unlink()


async def main():
    EXAMPLE_HOME.mkdir()
    try:
        group = Group(EXAMPLE_HOME, await Engine().start())
        a = await _fill(group)
        server = EXAMPLE_HOME / "server.cbor"
        server.write_bytes(cbor2.dumps({"key": group.key, "rows": await group.engine.snapshot()}))
        await group.aclose()
        _unbind(a.home.data)
        FOLDER.mkdir(exist_ok=True)
        with tarfile.open(FOLDER / f"sync{FORMAT}.tar.gz", "x:gz") as packed:
            for path in (server, a.home.path):
                packed.add(path, path.name, filter=anonymous)
    finally:
        shutil.rmtree(EXAMPLE_HOME)


if __name__ == "__main__":
    anyio.run(main)
