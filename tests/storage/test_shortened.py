"""A transcript that lacks what the archive holds is not called healthy."""

import pytest

from tests.acting import about, append
from tests.builder import line_of, turns
from tests.facade import perform

CUT = b"".join(map(line_of, turns(8).records[:4]))


async def rules_open(service):
    await service.catch_up()
    return [rule for each in (await perform(service, "status", {}))["waiting"] for rule in each["rules"]]


@pytest.fixture
async def archived(home, start_service):
    service, path = await start_service(), home.write(turns(8))
    await service.catch_up()
    return service, path


def test_every_command_says_so_and_how_to_get_the_rest(home):
    path = home.write(turns(8))
    home.riffd("run", "--once")
    path.write_bytes(CUT)
    advice = f"holds 36 messages that the transcript has lost. `riffd restore --version 1 --force {path}`"
    assert advice in home.riffd("explain", path).out
    assert advice in home.riffd("scan").out
    assert home.riffd("sessions", "--json").json["sessions"][0]["health"] == "loses_history"
    home.riffd("restore", "--version", 1, "--force", path)
    assert path.read_bytes() == bytes(turns(8))
    assert home.riffd("scan").code == 0


async def test_it_stays_an_issue_when_the_session_grows_past_its_old_length(archived, start_service):
    service, path = archived
    path.write_bytes(CUT)
    await service.catch_up()
    later = turns(0, session="other").turn(1, parent=turns(8).records[3])
    for number in range(2, 10):
        later.turn(number)
    append(path, bytes(later).replace(b'"t1"', b'"u1"'))
    assert await rules_open(await start_service()) == ["shortened-transcript"]


async def test_a_rewrite_that_was_seen_half_done_is_no_loss(archived):
    service, path = archived
    path.write_bytes(CUT)
    assert await rules_open(service) == ["shortened-transcript"]
    append(path, bytes(turns(8))[len(CUT) :])
    assert await rules_open(service) == []


async def test_a_response_that_the_client_took_back_is_no_loss(archived):
    service, path = archived
    path.write_bytes(b"".join(map(line_of, turns(8).records[:-1])))
    assert await rules_open(service) == []
    assert (await about(service, "explain", path))["issues"] == []
