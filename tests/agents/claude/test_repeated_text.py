import pytest
from hypothesis import given

from riffd.agents import EnabledRules
from riffd.agents.claude.reading import read_record
from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes, plan_repair
from riffd.features.duplicates.counting import DuplicateCounter, find_duplicates
from riffd.transcript.records import Text
from tests.builder import Transcript, call, line_of, result, text
from tests.features.duplicates.sessions import after_a_stop_hook, as_the_same_line, by_a_retry, once, sample, samples
from tests.home import FIXTURES, PUBLIC
from tests.judging import CLAUDE, INSPECTOR, records_in
from tests.transcript.passages.texts import HONEST, examples, prose, reworded

A, B, C = prose(1), prose(2), prose(3)


def plan_for(data):
    return plan_repair(BytesSource(bytes(data)), EnabledRules().inspector("session.jsonl", on_request=True), all_fixes)


def repaired(data):
    fixed = plan_for(data).result
    return fixed.read(0, fixed.size)


def messages(data):
    return [message for line in data.splitlines() if (message := read_record(line)) and message.is_message]


def said(data):
    return [
        b.text
        for message in messages(data)
        if message.role == "assistant"
        for b in message.blocks
        if isinstance(b, Text)
    ]


def answering(*answers):
    transcript = Transcript()
    transcript.user("USER")
    for answer in answers:
        transcript.assistant(*answer) if isinstance(answer, list) else transcript.assistant(answer)
    return transcript


@examples
@given(samples)
def test_repaired_history_holds_each_response_once(made):
    before, after = bytes(made.transcript), repaired(made.transcript)
    assert [each for each in said(after) if not each.startswith("API Error")] == made.answers
    assert [m.blocks for m in messages(after) if m.role == "user"] == [
        m.blocks for m in messages(before) if m.role == "user"
    ]
    source = BytesSource(after)
    assert INSPECTOR.read(source).check(source).issues == ()
    assert find_duplicates(CLAUDE, source, DuplicateCounter("", 0)) == []
    assert repaired(after) == after
    assert (after == before) == (not made.expected)


@pytest.mark.parametrize(
    ("answers", "left"),
    [
        ([A + A + A], [A]),
        ([f"{A}\n\n{A}\n\n{B}"], [f"{A}\n\n{B}"]),
        ([f"{C}\n\n{A}\n\n{A}\n\n{B}"], [f"{C}\n\n{A}\n\n{B}"]),
        ([[A, A, B]], [A, B]),
        ([[A, f"{A}\n\n{B}"]], [A, B]),
        ([A, f"{A} Shall I start?"], [A, "Shall I start?"]),
        ([A, A + A], [A]),
        ([A, B, A], [A, B]),
    ],
    ids=range(8),
)
def test_only_the_copy_goes(answers, left):
    assert said(repaired(answering(*answers))) == left


@pytest.mark.parametrize(
    "answers",
    [[A, reworded(A)], [f"{A}\n\n{reworded(A)}"], [A[:250], A], [f"{A} {B}\n{A} {C}"]],
    ids=["a correction", "a correction inside", "cut in mid-sentence", "starts over and goes another way"],
)
def test_what_is_no_clean_copy_is_reported_and_stays(answers):
    data = bytes(answering(*answers))
    assert len(find_duplicates(CLAUDE, BytesSource(data), DuplicateCounter("", 0))) == 1
    assert repaired(data) == data


@pytest.mark.parametrize("name", HONEST)
def test_honest_repetition_stays(name):
    assert plan_for(answering(HONEST[name])).fixed == ()


def test_an_answer_that_was_asked_for_again_stays():
    transcript = answering(A)
    transcript.user("Again, please.")
    transcript.assistant(A)
    assert plan_for(transcript).fixed == ()


def test_a_copy_stays_if_its_original_is_on_an_abandoned_branch():
    transcript = answering(A)
    transcript.assistant(A, parent=transcript.records[0])
    assert plan_for(transcript).fixed == ()


def test_a_call_beside_a_copy_stays():
    transcript = answering(A, [A, call("t1")])
    transcript.user(result("t1"))
    assert [record["message"]["content"] for record in records_in(repaired(transcript))][1:] == [
        [text(A)],
        [call("t1")],
        [result("t1")],
    ]


def test_thinking_goes_with_a_response_that_has_nothing_else_left():
    assert b"THOUGHT" not in repaired(sample(after_a_stop_hook, once).transcript)


def test_content_that_is_a_plain_string_is_cut_too():
    transcript = answering("", "")
    transcript.records[1]["message"]["content"], transcript.records[2]["message"]["content"] = A + A, A
    assert said(repaired(transcript)) == [A]


def test_other_lines_keep_their_bytes():
    transcript = sample(once, by_a_retry).transcript
    assert repaired(transcript) == b"".join(map(line_of, transcript.records[:-1]))


def test_the_audit_trail_gives_the_lines_of_the_original():
    fixed = plan_for(sample(as_the_same_line, by_a_retry).transcript).fixed
    assert [(issue.rule, issue.line) for issue in fixed] == [("repeated-record", 3), ("repeated-text", 7)]


@pytest.mark.parametrize("client", ["2.0.35", "2.1.50", "2.1.328"])
def test_a_recorded_stream_cut_is_left_with_its_text_once(client):
    data = (FIXTURES / "recorded" / client / "damaged_stream_cut.jsonl").read_bytes()
    assert said(data).count("SAY_1") == 2
    assert said(repaired(data)).count("SAY_1") == 1


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public transcripts are absent")
def test_no_public_transcript_loses_text():
    rules = {rule for path in PUBLIC.rglob("*.jsonl") for rule in plan_for(path.read_bytes()).rules}
    assert "repeated-text" not in rules


def test_a_refusal_that_the_removed_copy_overcame_does_not_come_back():
    transcript = answering(prose(1))
    transcript.api_error("unheard of")
    transcript.assistant(prose(1))
    source = BytesSource(after := repaired(transcript))
    assert after.count(b'"type":"assistant"') == 2
    assert INSPECTOR.read(source).check(source).issues == ()
