"""Holds every rule of every agent to the promises, on the fixture that has its name."""

import re

import pytest

from riffd.base.source import BytesSource
from riffd.transcript.reading import records_in
from tests.acting import fix, undo
from tests.agents.subjects import SUBJECTS
from tests.judging import unreadable_after
from tests.rule_fixtures import CASES, fixture_of, inspector_for, issues_of, path_of, repaired, snapshot_of


def each_rule(wanted=lambda rule: True, *, with_a_past=True):
    cases = {
        name: (agent, rule)
        for name, (agent, rule) in CASES.items()
        if wanted(rule) and (with_a_past or not path_of(agent.name, rule.name, ".archived.jsonl").exists())
    }
    return pytest.mark.parametrize(("agent", "rule"), cases.values(), ids=cases)


def fixed(agent, rule, data):
    result = repaired(agent, rule, data)
    return result.read(0, result.size)


def title_of(agent, rule, data):
    return inspector_for(agent, rule).read(source := BytesSource(data)).summarise(source).title


@each_rule()
def test_it_finds_just_its_issue_and_quotes_no_conversation(agent, rule):
    data = fixture_of(agent.name, rule.name)
    (issue,) = issues_of(agent, rule, data)
    assert issue.rule == rule.name
    assert issue.severity in rule.severities
    assert issue.risk in (None, *rule.risks)
    assert (issue.fix is None) == (rule.fix is None)
    said = " ".join(record.text for _, record in records_in(agent.records, BytesSource(data)))
    assert [
        marker for marker in re.findall(r"[A-Z]+_\w+", said) if marker in f"{issue.message}{issue.fix_summary}"
    ] == []


@each_rule(lambda rule: rule.fix)
def test_its_fix_leaves_no_issue_keeps_the_content_and_is_final(agent, rule):
    result = fixed(agent, rule, data := fixture_of(agent.name, rule.name))
    assert issues_of(agent, rule, result) == ()
    assert fixed(agent, rule, result) == result
    assert title_of(agent, rule, result) == title_of(agent, rule, data)
    if issues_of(agent, rule, data)[0].fix == "safe":
        lost = SUBJECTS[agent.name].lost(data, result) if agent.name in SUBJECTS else unreadable_after(data, result)
        assert not lost, "a safe fix lost content"


@each_rule(with_a_past=False)
def test_any_split_of_the_bytes_gives_the_same_issue(agent, rule):
    data, checker = fixture_of(agent.name, rule.name), agent.format.checker(inspector_for(agent, rule).rules)
    for start in range(0, len(data), step := len(data) // 97 + 1):
        checker.feed(data[start : start + step])
    assert checker.check(BytesSource(data)).issues == issues_of(agent, rule, data)


@each_rule(lambda rule: rule.fix)
async def test_undo_gives_back_every_byte(home, start_service, agent, rule):
    data = fixture_of(agent.name, rule.name)
    if agent.name in SUBJECTS:
        path = SUBJECTS[agent.name].place(home.path, data)
    else:
        (path := agent.layout.folders()[0] / "project" / "session.jsonl").parent.mkdir(parents=True)
        path.write_bytes(data)
    (repair,) = (await fix(service := await start_service(), path, unsafe=True, duplicates=rule.on_request))["repairs"]
    assert path.read_bytes() == fixed(agent, rule, data)
    await undo(service, repair["id"])
    assert path.read_bytes() == data


@each_rule()
def test_its_issue_and_diff_are_those_of_the_snapshot(agent, rule):
    if not (snapshot := path_of(agent.name, rule.name, ".snapshot")).exists():
        pytest.skip("`make generated` writes its first snapshot")
    assert snapshot_of(agent, rule) == snapshot.read_text(), "if that is meant, `make generated` writes it anew"
