from riffd.base.source import BytesSource
from riffd.features.duplicates.counting import DuplicateCounter, find_duplicates
from riffd.features.duplicates.rates import rates_view
from tests.builder import Transcript, call, result
from tests.features.duplicates.sessions import after_a_stop_hook, by_a_retry, inside_one_response, once, sample
from tests.judging import CLAUDE
from tests.transcript.passages.texts import prose


def count(transcript):
    counter = DuplicateCounter("seed", 0)
    return find_duplicates(CLAUDE, BytesSource(bytes(transcript)), counter), counter


def shares(views):
    return [(each["name"], each["responses"], each["duplicates"]) for each in views]


def test_rates_are_broken_down_and_an_api_error_is_no_response():
    transcript = sample(once, by_a_retry).transcript
    transcript.user("LATER", at=86400)
    transcript.assistant(prose(9) * 2, at=86400, model="other")
    rates = rates_view([count(transcript)[1].tally])
    assert rates["responses"] == 4
    assert rates["duplicated"] == 2
    assert rates["findings"] == 2
    assert rates["rate"] == 0.5
    assert shares(rates["by_day"]) == [("2026-03-01", 3, 1), ("2026-03-02", 1, 1)]
    assert shares(rates["by_model"]) == [("claude-opus-5-5", 3, 1), ("other", 1, 1)]
    assert shares(rates["by_type"]) == [("prompt", 3, 0), ("text", 4, 2)]
    assert shares(rates["by_stage"]) == [("model", 4, 1), ("runner", 4, 1)]


def test_advice_names_the_model_or_the_stop_hook():
    [inside, hooked, retried], _ = count(sample(inside_one_response, after_a_stop_hook, by_a_retry).transcript)
    assert "claude-opus-5-5" in inside.advice
    assert "`./check.sh`" in hooked.advice
    assert hooked.without_text().advice.startswith("A Stop hook blocked")
    assert retried.advice.startswith("A second response")


def test_a_meta_record_is_no_prompt():
    transcript = Transcript()
    transcript.assistant(prose(1))
    transcript.user("Continue.", isMeta=True)
    transcript.assistant(prose(1))
    assert [duplicate.stage for duplicate in count(transcript)[0]] == ["runner"]


def test_the_main_thread_may_quote_a_subagent():
    transcript = Transcript()
    transcript.assistant(prose(1), isSidechain=True)
    transcript.assistant(prose(1))
    assert count(transcript)[0] == []


def test_a_second_result_counts_against_the_response_that_called():
    transcript = Transcript()
    transcript.assistant(call("t1"), response="msg_caller")
    transcript.user(result("t1"))
    transcript.user(result("t1"))
    [duplicate], counter = count(transcript)
    assert duplicate.response == "msg_caller"
    assert duplicate.type == "result"
    assert duplicate.line == 3
    assert counter.tally.duplicated == 1


def test_a_short_text_that_a_retry_repeats_is_placed_on_its_own_line():
    transcript = Transcript()
    for number in (1, 2):
        transcript.assistant("Reading.", response=f"msg_try{number}")
        transcript.assistant(call(f"t{number}", path="/a"), response=f"msg_try{number}")
    [duplicate], _ = count(transcript)
    assert duplicate.line == 3
    assert duplicate.uuid == transcript.records[2]["uuid"]


def test_event_ids_differ_for_each_copy_and_survive_moved_lines():
    transcript = sample(once).transcript
    transcript.records += [transcript.last] * 2
    ids = [duplicate.event_id for duplicate in count(transcript)[0]]
    assert len(set(ids)) == 2
    assert [duplicate.event_id for duplicate in count(b"\n\n" + bytes(transcript))[0]] == ids
