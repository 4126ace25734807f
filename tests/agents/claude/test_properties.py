"""What holds for Claude Code beyond the properties that every agent has."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.agents.claude.checker import ClaudeChecker
from riffd.agents.claude.conversation import Conversation
from riffd.base.source import BytesSource
from riffd.transcript.issues import run_rules
from tests.damage import FAULTS, REPORTED_FAULTS, healthy_conversation, plant
from tests.home import PUBLIC
from tests.judging import INSPECTOR, api_faults, fixed, loaded, needs_public, report, rules_in, texts_in

seeds = st.integers(0, 2**32).map(random.Random)
faults = st.lists(st.sampled_from(sorted(FAULTS)), min_size=1, max_size=3)


def check_repair(healthy, victim):
    damaged = bytes(victim)
    safely, wholly = fixed(damaged), fixed(damaged, unsafe=True)
    assert all(issue.fix == "unsafe" for issue in report(safely).issues), victim.planted
    assert set(rules_in(safely)) <= set(rules_in(damaged))
    assert rules_in(wholly) == [], victim.planted
    assert fixed(safely) == safely
    assert fixed(wholly, unsafe=True) == wholly
    assert api_faults(wholly) == [], victim.planted
    may_be_rewind = any(issue.risk == "may_be_rewind" for issue in report(safely).issues)
    for repaired in (wholly,) if may_be_rewind else (safely, wholly):
        said = "\n".join(texts_in(loaded(repaired)))
        assert [text for text in victim.surviving_texts(healthy) if text not in said] == [], victim.planted


@settings(max_examples=200)
@given(seeds, faults)
def test_safe_fixes_alone_bring_back_all_but_what_may_be_a_rewind(random, names):
    healthy = bytes(healthy_conversation(random))
    check_repair(healthy, plant(healthy, names, random))


@settings(max_examples=200)
@given(seeds, st.sampled_from(sorted(REPORTED_FAULTS)), st.lists(st.sampled_from(sorted(FAULTS)), max_size=1))
def test_a_reported_fault_is_repaired_wherever_it_is_and_beside_another(random, name, others):
    healthy = bytes(healthy_conversation(random))
    check_repair(healthy, plant(healthy, [name, *others], random))


@settings(max_examples=200)
@given(seeds, faults)
def test_the_fast_path_hides_no_issue_at_any_moment(random, names):
    data = bytes(plant(healthy_conversation(random), names, random))
    detector, position = ClaudeChecker(INSPECTOR.rules), 0
    while position < len(data):
        size = random.choice([1, 7, 300, 2000])
        detector.session.feed(data[position : position + size])
        position += size
        so_far = BytesSource(data[:position])
        running = detector.check(so_far, live=True, quick=True)
        assert (
            running.foreign
            or running.issues == run_rules(INSPECTOR.rules, Conversation(detector.session, so_far, live=True)).issues
        )


@settings(max_examples=300)
@given(seeds, faults)
def test_no_fault_of_pairing_hides_in_a_transcript_that_read_as_plain(random, names):
    lines = bytes(plant(healthy_conversation(random), names, random)).splitlines(keepends=True)
    source = BytesSource(b"".join(lines[: random.randint(1, len(lines))]))
    found = (checker := INSPECTOR.read(source)).check(source).issues
    checker.session.fast_path.was_ever_disturbed = True
    assert checker.check(source).issues == found


@needs_public
def test_the_public_transcripts_raise_nothing():
    assert {path.name: found for path in PUBLIC.rglob("*.jsonl") if (found := rules_in(path.read_bytes()))} == {}


@needs_public
@pytest.mark.parametrize("name", [*sorted(FAULTS), *sorted(REPORTED_FAULTS)])
@pytest.mark.slow
def test_faults_planted_in_public_transcripts_alone_and_in_threes_are_repaired(name):
    rng = random.Random(name)
    sessions = [p for p in sorted(PUBLIC.rglob("*.jsonl")) if "agent-" not in p.name and 20e3 < p.stat().st_size < 6e5]
    for path in rng.sample(sessions, 3):
        healthy = path.read_bytes()
        for names in ([name], [name, *rng.sample(sorted(FAULTS), 2)]):
            check_repair(healthy, plant(healthy, names, rng))
