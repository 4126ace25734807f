"""Keeps a sync group with unfinished erasures as a fixture. Run it once, in a checkout of the release 041d2cb:

    PYTHONPATH=. .venv/bin/python -B -P THIS_FILE OUT

The archive holds the server's rows and the homes of both machines, with the group's made-up key.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import anyio
import cbor2

from tests.features.sync.machines import Engine, Group, run
from tests.old_data import EXAMPLE_HOME, anonymous

ROOT = EXAMPLE_HOME / "erasures"
SECRET = "sk-made-up-4Fh8Kd2Ws6Yb0Gn3Tq7Vc1Mx5"
UNSENT = "b0000000-0000-4000-8000-000000000001"
REDACTED = "c0000000-0000-4000-8000-000000000001"
LIFTED_ON = {
    "a1000000-0000-4000-8000-000000000001": ("laptop", "desktop"),
    "a2000000-0000-4000-8000-000000000002": ("laptop",),
    "a3000000-0000-4000-8000-000000000003": ("desktop",),
}
"""The laptop forgot each of these sessions, the desktop applied that, and then these machines lifted it."""


async def archived_sessions(machine):
    return {each["id"]: each for each in (await machine.ask("sessions"))["sessions"]}


async def _forget_and_lift(machines):
    laptop, desktop = machines.values()
    for session in LIFTED_ON:
        await laptop.ask("forget", session=session, cwd="/")
    await run(laptop, desktop, laptop)
    for machine in machines.values():
        assert LIFTED_ON.keys().isdisjoint(await archived_sessions(machine))
    for session, names in LIFTED_ON.items():
        for name in names:
            await machines[name].ask("lift", session=session, cwd="/")
        await run(laptop, desktop, laptop)
        writer = machines[names[0]]
        writer.talk(f"later_{session[:2]}", writer.path(session))
    await run(laptop, desktop, laptop)
    for session, names in LIFTED_ON.items():
        for name in names:
            machines[name].path(session).unlink()
    await run(laptop, desktop, laptop)
    for session, names in LIFTED_ON.items():
        for name in names:
            assert (await archived_sessions(machines[name]))[session]["archive_only"]


async def _fill(group):
    machines = {name: await group.add(name) for name in ("laptop", "desktop")}
    laptop, desktop = machines.values()
    for session in LIFTED_ON:
        laptop.talk(f"first_{session[:2]}", laptop.path(session))
    laptop.talk("private", laptop.path(UNSENT))
    laptop.talk(SECRET, laptop.path(REDACTED))
    await run(laptop, desktop, laptop)
    await _forget_and_lift(machines)
    assert (await laptop.ask("redact", secret=SECRET))["awaited_machines"] == ["desktop"]
    laptop.link.is_down = True
    assert (await laptop.ask("forget", session=UNSENT, cwd="/"))["synced"] is False
    assert UNSENT in await archived_sessions(desktop)
    assert SECRET in desktop.path(REDACTED).read_text()


def _unbind(data):
    """A data folder that knows where it was made would take itself for a copy once it is unpacked."""
    formats = json.loads((data / "format.json").read_text())
    del formats["place"]
    (data / "format.json").write_text(json.dumps(formats))
    (data / "format.spare.json").unlink()


async def main(out):
    ROOT.mkdir(parents=True)
    try:
        group = Group(ROOT, await Engine().start())
        await _fill(group)
        (ROOT / "server.cbor").write_bytes(cbor2.dumps({"rows": await group.engine.snapshot()}))
        await group.aclose()
        for machine in group.machines:
            _unbind(machine.home.data)
        with tarfile.open(out, "x:gz") as packed:
            for path in sorted(ROOT.iterdir()):
                packed.add(path, path.name, filter=anonymous)
    finally:
        remove_root()


def remove_root():
    shutil.rmtree(ROOT, ignore_errors=True)
    if EXAMPLE_HOME.exists() and not any(EXAMPLE_HOME.iterdir()):
        EXAMPLE_HOME.rmdir()


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
