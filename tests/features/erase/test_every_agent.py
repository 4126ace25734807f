import re
from random import Random

import pytest

from tests.acting import FULL_SIZE, exported, problems, undo
from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import COVERED, KEY, holders, redact, started


@pytest.mark.parametrize("seed", range(20 if FULL_SIZE else 1))
@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_a_repaired_session_sends_the_same_without_it_and_can_be_undone(home, start_service, subject, seed):
    random = Random(seed)
    healthy = re.sub(rb"\b((?:USER|SAY|OUT)_\w+)", rb"\1 " + KEY.encode(), subject.healthy(random))
    path = subject.place(home.path, subject.plant(healthy, random.sample(subject.faults, 3), random).data)
    service = await started(start_service)
    repaired, issues = path.read_bytes(), service.catalog.at(str(path)).issues
    assert KEY in subject.sent(repaired)

    [session] = (await redact(service))["sessions"]

    assert session["agent"] == subject.name
    assert holders(home.path) == []
    assert subject.sent(path.read_bytes()) == subject.sent(repaired).replace(KEY, COVERED)
    assert [issue.rule for issue in service.catalog.at(str(path)).issues] == [issue.rule for issue in issues]
    assert await problems(service) == []
    for repair in list(reversed(service.journal.changes)):
        await undo(service, repair)
    assert (await exported(service, path, version=1)).startswith(path.read_bytes())
    assert holders(home.path) == []
