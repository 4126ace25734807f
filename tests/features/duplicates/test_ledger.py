"""The first release kept a ledger of duplicates beside the journal."""

import json
import shutil

import pytest

from riffd.storage.journal import Journal
from tests.acting import problems
from tests.facade import perform
from tests.home import FIXTURES


@pytest.fixture
def released(home):
    """One session of which the release logged two duplicates, and resolved one by a repair."""
    shutil.unpack_archive(FIXTURES / "released-ledger.tar.gz", home.data.parent, filter="data")
    return json.loads(next(home.data.glob("duplicates/*.json")).read_bytes())


@pytest.mark.parametrize("entries_before_a_crash", [None, 0, 1])
async def test_it_is_folded_into_the_journal(home, start_service, released, log, monkeypatch, entries_before_a_crash):
    if entries_before_a_crash is not None:
        record, allowed = Journal.record, iter(range(entries_before_a_crash))
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(Journal, "record", lambda *args: 1 / 0 if next(allowed, None) is None else record(*args))
            await start_service()
    service = await start_service(database={"message_days": "all"})
    found = (await perform(service, "duplicates", {"targets": [], "cwd": "/"}))["duplicates"]
    assert sorted(each["event_id"] for each in found) == sorted(released["logged"])
    assert [each["event_id"] for each in found if each["status"] == "resolved"] == list(released["resolved"])
    assert [line for line in log if "duplicate" in line] == []
    assert not (home.data / "duplicates").exists()
    assert await problems(service) == []


async def test_a_damaged_page_costs_only_a_second_announcement(home, start_service, released, log):
    next(home.data.glob("duplicates/*.json")).write_text("{")
    assert await problems(await start_service()) == []
    assert sum(line.startswith("WARNING duplicate") for line in log) == 1
