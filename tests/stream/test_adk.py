"""The adapter against the real ADK runner. Only the model is scripted."""

import asyncio
from itertools import pairwise

import pytest
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.events import Event
from google.adk.models.base_llm import BaseLlm
from google.adk.runners import InMemoryRunner
from google.adk.utils.streaming_utils import StreamingResponseAggregator
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from riffd.stream.adk import AdkTracker
from tests.stream.test_manual import read_examples
from tests.transcript.passages.texts import distinct_passages, examples, prose, splitters

A = prose(1)
STREAMING = RunConfig(streaming_mode=StreamingMode.SSE)
PROMPT = types.UserContent("Go on.")


class ScriptedModel(BaseLlm):
    """Plays one list of chunks per request through the aggregator that ADK's Gemini model uses."""

    model: str = "scripted"
    script: list

    async def generate_content_async(self, llm_request, stream=False):
        aggregator = StreamingResponseAggregator()
        for chunk in self.script.pop(0):
            if isinstance(chunk, Exception):
                raise chunk
            candidate = types.Candidate(content=types.ModelContent(chunk))
            response = types.GenerateContentResponse(candidates=[candidate], model_version="scripted-1")
            async for partial in aggregator.process_response(response):
                if stream:
                    yield partial
        yield aggregator.close()


def look_up(city: str) -> str:
    """Report the weather."""
    return f"Sunny in {city}"


def call(city):
    return types.Part.from_function_call(name="look_up", args={"city": city})


def runner_for(*script):
    runner = InMemoryRunner(LlmAgent(name="agent", model=ScriptedModel(script=list(script)), tools=[look_up]))
    runner.auto_create_session = True
    return runner


def start(runner, config=STREAMING):
    return runner.run_async(user_id="u", session_id="s", new_message=PROMPT, run_config=config)


async def collect(events):
    return [event async for event in events]


def parts_of(events):
    return [part for event in events if event.content for part in event.content.parts or []]


def text_of(events, thought=False):
    return "".join(part.text for part in parts_of(events) if part.text and bool(part.thought) == thought)


def cities_of(events):
    return [part.function_call.args["city"] for part in parts_of(events) if part.function_call]


def event(*parts, author="agent", partial=None, **fields):
    content = types.ModelContent(list(parts)) if parts else None
    return Event(invocation_id="i", author=author, partial=partial, content=content, **fields)


WEATHER = (["Let me ", "check.", call("Oslo"), call("Oslo")], ["All ", "good."])


async def test_unfiltered_events_hold_everything_twice():
    events = await collect(start(runner_for(*WEATHER)))
    assert text_of(events) == "Let me check." * 2 + "All good." * 2
    assert cities_of(events) == ["Oslo"] * 4


@pytest.mark.parametrize("config", [STREAMING, RunConfig()], ids=["streaming", "whole responses"])
async def test_each_text_call_and_result_is_passed_on_once_and_history_stays_whole(config):
    runner = runner_for(*WEATHER)
    events = await collect(AdkTracker("s").wrap_async(start(runner, config)))
    assert text_of(events) == "Let me check.All good."
    assert cities_of(events) == ["Oslo"] * 2
    assert sum(len(event.get_function_responses()) for event in events) == 2
    assert [event.is_final_response() for event in events] == [False] * (len(events) - 1) + [True]
    session = await runner.session_service.get_session(app_name=runner.app_name, user_id="u", session_id="s")
    assert text_of(session.events) == "Go on.Let me check.All good."


def test_the_sync_runner_is_filtered_too():
    source = runner_for(*WEATHER).run(user_id="u", session_id="s", new_message=PROMPT, run_config=STREAMING)
    events = list(AdkTracker("s").wrap(source))
    assert text_of(events) == "Let me check.All good."
    assert cities_of(events) == ["Oslo"] * 2


