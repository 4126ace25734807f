"""Shapes that look like damage, and occur in real healthy files."""

import pytest

from tests.agents.claude.examples import subagent
from tests.builder import Transcript, call, killed_in_a_call, line_of, result, thinking, turns
from tests.judging import fixed, report, rules_in


def test_damage_on_an_abandoned_branch():
    transcript = turns(1)
    fork = transcript.last
    transcript.user("ABANDONED")
    transcript.assistant(call("bad id"), call("unanswered"))
    transcript.user(result("orphan"))
    assert rules_in(transcript.turn(2, parent=fork)) == []


def test_damage_before_the_last_compaction():
    transcript = killed_in_a_call().turn(3, parent="missing")
    transcript.compact()
    assert rules_in(transcript.turn(4)) == []


def test_a_running_call_and_a_partial_line_while_the_client_lives():
    data = bytes(killed_in_a_call()) + b'{"parentUuid":"'
    assert rules_in(data, live=True) == []
    assert rules_in(data) == ["missing-result", "unreadable-line"]


def test_a_deferred_call():
    transcript = killed_in_a_call()
    transcript.node("attachment", attachment={"type": "hook_deferred_tool", "toolUseID": "t2"})
    assert rules_in(transcript) == []


@pytest.mark.parametrize("index", [0, 2, 3, 8])
def test_a_child_written_before_its_parent(index):
    transcript = turns(2)
    transcript.records[index : index + 2] = transcript.records[index : index + 2][::-1]
    assert rules_in(transcript) == []


def test_a_result_whose_call_is_yet_to_be_written():
    records = turns(1).records
    assert rules_in(b"".join(map(line_of, [*records[:2], records[3]])), live=True) == []


def test_a_first_record_whose_parent_is_elsewhere():
    assert rules_in(Transcript().turn(1, parent="in another file")) == []


def test_a_subagent_whose_parents_are_in_the_main_file():
    transcript = subagent()
    transcript.user(result("called in the main file"), parent="main 1")
    transcript.user("SUMMARISE", parent="main 2")
    transcript.assistant("DONE")
    assert rules_in(transcript) == []


def test_a_rewind_to_the_first_prompt():
    assert rules_in(turns(2).turn(3, parent=None, turnPosition={"promptIndex": 0, "turnIndex": 1})) == []


def test_a_later_line_that_replaces_a_record():
    transcript = turns(2)
    transcript.records += [{**transcript.records[5], "parentUuid": None}, transcript.records[5]]
    assert rules_in(transcript) == []


def test_dead_branches_of_retried_requests():
    transcript = turns(1)
    prompt = transcript.user("USER_2")
    for attempt in range(3):
        transcript.assistant(f"PARTIAL_{attempt}", parent=prompt)
    assert rules_in(transcript.turn(3)) == []


def test_empty_thinking_with_a_signature_and_unsigned_thinking_from_another_model():
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(thinking(""), "DONE_2")
    transcript.user("USER_3")
    transcript.assistant(thinking(signature=""), "DONE_3", model="another-model")
    assert rules_in(transcript) == []


def test_copies_of_calls_in_request_records():
    blob = {"type": "api-request-blob", "message": {"role": "assistant", "content": [call("t1")]}}
    assert rules_in(bytes(turns(1)) + line_of(blob)) == []


@pytest.mark.parametrize("data", [b"", b"\n", line_of({"type": "summary", "summary": "s", "leafUuid": "elsewhere"})])
def test_a_file_that_never_held_messages(data):
    assert rules_in(data) == []
    assert report(data).foreign is None
    assert fixed(data) == data
