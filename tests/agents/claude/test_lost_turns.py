"""Forks that are no rewind, compactions that keep too little, and lines that leave no trace."""

import pytest

from riffd.base.source import BytesSource
from riffd.transcript.outline import LoadStatus
from tests.agents.claude import stuck
from tests.builder import Transcript, call, line_of, result, turns
from tests.judging import INSPECTOR, api_faults, fixed, loaded, report, rules_in, texts_in


def markers(data):
    return {text for text in texts_in(loaded(data)) if text.startswith(("USER_", "SAY_", "OUT_", "DONE_"))}


def written(transcript):
    return set(texts_in(r for r in transcript.records if isinstance(r, dict) and "message" in r))


def outline(data):
    checker = INSPECTOR.read(source := BytesSource(bytes(data)))
    return checker.outline(source)


LOSING = {
    "progress, then a prompt": stuck.forked_by_progress(),
    "progress at the end": stuck.forked_by_progress(then_a_prompt=False),
    "a late result for a call beside the chain": stuck.grafted_result(),
    "a late result for a call on the chain": stuck.grafted_result(on_the_chain=True),
    "a late result for an interrupted call": stuck.grafted_result(on_the_chain=True, placeholder=True),
    "a summary that is gone": stuck.summary_lost(),
    "a summary that is torn": stuck.summary_torn(),
    "a kill after the boundary, and a resume": stuck.killed_after_the_boundary(resumed=True),
}


@pytest.mark.parametrize("transcript", LOSING.values(), ids=LOSING)
def test_a_safe_fix_brings_back_everything(transcript):
    everything = {text for text in written(transcript) if "_" in text}
    assert markers(transcript) < everything
    assert markers(repaired := fixed(transcript)) == everything
    assert rules_in(repaired) == []
    assert api_faults(repaired) == []


@pytest.mark.parametrize("transcript", LOSING.values(), ids=LOSING)
def test_what_is_left_out_is_called_lost_and_no_rewind(transcript):
    assert outline(transcript).count(LoadStatus.LOST) > 0
    assert outline(transcript).count(LoadStatus.COMPACTED) == 0
    assert len(outline(transcript).branches) == 1


def test_every_forked_turn_of_a_session_comes_back():
    transcript = Transcript()
    for number in range(5):
        transcript.turn(number).node("progress", transcript.records[-2])
    assert markers(fixed(transcript.turn(9))) == written(transcript)


def test_a_forked_turn_that_the_model_has_gone_on_without_has_an_unsafe_fix():
    transcript = stuck.forked_by_progress(tokens_after=210)
    assert [issue.risk for issue in report(transcript).issues] == ["carried_on"]
    assert "DONE_2" in markers(fixed(transcript, unsafe=True))


def test_a_rewind_behind_progress_records_is_healthy():
    fork = (transcript := turns(1)).node("progress")
    transcript.turn("withdrawn").node("progress", fork)
    assert rules_in(transcript.turn(2)) == []


def test_a_retry_behind_progress_records_is_healthy():
    prompt = (transcript := turns(1)).user("USER_2")
    transcript.assistant("PARTIAL")
    transcript.node("progress", prompt)
    transcript.assistant("DONE_2")
    assert rules_in(transcript) == []


def test_a_late_result_is_left_to_a_client_that_may_answer_it():
    assert "grafted-result" not in rules_in(stuck.grafted_result(), live=True)


def test_a_late_result_that_the_model_answered_is_a_second_client():
    (transcript := stuck.grafted_result()).assistant("DONE_late")
    assert rules_in(transcript) == ["concurrent-clients"]


def test_a_kill_after_the_boundary_is_repaired_once_the_client_has_gone():
    transcript = stuck.killed_after_the_boundary()
    assert rules_in(transcript, live=True) == []
    assert fixed(transcript) == bytes(turns(2))


def test_a_lost_summary_is_repaired_where_the_logical_parent_was_never_written():
    transcript = turns(2)
    transcript.last = {"uuid": "never written"}
    transcript.records.remove(transcript.compact())
    assert "DONE_2" in markers(fixed(transcript.turn(3)))


def test_damage_from_before_a_lost_summary_is_repaired_with_it():
    transcript = turns(1).turn(2, parent="missing")
    transcript.records.remove(transcript.compact())
    assert markers(fixed(transcript.turn(3))) == written(transcript)


def test_only_the_last_compaction_is_undone():
    transcript, _ = stuck.compacted()
    transcript.records.remove(transcript.compact())
    assert texts_in(loaded(fixed(transcript.turn(4))))[:2] == ["SUMMARY", "USER_3"]


def test_history_that_no_longer_fits_has_an_unsafe_fix():
    transcript = turns(1)
    transcript.assistant("DONE_big", tokens=160_000)
    transcript.records.remove(transcript.compact())
    transcript.turn(2).assistant("DONE_later", tokens=60_000)
    assert [issue.risk for issue in report(transcript).issues] == ["carried_on"]


@pytest.mark.parametrize("body", ["API Error: 429", "Prompt is too long", "", "\nIf you need specific details, read"])
def test_a_summary_that_is_an_error_or_empty_is_undone_on_request(body):
    transcript = stuck.failed_summary(body)
    assert fixed(transcript) == bytes(transcript)
    assert texts_in(loaded(fixed(transcript, unsafe=True))) == texts_in(loaded(turns(3)))


def test_a_summary_that_speaks_of_an_error_is_healthy():
    assert rules_in(stuck.failed_summary("1. The user saw this:\nAPI Error: 429")) == []


def test_turns_from_before_a_partial_summary_come_back_and_the_summarised_do_not():
    said = texts_in(loaded(fixed(stuck.summarised_from_the_middle())))
    assert said[3:6] == ["DONE_1", "SUMMARY", "USER_2"]


def test_a_boundary_with_copies_in_place_of_a_summary_is_healthy():
    transcript = stuck.killed_after_the_boundary()
    transcript.user("USER_2")
    transcript.assistant("SAY_2", response="msg_turn2")
    assert rules_in(transcript) == []


@pytest.mark.parametrize("index", range(1, 9))
def test_a_line_missing_from_a_subagent_is_linked_around(index):
    del (transcript := turns(2, isSidechain=True)).records[index]
    assert "broken-chain" in rules_in(transcript)
    assert {"USER_1", "DONE_2"} <= markers(fixed(transcript))


def torn_first_answer(size, ending):
    transcript = Transcript(version="2.1.50")
    transcript.user("USER_1")
    transcript.records[1] = line_of(transcript.assistant("DONE_1"))[:size] + ending
    transcript.user("USER_2", parent=None)
    transcript.assistant(call("t2"))
    transcript.user(result("t2"))
    return transcript


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("size", [30, -40])
def test_a_prompt_without_a_parent_behind_a_torn_first_answer_is_linked(size, ending):
    transcript = torn_first_answer(size, ending)
    assert "broken-chain" in rules_in(transcript)
    assert markers(repaired := fixed(transcript)) == {"USER_1", "USER_2", "OUT_t2"}
    assert rules_in(repaired) == []


def test_explain_says_why_the_picker_hides_a_team_session():
    assert rules_in(data := stuck.reported("team_name_on_every_record")) == []
    assert "picker hides it" in outline(data).notes[0]
    assert outline(turns(1)).notes == []
