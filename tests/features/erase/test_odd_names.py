"""A transcript whose file name is not UTF-8."""

import os

from riffd.storage.redaction_jobs import RedactionJobs
from tests.features.erase.searching import KEY, covered, leaky, redact
from tests.home import wait_for

NAME = os.fsdecode(b"caf\xe9.jsonl")


def test_status_names_it(home):
    home.write(leaky(), NAME)
    home.daemon()
    wait_for(lambda: "its name is not UTF-8" in " ".join(home.riffd("status").out.split()))
    assert "caf" in home.riffd("status", "--json").out


def test_the_command_redacts_it(home):
    path = home.write(leaky(), NAME)
    assert home.riffd("redact", "--yes", stdin=KEY.encode()).code == 0
    assert path.read_bytes() == covered(leaky())


async def test_a_redaction_that_waits_for_it_is_saved_with_its_name(home, start_service):
    path = home.write(leaky(), NAME)
    path.touch()
    await redact(await start_service(quiet_seconds=3600))
    assert [list(order.waiting) for order in RedactionJobs(home.data)] == [[str(path)]]