@examples
@given(distinct_passages, st.integers(1, 2), st.lists(st.integers(1, 599), max_size=2))
def test_text_is_shown_once_with_tool_calls_and_across_turns(texts, copies, cuts):
    def split(text):
        ends = sorted({0, len(text), *(cut for cut in cuts if cut < len(text))})
        return [text[start:end] for start, end in pairwise(ends)]

    first, second, _ = texts
    runner = runner_for([*split(first * copies), call("Oslo")], split(first + second), split(first))
    tracker = AdkTracker("s")

    async def two_turns():
        return [await collect(tracker.wrap_async(start(runner))) for _ in range(2)]

    turns = [(text_of(events), cities_of(events)) for events in asyncio.run(two_turns())]
    assert turns == [(first + second, ["Oslo"]), (first, [])]
    assert [found.stage for found in tracker.events if found.stage != "stream"] == ["model"] * (copies - 1) + ["runner"]
    assert tracker.metrics.responses == 3
    assert tracker.metrics.errors == 0


async def test_thoughts_and_images_are_passed_on_once():
    image = types.Part.from_bytes(data=b"png", mime_type="image/png")
    runner = runner_for([types.Part(text="Hmm.", thought=True), "Here: ", image, "nice."])
    events = await collect(AdkTracker("s").wrap_async(start(runner)))
    assert text_of(events, thought=True) == "Hmm."
    assert text_of(events) == "Here: nice."
    assert parts_of(events).count(image) == 1


async def test_a_call_whose_arguments_stream_is_passed_on_whole():
    def fragment(text, **fields):
        argument = types.PartialArg(json_path="$.city", string_value=text)
        return types.Part(function_call=types.FunctionCall(partial_args=[argument], **fields))

    runner = runner_for([fragment("Os", name="look_up", will_continue=True), fragment("lo")], ["Done."])
    assert cities_of(await collect(AdkTracker("s").wrap_async(start(runner)))) == ["Oslo"]


async def test_what_was_held_is_passed_on_when_the_model_fails():
    source, events = start(runner_for([A, A[:50], call("Oslo"), ConnectionError()])), []

    async def consume():
        async for passed in AdkTracker("s").wrap_async(source):
            events.append(passed)

    with pytest.raises(ConnectionError):
        await consume()
    assert text_of(events) == A + A[:50]
    assert cities_of(events) == ["Oslo"]


async def test_advice_names_the_model_of_the_events():
    tracker = AdkTracker("s", temperature=0.1)
    await collect(tracker.wrap_async(start(runner_for([A, A]))))
    assert tracker.events[0].advice.startswith("scripted-1 repeated itself within one response (temperature=0.1)")


@examples
@given(splitters)
def test_parallel_agents_may_say_the_same(split):
    partials = [event(chunk, author=author, partial=True) for chunk in split(A[:60]) for author in "ab"]
    events = list(AdkTracker("s").wrap([*partials, event(A, author="a"), event(A, author="b")]))
    assert [text_of(passed for passed in events if passed.author == author) for author in "ab"] == [A, A]


def test_an_event_with_no_content_does_not_end_a_response():
    events = [event("One, ", partial=True), event(), event("two.", partial=True), event("One, two.")]
    passed = list(AdkTracker("s").wrap(events))
    assert text_of(passed) == "One, two."
    assert len(passed) == 4


@pytest.mark.parametrize("boundary", [event(turn_complete=True), event(author="user")], ids=["turn end", "user"])
def test_a_live_session_may_be_asked_again(boundary):
    assert text_of(AdkTracker("s").wrap([event(A), boundary, event(A)])) == A + A


async def test_the_example_in_the_manual_prints_the_answer_once(capsys):
    namespace = {}
    for example in read_examples().examples:
        exec(example.source, namespace)
    capsys.readouterr()
    await namespace["print_answer"](
        runner_for(*WEATHER), user_id="u", session_id="s", new_message=PROMPT, run_config=STREAMING
    )
    assert capsys.readouterr().out == "Let me check.All good."
