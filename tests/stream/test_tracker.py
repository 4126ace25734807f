import asyncio
import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate, zip_longest
from logging.handlers import BufferingHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from riffd.stream import ResponseTracker
from riffd.transcript.passages.prose import MAX_PASSAGE
from tests.transcript.passages.texts import HONEST, distinct_passages, examples, passages, prose, reworded, splitters

A, B = prose(1), prose(2)


def show(tracker, chunks, **closing):
    return "".join(tracker.feed(chunk) for chunk in chunks) + tracker.close(**closing)


def verdicts(tracker):
    return [(event.stage, event.method, event.dropped) for event in tracker.events]


@contextmanager
def logged():
    handler, logger = BufferingHandler(capacity=1000), logging.getLogger("riffd.stream")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


def cause(stage, tracker, text, split):
    """Stream `text` with one duplicate that `stage` caused, and return what is shown."""
    if stage == "model":
        return show(tracker, split(text + text))
    if stage == "runner":
        return show(tracker, split(text), end_of_turn=False) + show(tracker, split(text))
    return "".join(map(tracker.feed, split(text))) + tracker.feed(text, final=True)


stages = st.sampled_from(["model", "runner", "stream"])
padding = st.sampled_from(["", " ", "\n", "\n\n"])


@examples
@given(padding, passages, padding, st.integers(2, 4), splitters)
def test_a_doubled_response_is_shown_once_however_it_is_chunked(before, text, after, copies, split):
    tracker, text = ResponseTracker("s"), before + text + after
    assert show(tracker, split(text * copies)) == text
    assert verdicts(tracker) == [("model", "hash", True)] * (copies - 1)


@examples
@given(passages, padding, splitters)
def test_whitespace_between_the_copies_stays(text, gap, split):
    assert show(ResponseTracker("s"), split(text + gap + text)) == text + gap


@examples
@given(st.text(max_size=399) | passages | st.sampled_from(list(HONEST.values())), splitters)
def test_a_response_without_duplication_passes_byte_for_byte(text, split):
    tracker = ResponseTracker("s")
    assert show(tracker, split(text)) == text
    assert tracker.events == []
    assert tracker.metrics.errors == 0


@examples
@given(passages, st.integers(1, 199), splitters)
def test_a_copy_that_stops_short_is_released(text, missing, split):
    assert show(ResponseTracker("s"), split(text + text[:-missing])) == text + text[:-missing]


@examples
@given(passages, splitters)
def test_text_is_held_only_while_it_matches_the_opening(text, split):
    tracker, fed, shown = ResponseTracker("s"), "", ""
    for chunk in split(text + text[:50] + "§ and on"):
        fed, shown = fed + chunk, shown + tracker.feed(chunk)
        assert text.startswith(fed.removeprefix(shown))
        assert len(shown) >= min(len(fed), 200)
    assert tracker.close() == ""


@pytest.mark.parametrize("chunk", ["-", "ha ", "| worker | waiting for the lock on the queue |\n", "\ud83d"])
def test_equal_chunks_are_neither_dropped_nor_held(chunk):
    tracker = ResponseTracker("s")
    assert [tracker.feed(chunk) for _ in range(500)] == [chunk] * 500
    assert tracker.metrics.errors == 0


@examples
@given(passages, st.integers(1, 2), splitters, st.booleans())
def test_cumulative_chunks_are_shown_once(text, copies, split, with_final):
    tracker = ResponseTracker("s", mode="cumulative")
    shown = "".join(map(tracker.feed, accumulate(split(text * copies))))
    assert shown + (tracker.feed(text * copies, final=True) if with_final else tracker.close()) == text


@examples
@given(st.text(min_size=1), st.text(), splitters)
def test_a_final_aggregate_adds_only_what_is_new(text, more, split):
    tracker = ResponseTracker("s")
    assert "".join(map(tracker.feed, split(text))) + tracker.feed(text + more, final=True) == text + more
    assert verdicts(tracker) == [("stream", "hash", True)]


@examples
@given(distinct_passages, st.lists(stages, min_size=3, max_size=3), splitters)
def test_each_turn_is_shown_once_and_may_be_asked_for_again(texts, causes, split):
    tracker = ResponseTracker("s")
    for text, stage in zip(texts, causes, strict=True):
        assert cause(stage, tracker, text, split) == text
        assert show(tracker, split(text)) == text
    assert [event.stage for event in tracker.events] == causes


@examples
@given(distinct_passages, splitters)
def test_text_is_shown_once_across_tool_calls(texts, split):
    first, second, rest = texts
    tracker = ResponseTracker("s")
    responses = [first, "Checking.", second * 2, "Checking.", first + rest, first + rest]
    shown = [show(tracker, split(text), end_of_turn=False) for text in responses]
    assert shown == [first, "Checking.", second, "Checking.", rest, ""]
    assert [event.stage for event in tracker.events] == ["model", "runner", "runner"]


@examples
@given(passages, splitters, splitters)
def test_concurrent_sessions_do_not_affect_each_other(text, split, other_split):
    doubled, plain = ResponseTracker("doubled"), ResponseTracker("plain")
    pairs = zip_longest(split(text * 2), other_split(text), fillvalue="")
    first, second = zip(*[(doubled.feed(one), plain.feed(other)) for one, other in pairs], strict=True)
    assert "".join(first) + doubled.close() == "".join(second) + plain.close() == text
    assert [event.session_id for event in doubled.events + plain.events] == ["doubled"]


