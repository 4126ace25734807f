import re
from random import Random

import pytest

from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.mcp.asking import archive, asking


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_each_agents_session_is_listed_found_read_and_explained(home, start_service, subject):
    for each in SUBJECTS.values():
        each.place(home.path, each.healthy(Random(each.name)))
    prompt = re.search(rb"USER_\d+", subject.healthy(Random(subject.name)))[0].decode()
    await archive(start_service)
    async with asking(str(PROJECT)) as ask:
        (listed,) = (await ask("list", agent=subject.name))["sessions"]
        (found,) = (await ask("search", query=prompt, role="user", agent=subject.name))["sessions"]
        assert found["key"] == listed["key"]
        assert prompt in await ask.text("read", **found["hits"][0]["read"])
        assert (await ask("explain", session=listed["session"]))["agent"] == subject.name
