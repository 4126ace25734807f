"""A conversation that ends in the API's refusal is never called healthy, and each has a way out."""

import json
import re

import pytest

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.editing.copy import plan_copy
from riffd.editing.plan import safe_fixes
from tests.acting import exported, fix
from tests.agents.claude import stuck
from tests.agents.claude.examples import answered_by
from tests.builder import SESSION, Transcript, broken_chain, call, killed_in_a_call, result, thinking, turns
from tests.judging import INSPECTOR, api_faults, fixed, loaded, records_in, report, rules_in, texts_in


def ending_in(said, transcript=None, **fields):
    transcript = transcript or turns(1)
    transcript.user("USER_last")
    transcript.assistant(said, model="<synthetic>", tokens=0, isApiErrorMessage=True, **fields)
    return transcript


def accepted_copy(transcript):
    copy = plan_copy(BytesSource(bytes(transcript)), INSPECTOR, 1, safe_fixes, last_accepted=True).result
    return copy.read(0, copy.size)


def blocks_in(data):
    return [b for r in loaded(data) if isinstance(r["message"]["content"], list) for b in r["message"]["content"]]


@pytest.mark.parametrize(
    ("said", "fields", "quoted"),
    [
        ('API Error: 400 {"type":"error","error":{"message":"no such thing"},"request_id":"r"}', {}, "“no such thing”"),
        ("API Error: 400 due to tool use concurrency issues.", {}, "tool use concurrency issues"),
        ("API Error (a-model): 422 odd", {}, "422 odd"),
        ("API Error: 413 Payload", {}, "413 Payload"),
        ("Something new.", {"apiErrorStatus": 400}, "Something new."),
        ("Something new.", {"errorDetails": '400 {"error":{"message":"the details"}}'}, "“the details”"),
        ("Prompt is too long", {}, "Prompt is too long"),
        ("Image was too large. Double press esc to go back.", {}, "Image was too large"),
        ("API Error: 400 \x1b[2Jtwo\nlines " + "x" * 5000, {}, "\\x1b[2Jtwo lines"),
    ],
    ids=range(9),
)
def test_a_refusal_that_no_rule_knows_is_reported_with_its_text(said, fields, quoted):
    (issue,) = report(ending_in(said, **fields)).issues
    assert issue.rule == "refused-request"
    assert issue.severity == "blocks_resume"
    assert quoted in issue.message
    assert len(issue.message) < 500


@pytest.mark.parametrize(
    ("said", "fields"),
    [
        ('API Error: 429 {"error":{"message":"would exceed 400 requests, or 20 image requests"}}', {}),
        ("API Error: 529 Overloaded", {}),
        ("API Error: 500 Internal server error", {}),
        ("API Error: 401 OAuth token has expired. Please run /login", {}),
        ("Invalid API key · Please run /login", {"error": "authentication_failed"}),
        ("API Error: Connection error.", {}),
        ("Request timed out", {}),
        ("You've hit your limit · resets 4pm", {"apiErrorStatus": 429}),
    ],
)
def test_limits_overload_sign_in_and_network_errors_are_no_damage(said, fields):
    assert rules_in(ending_in(said, **fields)) == []


def test_a_refusal_about_the_account_is_minor():
    (issue,) = report(ending_in("Credit balance is too low", apiErrorStatus=400)).issues
    assert issue.severity == "minor"


def test_an_outage_after_a_refusal_does_not_hide_it():
    assert rules_in(ending_in("API Error: 529 Overloaded", stuck.refused())) == ["refused-request"]


def test_a_refusal_is_over_once_the_model_answers():
    assert rules_in(stuck.refused().turn(4)) == []


def test_a_refusal_that_a_compaction_preserved_is_over():
    transcript = stuck.refused()
    preserved = {"uuids": [record["uuid"] for record in transcript.records[-2:]]}
    preserved["anchorUuid"] = transcript.compact(preservedMessages=preserved)["uuid"]
    assert rules_in(transcript) == []


@pytest.mark.parametrize(
    ("transcript", "error", "rule"),
    [
        (answered_by(result("t2", "", is_error=True)), "content cannot be empty if `is_error`", "empty-error-result"),
        (killed_in_a_call(), "`tool_use` ids were found without `tool_result` blocks", "missing-result"),
        (broken_chain(), "unexpected `tool_use_id` found", "broken-chain"),
        (stuck.with_call({"input": []}), "messages.5.content.0.tool_use.input: Input should be", "invalid-call-input"),
    ],
)
def test_the_issue_that_causes_a_refusal_quotes_it_and_its_fix_ends_it(transcript, error, rule):
    (issue,) = report(ending_in(f"API Error: 400 {error}", transcript)).issues
    assert issue.rule == rule
    assert issue.severity == "blocks_resume"
    assert error in issue.message
    assert rules_in(fixed(transcript)) == []


def test_an_unrelated_repair_leaves_the_refusal_reported():
    transcript = ending_in("API Error: 400 unheard of", answered_by(result("t2", "", is_error=True)))
    assert rules_in(fixed(transcript)) == ["refused-request"]


def test_a_refusal_after_a_repair_is_reported_again():
    transcript = ending_in(said := "API Error: 400 tool use concurrency", killed_in_a_call())
    transcript.records = [fixed(transcript)]
    assert rules_in(ending_in(said, transcript)) == ["refused-request"]