@examples
@given(passages, st.lists(stages, min_size=1, max_size=4), splitters)
def test_each_event_has_its_own_response_id_and_is_counted_and_logged_once(text, causes, split):
    trackers, ids = [ResponseTracker("session-7"), ResponseTracker("session-7")], []
    with logged() as records:
        for tracker in trackers:
            for count, stage in enumerate(causes, start=1):
                cause(stage, tracker, text, split)
                ids.append(tracker.response_id)
                assert tracker.metrics.duplication_events == count
    assert len(set(ids)) == len(ids)
    assert [event.response_id for tracker in trackers for event in tracker.events] == ids
    for record, response_id, stage in zip(records, ids, causes * 2, strict=True):
        assert record.levelno == logging.WARNING
        assert f"Dropped a duplicate: session=session-7 response={response_id} stage={stage}" in record.getMessage()


def test_a_doubled_response_may_come_a_character_at_a_time():
    assert show(ResponseTracker("s"), A + A) == A


def test_an_answer_that_starts_over_carries_on_where_it_stopped():
    assert show(ResponseTracker("s"), [A[:250], A]) == A


def test_similar_text_is_reported_and_shown():
    tracker = ResponseTracker("s")
    assert show(tracker, [A, reworded(A)]) == A + reworded(A)
    assert show(tracker, [B], end_of_turn=False) + show(tracker, [reworded(B)]) == B + reworded(B)
    assert tracker.feed(A) + tracker.feed(reworded(A), final=True) == A + reworded(A)
    assert verdicts(tracker) == [(stage, "similarity", False) for stage in ("model", "runner", "stream")]


@pytest.mark.parametrize(
    ("chunks", "final", "shown"),
    [
        ([], "All of it.", "All of it."),
        (["One, ", "two"], ", three.", "One, two, three."),
        (["no, no, "], "no", "no, no, no"),
        (["\nTrimmed.", "\n"], "Trimmed.", "\nTrimmed.\n"),
        (["Ends empty."], "", "Ends empty."),
    ],
)
def test_a_final_chunk_loses_nothing_new(chunks, final, shown):
    assert "".join(ResponseTracker("s").wrap([*chunks, (final, True)])) == shown


def test_an_aggregate_is_recognised_beyond_the_remembered_length():
    text, tracker = A + "x" * 2 * MAX_PASSAGE, ResponseTracker("s")
    assert tracker.feed(text) == text
    assert tracker.feed(text + "!", final=True) == "!"


def test_late_and_revised_cumulative_chunks_lose_nothing():
    tracker = ResponseTracker("s", mode="cumulative")
    chunks = ["It is", "It is 4", "It is", "It is 4.", "No: 5", "No: 5."]
    assert list(map(tracker.feed, chunks)) == ["It is", " 4", "", ".", "No: 5", "."]


def test_cumulative_chunks_fed_as_deltas_are_shown_and_blamed_on_the_stream():
    tracker, chunks = ResponseTracker("s"), [A[:end] for end in range(20, 180, 20)]
    assert show(tracker, chunks) == "".join(chunks)
    assert verdicts(tracker) == [("stream", "pattern", False)]


def test_reports_describe_the_response_and_serialise():
    tracker = ResponseTracker("s", user_id="u", model="some-model", temperature=0.2)
    show(tracker, ["Hello."])
    show(tracker, [A[:100], A[100:], A[:100], A[100:]])
    metadata, event, metrics = (
        json.loads(json.dumps(report.to_dict())) for report in (tracker.metadata, *tracker.events, tracker.metrics)
    )
    assert metadata.pop("time") <= event["time"]
    assert metadata == {
        "response_id": tracker.response_id,
        "session_id": "s",
        "user_id": "u",
        "chunks": 4,
        "duplicate_chunks": 2,
        "duplication_rate": 0.5,
        "model": "some-model",
        "temperature": 0.2,
    }
    assert event["position"] == len(A)
    assert event["preview"] == A[:100]
    assert "some-model" in event["advice"]
    assert "temperature=0.2" in event["advice"]
    assert metrics == {
        "responses": 2,
        "chunks": 5,
        "duplicate_chunks": 2,
        "duplication_rate": 0.4,
        "duplication_events": 1,
        "errors": 0,
    }


def test_threads_may_share_a_tracker():
    tracker, interval = ResponseTracker("s"), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            shown = list(pool.map(lambda _: [tracker.feed(A * 2, final=True) for _ in range(25)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert shown == [[A] * 25] * 4
    assert len({event.response_id for event in tracker.events}) == tracker.metrics.responses == 100


async def test_tasks_stream_side_by_side():
    async def chunks(text):
        for start in range(0, len(text), 7):
            await asyncio.sleep(0)  # Hands over to the other task.
            yield text[start : start + 7]

    async def collect(text):
        return "".join([shown async for shown in ResponseTracker("s").wrap_async(chunks(text))])

    assert await asyncio.gather(collect(A * 2), collect(A + A[:20])) == [A, A + A[:20]]


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="mode must be"):
        ResponseTracker("s", mode="snapshot")
    with pytest.raises(TypeError, match="not bytes"):
        ResponseTracker("s").feed(b"text")


def test_the_library_imports_neither_the_daemon_nor_the_database_nor_adk():
    program = "import sys, riffd.stream.adk; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[1] for name in modules if name.startswith("riffd.")} == {"base", "stream", "transcript"}
    assert not {"surrealdb", "google.adk", "loguru", "anyio"} & set(modules)
