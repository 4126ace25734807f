"""The recordings, and the relatives of their faults."""

import json

import pytest

from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes, plan_repair, safe_fixes
from riffd.transcript.agent import Inspector
from riffd.transcript.issues import Risk
from riffd.transcript.outline import LoadStatus
from tests.agents.gemini.builder import Session, line_of, turns
from tests.agents.gemini.sessions import BEYOND_REPAIR, DAMAGED, HEALTHY, SESSIONS
from tests.agents.gemini.subject import MARKER, SUBJECT

INSPECTOR = Inspector(SUBJECT.agent, SUBJECT.agent.format.rules, "/nowhere/session-2026-01-01T00-00-290a418e.jsonl")
TWO_TURNS = [f"{word}_{number}" for number in (1, 2) for word in ("USER", "SAY", "OUT", "DONE")]


def report_on(data, **options):
    report = INSPECTOR.read(source := BytesSource(data)).check(source, **options)
    assert report.failures == ()
    return report


def rules_of(data, **options):
    return [issue.rule.removeprefix("gemini-") for issue in report_on(data, **options).issues]


def repaired(data, choice=safe_fixes):
    result = plan_repair(BytesSource(data), INSPECTOR, choice).result
    return result.read(0, result.size)


def sent(data):
    assert SUBJECT.api_faults(data) == []
    return MARKER.findall(SUBJECT.sent(data))


def change(session, marker, edit):
    """Edits the last line that has the marker."""
    index = max(index for index, line in enumerate(session.lines) if marker in line)
    session.lines[index] = edit(session.lines[index])
    return session


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_recording_is_silent(name):
    assert rules_of(SESSIONS[name]) == []


@pytest.mark.parametrize(("name", "rule"), DAMAGED.items())
def test_a_damaged_recording_has_its_one_issue_and_a_safe_fix(name, rule):
    assert rules_of(data := SESSIONS[name]) == [rule]
    assert rules_of(result := repaired(data)) == []
    assert SUBJECT.api_faults(result) == []
    assert result.startswith(data) or name.startswith("legacy")


@pytest.mark.parametrize("name", BEYOND_REPAIR)
def test_a_torn_message_is_reported_and_left(name):
    assert rules_of(SESSIONS[name]) == ["torn-message"]
    assert repaired(SESSIONS[name], all_fixes) == SESSIONS[name]


@pytest.mark.parametrize("marker", [b"lastUpdated", b"scheduled"])
def test_a_torn_line_that_loses_nothing_is_silent(marker):
    assert rules_of(change(turns(), marker, lambda line: line[:45] + b"\n").data) == []


@pytest.mark.parametrize("name", ["torn_tail", "legacy_torn"])
def test_an_unfinished_end_is_left_to_a_live_client(name):
    assert rules_of(SESSIONS[name], live=True) == []


def test_a_torn_tail_gets_its_newline_before_a_fix():
    data = change(turns(2), b"USER_2", lambda line: b"\0" + line).data + b'{"$set":{"las'
    assert sent(repaired(data)) == TWO_TURNS


def test_a_new_header_leaves_the_date_that_the_sweep_goes_by():
    assert "lastUpdated" not in json.loads(repaired(SESSIONS["bom"]).splitlines()[-1])


@pytest.mark.parametrize("text", [b"\\ud83d", b"\xff\xfe"])
def test_text_that_only_javascript_reads_is_no_damage_and_hides_none(text):
    data = turns(2).data.replace(b"USER_2", b"USER_2 " + text)
    assert rules_of(data) == []
    assert sent(repaired(data.replace(b'"USER_2', b'"/ USER_2'))) == TWO_TURNS


@pytest.mark.parametrize("odd", [{"content": 5}, {"toolCalls": "x"}, {"content": [{"functionCall": 1}]}])
def test_a_message_of_an_unknown_shape_stops_any_judgement_of_the_conversation(odd):
    session = change(turns(), b"SAY_2", lambda line: line_of(json.loads(line) | odd))
    assert rules_of(session.data) == []


@pytest.mark.parametrize("data", [b"hello\nworld\n", b'{"id":"1","type":"user"}\n', b'{\n  "name": "x"\n}'])
def test_another_programs_file_is_foreign(data):
    assert report_on(data).foreign


