"""Whatever a file holds, reading and checking it raise nothing."""

import json
from contextlib import suppress
from random import Random

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.base.source import BytesSource
from riffd.base.text import SURROGATE
from riffd.editing.plan import all_fixes, plan_repair
from riffd.transcript.agent import Inspector
from riffd.transcript.reading import records_in
from tests.acting import FULL_SIZE
from tests.agents.gemini.sessions import SESSIONS
from tests.agents.gemini.subject import SUBJECT

ODD = [None, 0, "", "\ud83d", "/", [], [None], ["x"], {}, [{}], [[]], True]


def with_an_odd_value(value, random):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not keys or random.random() < 0.15:
        return random.choice(ODD)
    key = random.choice(keys)
    value[key] = with_an_odd_value(value[key], random)
    if isinstance(value, dict) and random.random() < 0.1:
        del value[key]
    return value


def mangled(data, random):
    with suppress(ValueError):
        if data.startswith(b"{\n") and random.random() < 0.5:
            return json.dumps(with_an_odd_value(json.loads(data), random), indent=2).encode()
    lines = data.splitlines(keepends=True)
    for _ in range(random.randint(1, 6)):
        line = lines.pop(index := random.randrange(len(lines)))
        match random.randrange(6):
            case 0:
                index = random.randrange(len(lines))
            case 1:
                line = line[: random.randrange(len(line) + 1)]
            case _:
                with suppress(ValueError):
                    line = json.dumps(with_an_odd_value(json.loads(line), random)).encode() + b"\n"
        lines.insert(index, line)
    return b"".join(lines)


@settings(max_examples=6000 if FULL_SIZE else 300)
@given(name=st.sampled_from(sorted(SESSIONS)), random=st.integers(0, 2**32).map(Random))
def test_a_mangled_recording_is_read_checked_and_planned_for(name, random):
    agent, source = SUBJECT.agent, BytesSource(mangled(SESSIONS[name], random))
    inspector = Inspector(agent, agent.format.rules, "/nowhere/session-2026-01-01T00-00-290a418e.jsonl")
    assert (checker := inspector.read(source)).check(source).failures == ()
    assert msgspec.json.encode(checker.summarise(source))
    assert all(place.offset + place.size <= source.size for place in checker.outline(source).places)
    assert not SURROGATE.search("".join(record.text for _, record in records_in(agent.records, source)))
    assert [issue.rule for issue in plan_repair(source, inspector, all_fixes).remaining if issue.fix] == []