class TestTheCopyOfWhatWasAccepted:
    def test_it_ends_with_the_last_plain_answer(self):
        copy = accepted_copy(stuck.refused())
        assert texts_in(loaded(copy)) == texts_in(loaded(turns(2)))
        assert rules_in(copy) == []

    def test_it_leaves_out_a_round_that_the_api_never_took(self):
        transcript = turns(1)
        transcript.user("USER_2")
        transcript.assistant(thinking(), "SAY_2", response="r")
        callers = [transcript.assistant(call(name), response="r") for name in "ab"]
        for name, caller in zip("ab", callers, strict=True):
            transcript.user(result(name), parent=caller)
        transcript.api_error("unheard of")
        assert texts_in(records_in(accepted_copy(transcript))[:-1])[-2:] == ["DONE_1", "USER_2"]

    def test_it_keeps_the_parallel_results_that_the_api_took(self):
        transcript = Transcript()
        transcript.user("USER_1")
        callers = [transcript.assistant(call(name), response="r") for name in "ab"]
        for name, caller in zip("ba", reversed(callers), strict=True):
            transcript.user(result(name), parent=caller)
        transcript.assistant(call("c"))
        transcript.user(result("c"))
        transcript.api_error("unheard of")
        assert sorted(texts_in(loaded(copy := accepted_copy(transcript)))) == ["OUT_a", "OUT_b", "USER_1"]
        assert api_faults(copy) == []

    @pytest.mark.parametrize("transcript", [turns(1), ending_in("API Error: 400 odd", Transcript())])
    def test_there_is_none_without_a_refusal_and_an_accepted_turn(self, transcript):
        with pytest.raises(RiffdError, match="does not end in a refusal that follows an accepted turn"):
            accepted_copy(transcript)


class TestTooLong:
    @pytest.mark.parametrize("error", [stuck.TOO_LONG, "Prompt is too long"])
    def test_many_small_outputs_are_shortened_oldest_first_until_there_is_room(self, error):
        repaired = fixed(transcript := stuck.long_over_many_turns(error=error), unsafe=True)
        outputs = [text for text in texts_in(loaded(repaired)) if text.startswith("OUT_")]
        assert 120_000 < len(json.dumps(outputs)) // 4 < 150_000
        is_whole = [len(output) == 10_000 for output in outputs]
        assert is_whole == sorted(is_whole)
        assert fixed(transcript) == bytes(transcript)

    def test_every_prompt_and_answer_stays(self):
        def spoken(data):
            return [text for text in texts_in(loaded(data)) if not text.startswith("OUT_")]

        assert spoken(fixed(transcript := stuck.long_over_many_turns(), unsafe=True)) == spoken(transcript)

    def test_one_large_output_spares_the_rest(self):
        assert fixed(stuck.reported("too_long_by_the_last_result"), unsafe=True).count(b"[riffd:") == 1

    def test_media_gives_way_and_the_title_stays(self):
        repaired = fixed(stuck.long_by_screenshots(), unsafe=True)
        assert 60 < repaired.count(b'"type":"image"') < 90
        assert rules_in(repaired) == []

    def test_prompts_that_alone_are_too_long_get_the_general_way_out(self):
        transcript = stuck.long_over_many_turns(2, error=None)
        transcript.user("x" * 900_000)
        transcript.api_error("prompt is too long: 230000 tokens > 200000 maximum")
        assert rules_in(transcript) == ["refused-request"]


@pytest.mark.parametrize(
    ("written", "sent"),
    [("/a", {"input": "/a"}), ('{"path": "/a"}', {"path": "/a"}), ([1], {"input": [1]}), (None, {}), ("", {})],
)
def test_an_input_becomes_an_object(written, sent):
    assert [b["input"] for b in blocks_in(fixed(stuck.with_call({"input": written}))) if b.get("id") == "t2"] == [sent]


@pytest.mark.parametrize(("written", "sent"), [("a b" * 70, ("a_b" * 70)[:64]), ("", "unnamed"), ("x" * 200,) * 2])
def test_a_tool_name_becomes_one_that_the_api_takes(written, sent):
    repaired = fixed(stuck.with_call({"name": written}))
    assert [block["name"] for block in blocks_in(repaired) if block.get("id") == "t2"] == [sent]
    assert written.encode() in repaired


def test_a_shorter_limit_for_names_counts_once_the_api_states_it():
    error = "API Error: 400 messages.5.content.0.tool_use.name: String should have at most 128 characters"
    assert rules_in(ending_in(error, stuck.with_call({"name": "x" * 150}))) == ["invalid-tool-name"]


def test_only_the_thinking_without_text_goes():
    kept = [block["thinking"] for block in blocks_in(fixed(stuck.hollow_thinking())) if block["type"] == "thinking"]
    assert kept == ["THOUGHT_3"]


def test_a_foreign_server_tool_is_healthy_until_it_is_refused():
    (transcript := stuck.foreign_server_tool()).records.pop()
    assert rules_in(transcript) == []


async def test_a_stub_leads_to_the_original_output(home, start_service):
    service, path = await start_service(), home.write(stuck.long_over_many_turns(), f"{SESSION}.jsonl")
    await fix(service, path, unsafe=True)
    record, session = re.search(r"record (\S+) in `riffd export (\S+) --version N`", path.read_text()).groups()
    (original,) = [r for r in records_in(await exported(service, session, version=1)) if r["uuid"] == record]
    assert texts_in([original]) == ["OUT_t1 ".ljust(10_000, "x")]
