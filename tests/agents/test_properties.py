"""The promises, for every agent and all its rules at once, on generated conversations with generated damage."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes, plan_repair, safe_fixes
from tests.acting import FULL_SIZE, fix, undo
from tests.agents.subjects import SUBJECTS

pytestmark = pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
seeds = st.integers(0, 2**32).map(Random)
SCALE = 20 if FULL_SIZE else 1


def damaged(subject, random):
    return subject.plant(subject.healthy(random), random.choices(subject.faults, k=random.randint(1, 3)), random)


def issues_in(subject, data):
    report = subject.inspector.read(source := BytesSource(data)).check(source)
    assert report.failures == ()
    assert report.foreign is None
    return report.issues


def fixed(subject, data, choice):
    result = plan_repair(BytesSource(data), subject.inspector, choice).result
    return result.read(0, result.size)


@settings(max_examples=100 * SCALE)
@given(random=seeds)
def test_a_healthy_conversation_is_neither_flagged_nor_changed(subject, random):
    data = subject.healthy(random)
    assert subject.api_faults(data) == []
    assert issues_in(subject, data) == ()
    assert fixed(subject, data, all_fixes) == data


@settings(max_examples=50 * SCALE)
@given(random=seeds)
def test_a_healthy_conversation_raises_nothing_at_any_moment_while_it_is_written(subject, random):
    data, checker, size = subject.healthy(random), subject.agent.format.checker(subject.inspector.rules), 0
    for line in data.splitlines(keepends=True):
        for piece in (line[: (cut := random.randrange(len(line)))], line[cut:]):
            checker.feed(piece)
            size += len(piece)
            assert checker.check(BytesSource(data[:size]), live=True, quick=True).issues == ()


@settings(max_examples=100 * SCALE)
@given(random=seeds)
def test_any_split_of_the_bytes_gives_the_issues_of_a_full_check(subject, random):
    data, checker, size = damaged(subject, random).data, subject.agent.format.checker(subject.inspector.rules), 0
    while size < len(data):
        checker.feed(piece := data[size : size + random.choice([1, 7, 300, 2000])])
        size += len(piece)
        assert checker.check(BytesSource(data[:size]), live=True, quick=True).failures == ()
    assert checker.check(BytesSource(data)).issues == issues_in(subject, data)


@settings(max_examples=150 * SCALE)
@given(random=seeds)
def test_safe_fixes_add_no_issue_lose_no_content_and_are_final(subject, random):
    victim = damaged(subject, random)
    left = issues_in(subject, repaired := fixed(subject, victim.data, safe_fixes))
    assert [issue.rule for issue in left if issue.fix == "safe"] == [], victim.planted
    assert {issue.rule for issue in left} <= {issue.rule for issue in issues_in(subject, victim.data)}, victim.planted
    assert not subject.lost(victim.data, repaired), victim.planted
    assert fixed(subject, repaired, safe_fixes) == repaired, victim.planted


@settings(max_examples=150 * SCALE)
@given(random=seeds)
def test_after_every_fix_a_resume_is_accepted_and_sends_all_that_survived(subject, random):
    victim = damaged(subject, random)
    sent = subject.sent(repaired := fixed(subject, victim.data, all_fixes))
    assert [issue.rule for issue in issues_in(subject, repaired) if issue.fix] == [], victim.planted
    assert subject.api_faults(repaired) == [], victim.planted
    assert [text for text in victim.surviving if text not in sent] == [], victim.planted
    assert fixed(subject, repaired, all_fixes) == repaired, victim.planted


async def test_a_repair_keeps_the_mode_and_the_mtime_and_undo_gives_back_every_byte(subject, home, start_service):
    service, repaired = await start_service(), 0
    for seed in range(8 * SCALE):
        path = subject.place(home.path, damaged(subject, Random(seed)).data)
        path.chmod(0o640)
        data, status = path.read_bytes(), path.stat()
        for repair in (await fix(service, path, unsafe=True))["repairs"]:
            assert path.read_bytes() != data
            assert path.stat().st_mode == status.st_mode
            assert path.stat().st_mtime_ns == status.st_mtime_ns
            await undo(service, repair["id"])
            repaired += 1
        assert path.read_bytes() == data
    assert repaired >= 4
