import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from riffd.transcript.passages import detector as detector_module
from riffd.transcript.passages.detector import Detector, ToolCall
from riffd.transcript.passages.findings import Stage, advise
from tests.transcript.passages.texts import CODE, HONEST, distinct_passages, examples, passages, prose, reworded

A, B, C = prose(1), prose(2), prose(3)


def read(call_id):
    return ToolCall(call_id, "Read", '{"path": "a.txt"}')


def verdicts(findings):
    return [(finding.stage, finding.method) for finding in findings]


@pytest.mark.parametrize(
    ("texts", "method", "copy"),
    [
        pytest.param([A + A], "hash", A, id="doubled"),
        pytest.param([A, A], "hash", A, id="two equal blocks"),
        pytest.param([A + A + B], "pattern", A, id="starts over"),
        pytest.param([A + "!" + B + A + "?" + C + C[::-1]], "pattern", A, id="starts over and goes another way"),
        pytest.param(["Well.", B, C, B, C, "So."], "pattern", f"{B}\n\n{C}", id="a run of blocks"),
        pytest.param([A + reworded(A)], "similarity", reworded(A), id="reworded"),
        pytest.param([A + "Sorry" + A[5:]], "similarity", "Sorry" + A[5:], id="a new opening"),
    ],
)
def test_a_repeat_inside_a_response_is_located_and_blamed_on_the_model(texts, method, copy):
    [finding] = Detector().response("record", "response", texts)
    assert finding.stage == "model"
    assert finding.method == method
    assert finding.record_id == "record"
    assert "\n\n".join(texts)[finding.position :][: finding.length] == copy
    assert finding.position > 0
    assert finding.preview == copy[:100]


@pytest.mark.parametrize("text", HONEST.values(), ids=HONEST)
def test_honest_repetition_is_not_a_finding(text):
    assert Detector().response("record", "response", [text]) == []


@examples
@given(passages, st.booleans())
def test_the_stage_follows_the_evidence(text, with_call):
    detector, calls = Detector(), [read("call")] * with_call
    assert detector.prompt("p1", "Explain") == []
    assert detector.response("r1", "first", [text], calls) == []
    assert verdicts(detector.response("r1", "first", [text], calls)) == [("history", "hash")]
    assert verdicts(detector.response("r2", "second", [text])) == [("runner", "hash")]
    assert detector.prompt("p2", "Say that again") == []
    assert detector.response("r3", "third", [text]) == []
    assert detector.prompt("p3", "And again") == []
    assert verdicts(detector.response("r4", "fourth", [text + text])) == [("model", "hash")]


@examples
@given(distinct_passages, st.lists(st.integers(0, 2), max_size=8))
def test_history_without_its_findings_holds_each_response_once(texts, replayed):
    detector, kept = Detector(), []
    for index in [0, 1, 2, *replayed]:
        detector.prompt(f"prompt {index}")
        if not detector.response(f"record {index}", f"response {index}", [texts[index]], [read(f"call {index}")]):
            kept.append(texts[index])
    assert kept == texts


@pytest.mark.parametrize(("second", "method"), [(A + "\n", "hash"), (A + B, "pattern"), (reworded(A), "similarity")])
def test_a_second_answer_to_one_prompt_is_blamed_on_the_runner(second, method):
    detector = Detector()
    detector.response("r1", "first", [A])
    detector.response("r2", "between", [C])
    assert verdicts(detector.response("r3", "second", [second])) == [("runner", method)]


@pytest.mark.parametrize(("first", "second"), [("Done.", "Done."), ("-" * 300, "-" * 300), (CODE, reworded(CODE))])
def test_short_replies_rules_and_revised_code_may_recur_within_a_turn(first, second):
    detector = Detector()
    assert detector.response("r1", "first", [first]) + detector.response("r2", "second", [second]) == []


@pytest.mark.parametrize("cut", ["unanswered call", "failed call", "error record"])
def test_a_short_text_and_its_call_again_after_a_cut_are_a_retry(cut):
    detector = Detector()
    detector.response("r1", "first", ["Let me look."], [read("c1")])
    if cut != "unanswered call":
        detector.result("r2", "c1", "output", is_error=cut == "failed call")
    if cut == "error record":
        detector.response("r3", "error")
    assert detector.response("r4", "second", ["Let me look."]) == []
    [finding] = detector.response("r5", "second", calls=[read("c2")])
    assert finding.stage == "runner"
    assert finding.method == "pattern"
    assert finding.record_id == "r4"


def test_polling_is_not_a_retry():
    detector = Detector()
    for n in range(3):
        assert detector.response(f"r{n}", f"response {n}", ["Still waiting."], [read(f"c{n}")]) == []
        assert detector.result(f"result {n}", f"c{n}", "pending") == []


def test_a_response_copied_under_new_record_ids_is_blamed_on_history():
    detector = Detector()
    findings = []
    for copy in "ab":
        findings += detector.response(f"{copy}1", "response", ["Let me look."])
        findings += detector.response(f"{copy}2", "response", calls=[read("call")])
        findings += detector.result(f"{copy}3", "call", "output")
    assert [(f.stage, f.kind, f.record_id) for f in findings] == [
        ("history", "text", "b1"),
        ("history", "call", "b2"),
        ("history", "result", "b3"),
    ]


def test_a_second_output_for_one_call_is_blamed_on_the_runner():
    detector = Detector()
    detector.response("r1", "response", calls=[read("call")])
    assert detector.result("r2", "call", "output") == []
    assert verdicts(detector.result("r3", "call", "output")) == [("runner", "hash")]


def test_a_provider_may_reuse_call_ids():
    detector = Detector()
    for n in range(2):
        assert detector.response(f"r{n}", f"response {n}", calls=[read("call_0")]) == []
        assert detector.result(f"result {n}", "call_0", "output") == []


def test_a_record_appended_again_with_a_new_parent_is_a_repair():
    detector = Detector()
    detector.response("record", "response", [A], parent_id="lost")
    assert detector.response("record", "response", [A], parent_id="found") == []


def test_memory_is_bounded_and_recent_records_are_still_known(monkeypatch):
    monkeypatch.setattr(detector_module, "REMEMBERED_KEYS", 100)
    detector = Detector()
    tracemalloc.start()
    for n in range(3_000):
        detector.response(f"r{n}", f"response {n}", [f"Step {n}"], [read(f"c{n}")])
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 100_000
    assert verdicts(detector.response("r2980", "response 2980", ["Step 2980"], [read("c2980")])) == [
        ("history", "hash")
    ]


def test_advice_names_the_model_and_only_the_recorded_settings():
    advice = advise(Stage.MODEL, "some-model", {"temperature": 0.0, "top_p": None})
    assert "some-model" in advice
    assert "temperature=0.0" in advice
    assert "top_p" not in advice