def test_a_session_without_a_prompt_is_silent():
    assert rules_of(Session().data) == []


def test_a_command_that_got_no_answer_is_silent():
    (session := turns(1)).prompt("/help")
    assert rules_of(session.turn(2).data) == []


def test_cancelling_the_only_turn_in_an_older_client_is_silent():
    (session := turns(1)).write({"$set": {"messages": [session.context]}})
    assert rules_of(session.data) == []


def test_a_hidden_message_of_a_withdrawn_turn_stays_out():
    session = turns(2)
    prompt, _ = session.prompt("USER_3"), session.say("DONE_3")
    session.rewind(prompt)
    assert rules_of(change(session, b"DONE_3", lambda line: b"\0" + line).data) == []


def test_a_rewind_to_a_hidden_prompt_takes_only_what_it_was_meant_to():
    session = turns(2)
    prompt, _ = session.prompt("USER_3"), session.say("DONE_3")
    session.rewind(prompt)
    assert sent(repaired(change(session, b"USER_3", lambda line: b"\0" + line).data)) == TWO_TURNS


def test_a_hidden_rewind_is_carried_out():
    session = turns(2)
    prompt, _ = session.prompt("USER_3"), session.say("DONE_3")
    session.rewind(prompt)
    assert sent(repaired(change(session, b"$rewindTo", lambda line: b"\0" + line).data)) == TWO_TURNS


def test_buried_turns_come_back_in_order_from_behind_two_faults():
    (session := turns(1)).write({"$rewindTo": "nowhere"})
    session.turn(2).write(session.header)
    session.write({"$set": {"messages": []}})
    assert sent(repaired(session.data)) == TWO_TURNS


def test_bringing_back_what_a_resumed_session_went_on_without_is_unsafe():
    (session := turns(1)).write({"$rewindTo": "nowhere"})
    session.resume()
    assert report_on(data := session.turn(2).data).issues[0].risk is Risk.CARRIED_ON
    assert sent(repaired(data, all_fixes)) == TWO_TURNS


def test_finishing_a_compression_that_had_not_copied_its_kept_turn_is_unsafe():
    session = turns(2)
    session.compress("SUMMARY_1", list(session.messages.values())[-4])
    assert report_on(b"".join(session.lines[:-1])).issues[0].fix == "safe"
    assert report_on(b"".join(session.lines[:-2])).issues[0].risk is Risk.DISCARDS_CONTENT


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n") + b"}",
        lambda data: data + b"\0" * 100,
        lambda data: data[:-3],
        lambda data: data.replace(b'"USER_2', b'"/* USER_2'),
        lambda data: data.replace(b'"DONE_1"', b'[null, "DONE_1"]'),
        lambda data: data.replace(b'"name": "run_shell_command"', b'"name": ""'),
    ],
)
def test_a_document_in_the_old_format_is_repaired_as_one(damage):
    assert rules_of(data := damage(turns(2).document))
    assert json.loads(result := repaired(data))["messages"]
    assert MARKER.findall(result.decode()) == MARKER.findall(data.decode())
    assert rules_of(result) == []


def test_a_document_keeps_the_messages_behind_a_broken_one_and_the_text_of_that():
    result = json.loads(repaired(turns(2).document.replace(b'"DONE_1"', b'"DONE_1')))
    assert result["messages"][-1]["content"] == "DONE_2"
    assert "DONE_1" in result["riffdFragment"]


@pytest.mark.parametrize(
    ("name", "standing", "count"),
    [
        ("basic", LoadStatus.LOADED, 12),
        ("legacy", LoadStatus.LOADED, 12),
        ("rewound", LoadStatus.BRANCH, 4),
        ("compressed", LoadStatus.COMPACTED, 12),
        ("rewind_to_unknown_id", LoadStatus.LOST, 8),
        ("bom", LoadStatus.LOST, 12),
    ],
)
def test_the_outline_says_what_a_resume_makes_of_each_message(name, standing, count):
    assert INSPECTOR.read(source := BytesSource(SESSIONS[name])).outline(source).count(standing) == count
