import logging
from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from riffd.stream import ResponseTracker
from riffd.transcript.passages.scanner import RepeatScanner
from tests.transcript.passages.texts import examples, passages, prose, splitters

A = prose(1)


@examples
@given(passages, splitters, st.data())
def test_text_goes_through_whole_and_in_order_wherever_detection_fails(text, split, data):
    chunks = split(text + text[:-1])
    failing_call, calls, scan = data.draw(st.integers(0, len(chunks) - 1)), count(), RepeatScanner.scan

    def scan_then_fail(scanner, chunk):
        spans = scan(scanner, chunk)
        if next(calls) == failing_call:
            raise RuntimeError("broken")
        return spans

    tracker = ResponseTracker("s")
    with patch.object(RepeatScanner, "scan", scan_then_fail):
        assert "".join(tracker.wrap(chunks)) == text + text[:-1]
    assert tracker.metrics.errors == 1
    assert "".join(tracker.wrap([text, text])) == text


@pytest.mark.parametrize(
    "target",
    [
        "riffd.transcript.passages.scanner.RepeatScanner.finish",
        "riffd.transcript.passages.detector.Detector.response",
        "riffd.stream._received.Received.add",
        "riffd.stream._tracker.advise",
        "riffd.stream._reports.Metrics.__add__",
    ],
)
def test_a_failure_in_detection_or_counting_costs_no_text(target):
    tracker = ResponseTracker("s")
    with patch(target, side_effect=RuntimeError("broken")):
        shown = ["".join(tracker.wrap([A, A, A[:50]])) for _ in range(2)]
    assert shown == [A + A[:50]] * 2
    assert tracker.metrics.errors > 0


def test_a_failing_log_handler_costs_neither_text_nor_the_event():
    class Broken(logging.Handler):
        def emit(self, record):
            raise OSError("disk full")

    tracker = ResponseTracker("s")
    with patch.object(logging.getLogger("riffd.stream"), "handlers", [Broken()]):
        assert "".join(tracker.wrap([A, A, " More."])) == A + " More."
    assert tracker.metrics.errors == 1
    assert len(tracker.events) == 1


def broken_stream():
    yield A
    yield A[:50]
    raise ConnectionError


def test_held_text_is_yielded_before_the_error_of_a_stream():
    stream = ResponseTracker("s").wrap(broken_stream())
    assert next(stream) + next(stream) == A + A[:50]
    with pytest.raises(ConnectionError):
        next(stream)


async def test_held_text_is_yielded_before_the_error_of_an_async_stream():
    async def chunks():
        for chunk in broken_stream():
            yield chunk

    stream = ResponseTracker("s").wrap_async(chunks())
    assert await anext(stream) + await anext(stream) == A + A[:50]
    with pytest.raises(ConnectionError):
        await anext(stream)


def test_an_abandoned_stream_leaks_nothing_into_the_next_response():
    tracker = ResponseTracker("s")
    stream = tracker.wrap([A + A[:50], "never read"])
    assert next(stream) == A
    stream.close()
    assert list(tracker.wrap(["Next."])) == ["Next."]
