"""What users have reported hurts the real client before the fix, and no longer after it."""

import json
import re

import pytest

from riffd.base.source import BytesSource
from riffd.editing.copy import plan_copy
from riffd.editing.plan import safe_fixes
from tests.agents.claude import stuck
from tests.judging import INSPECTOR, fixed, loaded, records_in, rules_in, texts_in
from tests.resume_kit.api_rules import Violation
from tests.resume_kit.mock_api import context_of
from tests.resume_kit.resume import CURRENT, resume

pytestmark = pytest.mark.client

OLDER, CONTEXT = "2.1.50", context_of(200_000)
BOTH = (OLDER, CURRENT)
MARKER = re.compile(r"\b(?:USER|SAY|OUT|DONE)_\w+")
# The markers that are in the file, and are rightly not sent.
SUMMARISED = {"USER_3", "DONE_3"}

HURTS = {
    "hook_progress_forks_the_chain": BOTH,
    "late_answer_grafted_on_an_old_call": BOTH,
    "summary_line_lost": BOTH,
    "summary_is_an_api_error": BOTH,
    "summarised_from_the_middle": BOTH,
    "too_long_by_the_last_result": (CURRENT,),
    "tool_name_over_200_characters": (OLDER,),
    "tool_input_is_a_string": (OLDER,),
    "foreign_server_tool_id": (OLDER,),
    "thinking_without_text": (OLDER,),
}
RELATIVES = {
    "killed_after_the_boundary": (stuck.killed_after_the_boundary, (OLDER,)),
    "late_result_on_the_chain": (lambda: stuck.grafted_result(on_the_chain=True, placeholder=True), BOTH),
    "long_over_many_turns": (stuck.long_over_many_turns, BOTH),
}
CASES = [
    *((name, version) for name, versions in HURTS.items() for version in versions),
    *((name, version) for name, (_, versions) in RELATIVES.items() for version in versions),
]


def markers_in(messages):
    return set(MARKER.findall(" ".join(texts_in(messages))))


@pytest.mark.parametrize(("name", "version"), CASES)
def test_it_hurts_before_the_fix_and_resumes_whole_after_it(name, version):
    data = bytes(RELATIVES[name][0]()) if name in RELATIVES else stuck.reported(name)
    expected = markers_in(record for record in records_in(data) if record["type"] in ("user", "assistant"))
    expected -= SUMMARISED if name == "summarised_from_the_middle" else set()
    if name == "too_long_by_the_last_result":  # The client has compacted it, in vain.
        expected = markers_in(loaded(data))
    # 2.1.50 sends only the parallel results that are on the chain, from a healthy file too.
    expected -= {"OUT_2", "OUT_4"} if version == OLDER and name in HURTS and b"OUT_4" in data else set()
    before = resume(version, data, limit=CONTEXT)
    assert not before.accepted or expected - markers_in(before.messages)
    after = resume(version, fixed(data, unsafe=True), limit=CONTEXT)
    assert after.accepted, (after.errors, after.output)
    assert expected - markers_in(after.messages) == set()


@pytest.mark.parametrize("version", BOTH)
def test_a_conversation_that_the_client_logs_as_too_long_is_shortened_enough_to_compact(version):
    # The current client gets by unless the last result alone is too long.
    data = stuck.reported("too_long_by_the_last_result") if version == CURRENT else None
    logged = data or resume(version, bytes(stuck.long_over_many_turns(error=None)), limit=CONTEXT).transcript
    assert rules_in(logged) == ["too-long"]
    compacted = resume(version, fixed(logged, unsafe=True), limit=CONTEXT, prompt="/compact")
    assert compacted.errors == []
    assert compacted.transcript.count(b'"compact_boundary"') > logged.count(b'"compact_boundary"')


@pytest.mark.parametrize("version", BOTH)
def test_a_refusal_that_no_rule_knows_is_reported_and_its_copy_resumes(version):
    def refuse_the_poison(body):
        return Violation("poison", "a reason unheard of") if "POISON" in json.dumps(body["messages"]) else None

    logged = resume(version, bytes(stuck.turns(2)), limit=refuse_the_poison, prompt="POISON").transcript
    assert rules_in(logged) == ["refused-request"]
    assert not resume(version, logged, limit=refuse_the_poison).accepted
    copy = plan_copy(BytesSource(logged), INSPECTOR, 1, safe_fixes, last_accepted=True).result
    resumed = resume(version, copy.read(0, copy.size), limit=refuse_the_poison)
    assert resumed.accepted
    assert markers_in(resumed.messages) == markers_in(stuck.turns(2).records)
