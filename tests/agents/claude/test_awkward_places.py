"""Damage where the obvious fix is the wrong one."""

import pytest

from tests.builder import Transcript, broken_chain, call, killed_in_a_call, line_of, result, turns
from tests.judging import fixed, loaded, records_in, rules_in, texts_in, without_fragments


def said(transcript):
    return " ".join(texts_in(loaded(fixed(transcript))))


def tear(transcript, index, size):
    transcript.records[index] = line_of(transcript.records[index])[:size] + b"\n"
    return transcript


def asking():
    transcript = turns(1)
    transcript.user("USER_2")
    return transcript


def test_a_first_prompt_that_was_withdrawn_and_typed_again_is_no_break():
    transcript = Transcript(version="2.1.50")
    transcript.user("WITHDRAWN")
    assert rules_in(transcript.turn(1, parent=None)) == []


def test_a_tear_just_after_a_rewind_leaves_the_abandoned_turn_out():
    fork = (transcript := turns(1)).last
    conversation = said(tear(transcript.turn(2).turn(3, parent=fork), 10, 150))
    assert rules_in(transcript) == ["unreadable-line", "broken-chain"]
    assert [marker in conversation for marker in ("DONE_1", "USER_2", "DONE_3")] == [True, False, True]


def test_a_tear_in_a_subagent_is_linked_around():
    assert "USER_1" in said(tear(turns(3, isSidechain=True), 8, 50))


@pytest.mark.parametrize("hang_off_their_calls", [True, False])
def test_calls_that_share_an_id_keep_their_own_outputs(hang_off_their_calls):
    transcript = asking()
    callers = {name: transcript.assistant(call("same", name=name), response="one") for name in ("first", "second")}
    for name in reversed(callers) if hang_off_their_calls else callers:
        transcript.user(result("same", name), **({"parent": callers[name]} if hang_off_their_calls else {}))
    transcript.assistant("DONE_2")
    blocks = [block for record in records_in(fixed(transcript))[6:10] for block in record["message"]["content"]]
    assert {(b["id"], b["name"]) for b in blocks[:2]} == {(b["tool_use_id"], b["content"]) for b in blocks[2:]}
    assert blocks[0]["id"] != blocks[1]["id"]


def test_a_call_that_really_ran_twice_under_one_id_stays_twice():
    transcript = asking()
    for number in range(2):
        transcript.assistant(f"TRY_{number}", call("call_0", "Bash", command="echo x >> f"))
        transcript.user(result("call_0", "ok"))
    assert rules_in(transcript) == ["duplicate-call-id"]
    assert fixed(transcript).count(b"echo x") == 2


@pytest.mark.parametrize("output", ["riffd: another daemon is running", "Aborted!"])
def test_output_that_only_resembles_a_placeholder_wins_over_one(output):
    transcript = asking()
    transcript.assistant(call("a"))
    transcript.user(result("a", "[Tool call interrupted]"))
    transcript.user(result("a", output))
    assert output in said(transcript)
    assert "interrupted" not in said(transcript)


def test_the_result_of_a_lost_parallel_call_is_found_behind_a_progress_record():
    transcript = asking()
    kept, lost = (transcript.assistant(call(name), response="one") for name in "ab")
    transcript.node("progress", parent=lost)
    transcript.user(result("b"), parent=lost)
    transcript.user(result("a"), parent=kept)
    transcript.assistant("DONE_2")
    transcript.records.remove(lost)
    assert "OUT_b" in said(transcript)


@pytest.mark.parametrize("output", [[{"type": "resource", "resource": {"text": "REAL"}}], {"stdout": "REAL"}, ["REAL"]])
def test_an_orphan_keeps_content_of_any_shape(output):
    (transcript := asking()).user(result("lost", output))
    assert "REAL" in said(transcript)


def test_a_first_line_cut_down_to_a_bracket_is_no_json_array():
    data = bytes(broken_chain())
    assert set(rules_in(data[data.index(b"[{") :])) == {"unreadable-line", "broken-chain"}


def test_a_piece_of_a_torn_call_is_not_salvaged_as_a_record():
    (transcript := asking()).assistant(call("a", where={"sessionId": "abc"}, cut=1))
    assert without_fragments(fixed(bytes(transcript).partition(b',"cut"')[0])) == bytes(asking())


@pytest.mark.parametrize("odd", ["unknown", "9999-12-31T23:59:59.999Z"])
def test_an_odd_timestamp_elsewhere_leaves_an_added_result_the_newest(odd):
    transcript = killed_in_a_call()
    transcript.records[1]["timestamp"] = odd
    caller, added = records_in(fixed(transcript))[-2:]
    assert "riffd" in added
    assert added["timestamp"] > caller["timestamp"]


def test_a_chain_that_leads_into_a_cycle_of_a_subagent_ends():
    transcript = Transcript()
    looping = transcript.assistant("SIDE", isSidechain=True)
    looping["parentUuid"] = looping["uuid"]
    assert rules_in(transcript.turn(1)) == []
