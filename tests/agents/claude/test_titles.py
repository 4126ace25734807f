"""`fixed` checks every repair's title. These are the places where riffd's own text comes first."""

import pytest

from tests.agents.claude.examples import image
from tests.builder import Transcript, call, result, text
from tests.judging import fixed, title_in_picker, title_in_riffd


def orphan_first():
    transcript = Transcript()
    transcript.user(result("lost"))
    transcript.assistant("DONE_0")
    return transcript.turn(1)


def orphan_after_a_command():
    transcript = Transcript()
    transcript.user("<local-command-stdout>ok</local-command-stdout>")
    transcript.user(result("lost"))
    return transcript.turn(1)


def second_result_first():
    transcript = Transcript()
    transcript.assistant(call("a"))
    transcript.user(result("a"))
    transcript.user(result("a", "OUT_lost"))
    return transcript.turn(1)


def refused(*prompts):
    transcript = Transcript()
    for blocks in prompts:
        transcript.user(*blocks)
    transcript.api_error("Could not process image")
    return transcript


@pytest.mark.parametrize(
    "transcript",
    [
        orphan_first(),
        orphan_after_a_command(),
        second_result_first(),
        refused([image("QQ=="), image("Qg=="), text("USER_1")]),
        refused([image("QQ==")], ["USER_1"]),
    ],
)
def test_text_that_riffd_writes_does_not_become_the_title(transcript):
    repaired = fixed(transcript, unsafe=True)
    assert b"[riffd:" in repaired
    assert title_in_riffd(repaired) == "USER_1"
    assert title_in_picker(repaired) == "USER_1"


def test_a_session_that_an_earlier_riffd_retitled_is_listed_by_its_prompt():
    assert title_in_riffd(fixed(orphan_first()).replace(b',"isMeta":true', b"")) == "USER_1"
