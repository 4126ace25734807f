"""Data that an earlier release stored opens whole, and data from a later one is left alone."""

import json
import subprocess

import pytest

from riffd.base.errors import RiffdError
from riffd.storage.data_folder import FORMATS
from tests.acting import about, problems, repair_id
from tests.builder import broken_chain, killed_in_a_call, turns
from tests.facade import perform
from tests.old_data import FOLDER

COUNTS = "[count(SELECT 1 FROM session), count(SELECT 1 FROM message), count(SELECT 1 FROM repair)]"


def test_the_current_formats_have_a_fixture():
    assert (FOLDER / "journal{journal}-archive{archive}-schema{schema}.tar.gz".format(**FORMATS)).exists()


@pytest.mark.parametrize("packed", sorted(FOLDER.glob("*.tar.gz")), ids=lambda path: path.name)
async def test_a_released_format_opens_whole(home, start_service, packed):
    home.data.parent.mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xzf", packed, "-C", home.data.parent], check=True)
    service = await start_service(host="example", database={"message_days": "all"})
    assert await service.database.select(COUNTS) == [3, 32, 4]
    trail = (await perform(service, "repairs", {}))["repairs"]
    assert [(each["kind"], *each["rules"]) for each in trail] == [
        ("undo", "missing-result"),
        ("repair", "missing-result"),
        *[("repair", "broken-chain")] * 2,
    ]
    for number, (session, options, expected) in enumerate(
        [
            ("repaired", {"version": 1}, broken_chain()),
            ("repaired", {"from_database": True}, turns()),
            ("undone", {}, killed_in_a_call()),
            ("deleted", {}, turns(2)),
        ]
    ):
        await about(service, "export", session, output=str(home.path / str(number)), **options)
        assert (home.path / str(number)).read_bytes() == bytes(expected)
    await repair_id(service, home.write(broken_chain()))
    assert await problems(service) == []


@pytest.mark.parametrize("part", [*FORMATS, "a journal entry"])
async def test_data_from_a_newer_release_is_refused_untouched(home, start_service, part):
    await repair_id(await start_service(), home.write(broken_chain()))
    await start_service(close=True)
    formats = home.data / "format.json"
    if part in FORMATS:
        formats.write_text(json.dumps({**json.loads(formats.read_text()), part: FORMATS[part] + 1}))
    else:
        for journal in home.data.glob("journal*.jsonl"):
            journal.write_bytes(journal.read_bytes().replace(b'{"v":1', b'{"v":99'))

    def stored():
        return {path: path.read_bytes() for path in home.data.rglob("*") if path.is_file() and path.name != "lock"}

    before = stored()
    with pytest.raises(RiffdError, match="newer riffd"):
        await start_service()
    assert stored() == before


async def test_a_newer_format_in_one_copy_of_the_journal_is_damage(home, start_service):
    await repair_id(await start_service(), home.write(broken_chain()))
    await start_service(close=True)
    intact = (journal := home.data / "journal.jsonl").read_bytes()
    journal.write_bytes(intact.replace(b'{"v":1', b'{"v":99'))
    (problem,) = await problems(await start_service())
    assert f"{journal} was damaged" in problem
    assert journal.read_bytes() == intact
