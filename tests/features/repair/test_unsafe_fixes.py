"""An unsafe fix is applied only on request, even if the same transcript gets a safe repair."""

import pytest

from tests.acting import fix
from tests.builder import turns
from tests.judging import report


@pytest.mark.parametrize("actor", ["daemon", "command"])
async def test_a_repair_leaves_the_issue_whose_fix_is_unsafe(home, start_service, actor):
    transcript = turns(1)
    transcript.assistant("DONE_2", tokens=90_000)
    transcript.user("USER_3", parent="missing")
    transcript.assistant("DONE_3", tokens=20_000)
    assert [issue.fix for issue in report(transcript).issues] == ["unsafe"]
    service, path = await start_service(), home.write(b"\xef\xbb\xbf" + bytes(transcript))
    await (service.catch_up() if actor == "daemon" else fix(service, path))
    assert path.read_bytes() == bytes(transcript)
