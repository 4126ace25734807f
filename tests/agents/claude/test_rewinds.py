"""A later prompt without a parent, and a compaction that follows nothing."""

import pytest

from tests.builder import Transcript, call, turns
from tests.home import FIXTURES
from tests.judging import fixed, fixtures, loaded, report, rules_in, texts_in


def second_root(first, before, after, prompt="USER_3"):
    """The input tokens of three answers, in a client that does not number its turns."""
    transcript = Transcript(version="2.1.50")
    for number, tokens in enumerate((first, before), 1):
        transcript.user(f"USER_{number}")
        transcript.assistant(f"DONE_{number}", tokens=tokens)
    transcript.user(prompt, parent=None)
    if after is not None:
        transcript.assistant("DONE_3", tokens=after)
    return transcript


def test_an_edited_first_prompt_is_healthy():
    assert rules_in((FIXTURES / "reported" / "first_prompt_edited.jsonl").read_bytes()) == []


@pytest.mark.parametrize(
    "transcript",
    [
        second_root(18_000, 18_100, 18_300),
        second_root(18_000, 18_100, None),
        second_root(0, 0, 0),
        second_root(18_000, 19_000, 28_000, prompt="long " * 8_000),
    ],
    ids=["tokens hardly differ", "no answer yet", "no tokens", "a long prompt explains the rise"],
)
def test_what_may_be_a_rewind_has_only_an_unsafe_fix(transcript):
    assert [issue.risk for issue in report(transcript).issues] == ["may_be_rewind"]
    assert fixed(transcript) == bytes(transcript)
    assert "USER_1" in texts_in(loaded(fixed(transcript, unsafe=True)))


def test_turns_that_may_be_withdrawn_are_not_repaired():
    transcript = Transcript(version="2.1.50")
    transcript.user("WITHDRAWN")
    transcript.assistant(call("unanswered"))
    assert fixed(transcript.turn(1, parent=None)) == bytes(transcript)


def test_input_tokens_that_keep_rising_prove_a_break():
    assert [issue.fix for issue in report(second_root(18_000, 40_000, 41_000)).issues] == ["safe"]


@pytest.mark.parametrize("path", fixtures("injected/*/null_parent*.jsonl"))
def test_a_numbered_or_queued_prompt_proves_a_break(path):
    assert [issue.fix for issue in report(path.read_bytes()).issues] == ["safe"]


def test_a_compaction_may_follow_a_record_that_was_never_written():
    transcript = turns(1)
    transcript.last = {"uuid": "never written"}
    transcript.compact()
    assert rules_in(transcript.turn(2)) == []
