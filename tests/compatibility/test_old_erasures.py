"""Erasures that the release 041d2cb began end as they should after an upgrade. `old_erasures.py` made the fixture."""

import fcntl
import os
import subprocess

import cbor2
import pytest

from riffd.base.durable import opened
from tests.compatibility.old_erasures import LIFTED_ON, REDACTED, ROOT, SECRET, UNSENT, archived_sessions, remove_root
from tests.features.erase.searching import holders
from tests.features.sync.machines import Engine, Group, run
from tests.home import FIXTURES

pytestmark = pytest.mark.slow

PACKED = FIXTURES / "releases" / "041d2cb" / "erasures.tar.gz"
# With the default, a pending redaction would expire as the fixture grows older.
SETTINGS = {"sync": {"keep_days": 36500}}


@pytest.fixture
def unpacked():
    """A journal names files by their absolute paths, so the homes go back where they were, for one test at a time."""
    with opened(ROOT.parents[1].resolve(), os.O_RDONLY) as lock:  # A lock file would belong to its first user.
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove_root()
        ROOT.mkdir(parents=True)
        subprocess.run(["tar", "--no-same-owner", "-xzf", PACKED, "-C", ROOT], check=True)
        yield ROOT
        remove_root()


@pytest.fixture
async def machines(unpacked):
    group = Group(unpacked, await Engine().start())
    rows = cbor2.loads((unpacked / "server.cbor").read_bytes())["rows"]
    for table in rows:
        await group.engine.run(f"DEFINE TABLE {table}")
    await group.engine.go_back_to(rows)
    await group.engine.run("UPDATE sync_card, sync_piece SET at = time::unix()")  # Or they would have expired.
    yield {name: await group.machine(name, **SETTINGS) for name in ("laptop", "desktop")}
    await group.aclose()


async def settle(machines):
    await run(*list(machines.values()) * 3)


async def exported(machine, session, folder):
    if session not in await archived_sessions(machine):
        return ""
    output = folder / f"{machine.name}-{session}.jsonl"
    await machine.ask("export", session=session, cwd="/", output=str(output))
    return output.read_text()


@pytest.mark.parametrize(
    "losing_state", [(), ("laptop",), ("desktop",), ("laptop", "desktop")], ids=lambda names: "+".join(names) or "none"
)
async def test_a_lifted_forget_is_not_applied_again(machines, losing_state, tmp_path):
    await run(*machines.values())
    for name in losing_state:
        await machines[name].lose_sync_state()
    await settle(machines)

    lost = [
        (name, session)
        for session, names in LIFTED_ON.items()
        for name in names
        if f"SAY_later_{session[:2]}." not in await exported(machines[name], session, tmp_path)
    ]
    assert lost == []
    for name, machine in machines.items():
        still_forgotten = {session for session, names in LIFTED_ON.items() if name not in names}
        assert still_forgotten.isdisjoint(await archived_sessions(machine))
        assert (await machine.ask("status"))["sync"]["warnings"] == []


async def test_a_forget_that_was_never_sent_reaches_the_other_machine(machines):
    assert UNSENT in await archived_sessions(machines["desktop"])

    await settle(machines)

    for machine in machines.values():
        assert UNSENT not in await archived_sessions(machine)
        assert holders(machine.home.data, "SAY_private") == []


async def test_a_pending_redaction_reaches_the_other_machine(machines):
    desktop = machines["desktop"]
    assert SECRET in desktop.path(REDACTED).read_text()

    await settle(machines)

    assert "SAY_[REDACTED]" in desktop.path(REDACTED).read_text()
    for machine in machines.values():
        assert holders(machine.home.path, SECRET) == []


async def test_no_erasure_stays_pending_and_both_data_folders_verify(machines):
    await settle(machines)

    for machine in machines.values():
        assert (await machine.ask("status"))["erasures"] == []
        assert (await machine.ask("verify"))["problems"] == []
