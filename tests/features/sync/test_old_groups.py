"""What an earlier release put on the server, and remembered of it, is still understood."""

import subprocess

import cbor2
import pytest

from riffd.features.sync.key import FORMAT
from tests.acting import problems
from tests.features.sync.machines import SESSION, run
from tests.features.sync.old_group import FOLDER, FORGOTTEN


@pytest.fixture(params=sorted(FOLDER.glob("*.tar.gz")), ids=lambda path: path.name)
async def old_group(request, group, tmp_path):
    subprocess.run(["tar", "--no-same-owner", "-xzf", request.param, "-C", tmp_path], check=True)
    server = cbor2.loads((tmp_path / "server.cbor").read_bytes())
    for table in server["rows"]:
        await group.engine.run(f"DEFINE TABLE {table}")
    await group.engine.go_back_to(server["rows"])
    await group.engine.run("UPDATE sync_card, sync_piece SET at = time::unix()")  # Or they would have expired.
    group.key = server["key"]
    return group


def transcript_of(machine):
    (path,) = machine.home.projects.glob(f"*/{SESSION}.jsonl")
    return path


def test_the_current_format_has_a_fixture():
    assert (FOLDER / f"sync{FORMAT}.tar.gz").exists()


async def test_a_new_machine_takes_all_from_the_old_rows(old_group, tmp_path):
    (original,) = (tmp_path / "user-a").glob(f".claude/projects/*/{SESSION}.jsonl")
    await run(new := await old_group.add("new"))
    assert transcript_of(new).read_bytes() == original.read_bytes()
    assert (transcript_of(new).with_suffix("") / "tool-results" / "b1.txt").read_text() == "OUTPUT"
    assert not new.path(FORGOTTEN).exists()
    assert new.problems == {}


async def test_an_old_machine_goes_on_as_itself(old_group):
    cards = {repr(row["id"]) for row in await old_group.engine.rows("sync_card")}
    old = await old_group.machine("a")
    old.talk("later", transcript_of(old))
    await run(old)
    assert {repr(row["id"]) for row in await old_group.engine.rows("sync_card")} == cards
    await run(new := await old_group.add("new"))
    assert transcript_of(new).read_bytes() == transcript_of(old).read_bytes()
    assert new.copies == []
    assert await problems(old.service) == []
