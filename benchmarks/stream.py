"""Measures the stream library and the detector on the public transcripts: `python -m benchmarks.stream`."""

import platform
import random
import statistics
import sys
from collections.abc import Iterable
from itertools import accumulate
from time import perf_counter_ns
from typing import Literal

from benchmarks.measuring import percentile
from riffd.stream import MIN_PASSAGE, ResponseTracker
from tests.home import PUBLIC
from tests.transcript.passages.texts import split
from tests.transcript.passages.transcripts import assistant_texts, detector_steps, findings_in


def measure(label: str, cases: Iterable[tuple[list[str], str]], mode: Literal["delta", "cumulative"] = "delta") -> None:
    """Stream each case's chunks, and print how many show the expected text and what the calls cost."""
    tracker = ResponseTracker("benchmark", mode=mode)
    feeds, closes, right = [], [], []
    for chunks, expected in cases:
        shown = []
        for chunk in chunks:
            began = perf_counter_ns()
            shown.append(tracker.feed(chunk))
            feeds.append((perf_counter_ns() - began) / 1000)
        began = perf_counter_ns()
        shown.append(tracker.close())
        closes.append((perf_counter_ns() - began) / 1000)
        right.append("".join(shown) == expected)
    print(
        f"{label}: {sum(right)} of {len(right)} right, {tracker.metrics.duplication_events} events; "
        f"{len(feeds):,} chunks, median {statistics.median(feeds):.1f} µs, "
        f"99th percentile {percentile(feeds, 0.99):.1f} µs; "
        f"close, median {statistics.median(closes):.1f} µs"
    )


def measure_detector() -> None:
    sessions = [list(detector_steps(path)) for path in sorted(PUBLIC.rglob("*.jsonl"))]
    began = perf_counter_ns()
    findings = sum(len(findings_in(steps)) for steps in sessions)
    elapsed = (perf_counter_ns() - began) / 1000
    steps = sum(map(len, sessions))
    kilobytes = sum(path.stat().st_size for path in PUBLIC.rglob("*.jsonl")) / 1000
    print(
        f"detector: {findings} findings in {len(sessions)} transcripts; {steps:,} records, "
        f"{elapsed / steps:.1f} µs a record, {elapsed / kilobytes:.2f} µs per KB of transcript"
    )


def main() -> None:
    if not PUBLIC.is_dir():
        sys.exit(f"The public transcripts are not at {PUBLIC}.")
    rng = random.Random(0)
    texts = assistant_texts(PUBLIC)
    long_texts = [text for text in texts if len(text) > MIN_PASSAGE]
    print(f"Python {platform.python_version()} on {platform.machine()}; chunks of 1 to 40 characters")
    measure("as written", ((split(text, rng), text) for text in texts))
    measure("cumulative", ((list(accumulate(split(text, rng))), text) for text in texts), "cumulative")
    measure("doubled", ((split(text * 2, rng), text) for text in long_texts))
    measure("doubled after a blank line", ((split(f"{text}\n\n{text}", rng), f"{text}\n\n") for text in long_texts))
    measure("a million dashes", [(split("-" * 1_000_000, rng), "-" * 1_000_000)])
    measure_detector()


if __name__ == "__main__":
    main()
