"""Records that raw control characters broke, and fragments that only look like them."""

import pytest

from riffd.agents.claude.checker import ClaudeChecker
from riffd.base.source import BytesSource
from tests.builder import call, line_of, turns
from tests.home import FIXTURES
from tests.judging import (
    INSPECTOR,
    fixed,
    loaded,
    records_in,
    report,
    rules_in,
    texts_in,
    unreadable_after,
    without_fragments,
)

RAW = [b"\n", b"\na\nb\n", b"\r\n", b"\n\n \n", b"\n{}\n", b"\n{\n7\n[]\n", b"\0", b"\t", b"\x1b[0m", b"\r", b"\0\n"]
PLACES = [b"USER_2", b"SAY_2", b"/app/t2", b"OUT_t2", b"USER_1", b"DONE_3"]


def with_raw(place, raw):
    return bytes(turns()).replace(place, place + raw + b"MORE")


def fragments_in(data):
    return [record["text"] for record in records_in(data) if record["type"] == "riffd-fragment"]


@pytest.mark.parametrize("raw", RAW)
@pytest.mark.parametrize("place", PLACES)
def test_the_record_is_joined_and_escaped(place, raw):
    assert [(issue.rule, issue.fix) for issue in report(with_raw(place, raw)).issues] == [("unreadable-line", "safe")]
    assert fixed(with_raw(place, raw)) == with_raw(place, line_of(raw.decode())[1:-2])


@pytest.mark.parametrize("raw", [b"\n", b"\na\nb\n", b"\t"])
def test_a_broken_record_that_is_glued_behind_a_whole_one_comes_back(raw):
    data = with_raw(b"USER_2", raw)
    seam = data.rindex(b"\n", 0, data.index(b"USER_2"))
    assert fixed(data[:seam] + data[seam + 1 :]) == fixed(data)


def test_the_reported_prompt_comes_back():
    data = (FIXTURES / "reported" / "prompt_split_by_one_raw_newline.jsonl").read_bytes()
    assert fixed(data) == data.replace(b"USER_4\nand", b"USER_4\\nand")


def test_a_file_with_crlf_keeps_its_line_ends():
    repaired = fixed(with_raw(b"USER_2", b"\n").replace(b"\n", b"\r\n"))
    assert repaired == with_raw(b"USER_2", b"\\r\\n").replace(b"\n", b"\r\n")


def test_a_record_that_is_split_between_its_fields_is_joined():
    assert fixed(bytes(turns()).replace(b'"USER_2"},', b'"USER_2"\n},\n')) == bytes(turns())


def test_the_issue_is_on_the_first_line_of_the_record():
    assert [issue.line for issue in report(with_raw(b"USER_2", b"\n\n\n")).issues] == [6]


@pytest.mark.parametrize("raw", RAW)
@pytest.mark.slow
def test_bytes_that_arrive_one_by_one_give_the_same_issues(raw):
    data, detector = with_raw(b"OUT_t2", raw), ClaudeChecker(INSPECTOR.rules)
    for size in range(1, len(data) + 1):
        detector.session.feed(data[size - 1 : size])
        detector.check(BytesSource(data[:size]), live=True, quick=True)
    assert detector.check(BytesSource(data)).issues == report(data).issues


def test_an_output_of_fifty_thousand_lines_is_one_issue():
    assert rules_in(with_raw(b"OUT_t2", b"a line\n" * 50_000)) == ["unreadable-line"]


def test_pieces_that_add_up_past_the_line_limit_are_not_joined(monkeypatch):
    monkeypatch.setattr("riffd.transcript.line_reader.MAX_LINE_BYTES", 2000)
    assert len(fragments_in(fixed(with_raw(b"USER_2", (b"x" * 900 + b"\n") * 3)))) == 4


def test_damage_in_a_joined_record_is_repaired_too():
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(call("t2"))
    assert rules_in(fixed(bytes(transcript).replace(b"/app/t2", b"/app\nt2"))) == []


@pytest.mark.parametrize("index", range(1, 14))
def test_a_fragment_is_never_glued_to_the_next_record(index):
    lines = bytes(turns()).splitlines(keepends=True)
    for size in range(1, len(lines[index]) - 1, 7):
        repaired = fixed(b"".join([*lines[:index], lines[index][:size] + b"\n", *lines[index:]]))
        assert without_fragments(repaired) == b"".join(lines)
        if b'"cwd"' in lines[index][:size]:
            assert fragments_in(repaired) == [lines[index][:size].decode()]


def test_a_fragment_that_ends_before_it_says_anything_goes():
    assert fixed(bytes(turns()) + b'{"parentUuid":"0c1f') == bytes(turns())


@pytest.mark.parametrize(
    ("head_to", "seam", "tail_from"),
    [(b"USER_2", b"\0" * 512, b"USER_3"), (b'"msg_turn2', b"\n", b"USER_3"), (b"USER_2", b"\n", b"SAY_3")],
)
def test_the_head_of_one_record_is_not_glued_to_the_tail_of_another(head_to, seam, tail_from):
    data = bytes(turns())
    repaired = fixed(data[: data.index(head_to) + len(head_to)] + seam + data[data.index(tail_from) :])
    assert len(fragments_in(repaired)) == 2
    assert tail_from.decode() not in " ".join(texts_in(loaded(repaired)))


def test_the_harness_notices_words_that_a_repair_drops():
    torn = bytes(turns(1)) + b'{"message":{"content":"TORN_WORDS'
    assert unreadable_after(torn, bytes(turns(1))) == {"TORN_WORDS"}
    assert "USER_2" in unreadable_after(bytes(turns(2)), bytes(turns(1)))
