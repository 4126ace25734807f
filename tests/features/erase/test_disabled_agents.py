import re
from random import Random

import pytest

from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import KEY, redact, started


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_a_disabled_agents_transcript_is_named_and_left_unchanged(home, start_service, subject):
    data = re.sub(rb"\b(USER_\w+)", rb"\1 " + KEY.encode(), subject.healthy(Random(0)))
    path = subject.place(home.path, data)
    done = await redact(await started(start_service, agents={"disabled": [subject.name]}))
    left = {file["path"]: file["left"] for file in done["other_files"]}
    assert "agents.disabled" in left[str(path)]
    assert path.read_bytes() == data
