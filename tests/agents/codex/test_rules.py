"""Codex's rules on what the real client wrote, and on the relatives of each fault."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes
from riffd.transcript.issues import Risk
from riffd.transcript.reading import records_in
from tests.agents.codex.builder import Rollout, line_of, rollouts, turns
from tests.agents.codex.judging import DAMAGED, HEALTHY, checked, fixed, issues_in, planned, rules_in
from tests.agents.codex.loading import items_sent
from tests.agents.codex.subject import SUBJECT

BASE = {"thread_id": "01a2adbd-41f8-71e3-8065-9c7b330246cd", "end_ordinal_exclusive": 41, "end_byte_offset": 24865}
MUST_GROW = {"header_missing", "header_torn"}


def without(rollout, marker, kept=0):
    """The item that holds the marker is gone, or cut after so many bytes."""
    lines = bytes(rollout).splitlines(keepends=True)
    (at,) = (n for n, line in enumerate(lines) if marker.encode() in line and b'"response_item"' in line)
    lines[at] = lines[at][:kept] + b"\n" if kept else b""
    return b"".join(lines)


def turn_offsets(data):
    return [at for at in range(len(data)) if data.startswith(b'"task_started"', at)]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_rollout_and_a_harmless_change_raise_nothing(name):
    assert issues_in(rollouts()[name]) == ()


@pytest.mark.parametrize(("name", "rule"), DAMAGED.items())
def test_a_damaged_rollout_has_one_issue_and_a_safe_fix(name, rule):
    assert rules_in(data := rollouts()[name]) == [rule]
    assert issues_in(repaired := fixed(data)) == ()
    assert not SUBJECT.lost(data, repaired)


@pytest.mark.parametrize("name", [n for n in DAMAGED if "legacy" not in n and n.split("/")[1] not in MUST_GROW])
def test_a_fix_of_a_paginated_rollout_leaves_each_later_turn_and_the_end_where_they_were(name):
    repaired = fixed(data := rollouts()[name])
    assert turn_offsets(repaired[: len(data)])[1:3] == turn_offsets(data)[1:3]
    assert len(repaired) == len(data) or repaired.startswith(data)


@pytest.mark.parametrize("name", [name for name in DAMAGED if "legacy_torn_utf8" not in name])
def test_crlf_makes_no_difference(name):
    data = rollouts()[name]
    assert rules_in(crlf := data.replace(b"\n", b"\r\n")) == rules_in(data)
    assert SUBJECT.sent(fixed(crlf)) == SUBJECT.sent(fixed(data))


@settings(max_examples=100)
@given(random=st.integers().map(Random))
def test_the_first_reading_doubts_whatever_a_rule_would_find(random):
    data = SUBJECT.plant(SUBJECT.healthy(random), [random.choice(SUBJECT.faults)], random).data
    checker = SUBJECT.inspector.read(source := BytesSource(data))
    checker.rollout.anomalies += 1
    assert checker.check(source).issues == issues_in(data)


@settings(max_examples=300)
@given(random=st.integers().map(Random))
def test_a_value_of_any_other_type_breaks_nothing(random):
    name = random.choice(["code_mode", "compact_encrypted", "legacy", "kill_tool"])
    records = [json.loads(line) for line in rollouts()[f"recorded/{name}"].splitlines()]
    for record in random.sample(records, 12):
        holder = record
        while isinstance(inner := holder[key := random.choice(_keys(holder))], dict | list) and inner:
            holder = inner if random.random() < 0.8 else holder
            if holder is not inner:
                break
        holder[key] = random.choice([None, 7, "", "\ud83d", [], [7], {}, {"type": []}, True, 1 << 70])
    checker = SUBJECT.inspector.read(source := BytesSource(b"".join(map(line_of, records))))
    assert checker.check(source).failures == ()
    assert checker.summarise(source).lines == len(records)
    assert len(checker.outline(source).places) <= len(list(records_in(SUBJECT.agent.records, source)))


def _keys(holder):
    return [*holder, *["payload"] * 8 * ("payload" in holder)] if isinstance(holder, dict) else range(len(holder))


@pytest.mark.parametrize("model", ["gpt-oss:20b", "qwen3-coder", "gpt-5.5"])
def test_what_another_provider_wrote_is_an_issue_only_once_it_is_refused(model):
    rollout = Rollout(model=model).prompt("USER_1")
    rollout.think("", content=[{"type": "reasoning_text", "text": "PLAIN_1"}], encrypted_content=None)
    rollout.run("OUT_1").say("DONE_1").end().items("function_call")[0]["name"] = "container.exec"
    assert issues_in(rollout) == ()
    rollout.prompt("USER_2").end("Invalid 'input[1].content': array too long.")
    assert rules_in(rollout) == ["codex-foreign-reasoning", "codex-invalid-tool-name"]
    assert issues_in(repaired := fixed(rollout)) == ()
    assert "PLAIN_1" in SUBJECT.sent(repaired)


def test_ciphertext_that_looks_right_goes_only_after_a_refusal_and_only_on_request():
    rollout = turns().prompt("USER_3").end("The encrypted content gAAA...GDc= could not be verified.")
    (issue,) = issues_in(rollout)
    assert issue.risk is Risk.DISCARDS_CONTENT
    assert issues_in(repaired := fixed(rollout, all_fixes)) == ()
    assert b"gAAAA" not in repaired


def test_a_refused_compaction_that_looks_right_is_set_aside_only_on_request():
    rollout = turns().compact().prompt("USER_3").end("The encrypted content for item cmp_34 could not be verified.")
    assert [(issue.rule, issue.fix) for issue in issues_in(rollout)] == [("codex-bad-compaction", "unsafe")]
    assert "OUT_1" in SUBJECT.sent(fixed(rollout, all_fixes))


def test_bringing_back_a_history_that_may_not_fit_is_unsafe():
    rollout = Rollout().prompt("USER_1").run("x" * 600_000).say("DONE_1").end().compact([]).turn(2)
    assert [issue.risk for issue in issues_in(rollout)] == [Risk.CARRIED_ON]


@pytest.mark.parametrize(
    "error", ["unexpected status 401 Unauthorized: invalid_request_error", "stream disconnected", "status 429"]
)
def test_an_outage_is_no_issue(error):
    assert issues_in(turns().prompt("USER_3").event("task_complete", error={"message": error})) == ()


def test_a_refusal_is_over_once_the_model_has_answered():
    assert issues_in(turns().prompt("USER_3").end("Something is wrong.").turn(4)) == ()


def test_a_record_that_the_client_skips_says_nothing_of_the_last_ordinal():
    unknown = {"timestamp": "2026-01-02T00:00:00Z", "type": "future_record", "payload": {}}
    assert issues_in(bytes(turns()) + line_of(unknown)) == ()
    unnumbered = rollouts()["injected/last_ordinal_missing"]
    assert rules_in(unnumbered + line_of(unknown | {"ordinal": 59})) == ["codex-missing-ordinal"]


def test_an_item_inside_a_compaction_is_mended_in_its_place():
    rollout = turns().compact().turn(3)
    next(r for r in rollout.records if r["type"] == "compacted")["payload"]["replacement_history"][1]["id"] = "item_1"
    assert SUBJECT.api_faults(repaired := fixed(rollout)) == []
    assert len(repaired) == len(bytes(rollout))


def test_parallel_calls_with_empty_ids_keep_their_own_outputs():
    rollout = turns(1).prompt("USER_2").run(None).prompt("USER_3").run("OUT_A", "OUT_B").say("DONE_3").end()
    for item in [*rollout.items("function_call")[1:], *rollout.items("function_call_output")[1:]]:
        item["call_id"] = ""
    sent = items_sent(fixed(rollout))
    outputs = {item["call_id"]: item["output"].split()[-1] for item in sent if "output" in item}
    assert [outputs[item["call_id"]] for item in sent if "arguments" in item] == ["OUT_1", "aborted", "OUT_A", "OUT_B"]


@pytest.mark.parametrize("marker", ["USER_2", "OUT_2", "DONE_2"])
@pytest.mark.parametrize("kept", [0, 20, 150, -10])
@pytest.mark.parametrize("header", [{}, {"history_base": BASE}], ids=["own", "fork"])
def test_a_lost_item_comes_back_in_its_place(marker, kept, header):
    def texts(data):
        return [str(item.get("content") or item.get("output", "")[-5:]) for item in items_sent(data)]

    repaired = fixed(without(rollout := turns(3, **header), marker, kept))
    assert texts(repaired) == texts(bytes(rollout))
    assert not (header and b"compacted" in repaired), "that would hide what the fork inherits"


def test_a_repair_counts_the_item_that_it_brings_back():
    assert planned(without(turns(), "OUT_1")).messages_back == 1


def test_a_torn_output_that_no_event_repeats_is_only_reported():
    (issue,) = issues_in(without(turns(legacy=True), "OUT_1", 150))
    assert issue.rule == "codex-lost-item"
    assert issue.fix is None


def test_a_prompt_that_is_torn_in_a_rolled_back_turn_would_take_the_turn_before_with_it():
    repaired = fixed(without(turns(legacy=True).roll_back(), "USER_2", 150))
    assert "DONE_1" in SUBJECT.sent(repaired)
    assert "USER_2" not in SUBJECT.sent(repaired)


def test_what_only_the_screen_shows_is_no_loss():
    assert issues_in(turns(legacy=True).event("agent_message", message="Compact task completed").run(None)) == ()


def test_a_fork_without_its_header_is_not_made_a_session_of_its_own():
    (issue,) = issues_in(bytes(turns(history_base=BASE)).partition(b"\n")[2])
    assert issue.fix is None


def test_a_torn_header_keeps_what_is_left_of_it():
    header, _, rest = bytes(turns(history_base=BASE, base_instructions={"text": "x" * 900})).partition(b"\n")
    repaired = fixed(torn := header[:-100] + b"\n" + rest)
    assert json.loads(repaired.partition(b"\n")[0])["payload"]["history_base"] == BASE
    assert len(repaired) == len(torn)


def test_a_subagent_does_not_get_its_parents_header():
    (data,) = (data for name, data in rollouts().items() if "4933" in name)
    assert [(issue.rule, issue.fix) for issue in issues_in(data.partition(b"\n")[2])] == [("codex-bad-header", None)]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (bytes(turns()).decode().encode("utf-16"), "UTF-16"),
        (json.dumps(turns().records, indent=2).encode(), "pretty-printed"),
        (b"\0" * 5000, "NUL"),
        (b'{"type":"user","uuid":"a","parentUuid":null}\n' * 5, "too little"),
        (b"notes\n" * 50 + bytes(turns(1)), "too little"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_rollout_is_left_alone(data, reason):
    assert reason in checked(data).foreign
    assert fixed(data, all_fixes) == data


def test_torn_reasoning_is_reported_as_minor_and_has_no_fix():
    (rollout := Rollout()).prompt("first")
    rollout.think("pondering")
    rollout.say("done")
    rollout.end()
    [issue] = issues_in(without(rollout, "pondering", 130))
    assert issue.rule == "codex-lost-item"
    assert issue.severity == "minor"
    assert "reasoning" in issue.message
