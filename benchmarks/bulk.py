"""Work on whole files: scan, one huge transcript, and shapes that could go quadratic."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import floor
from benchmarks.corpus import COPIES, write_corpus, write_long_session
from benchmarks.measuring import cheapest, fresh_home, run
from riffd.agents.claude.checker import ClaudeChecker
from riffd.base.source import BytesSource
from tests.acting import append
from tests.builder import Transcript, call, line_of, result, turns
from tests.home import RIFFD
from tests.judging import INSPECTOR


def corpus(full: bool) -> Iterator[str]:
    with fresh_home() as home:
        write_corpus(home.projects, COPIES, COPIES)
        base = cheapest(home, [sys.executable, floor.__file__, home.projects]).cpu
        yield f"floor: {base:.2f} s CPU"
        scan = cheapest(home, [RIFFD, "scan"])
        yield f"scan: {scan.cpu / base:.1f}x the floor ({scan.cpu:.2f} s CPU, {scan.wall:.2f} s wall)"


def huge_transcript(full: bool) -> Iterator[str]:
    for line_bytes, is_early in ((20_000, False), (5_000, True), (3_000, False), (3_000, True)):
        yield from one_huge_transcript(2_000_000_000 if full else 200_000_000, line_bytes, is_early=is_early)


def one_huge_transcript(size: int, line_bytes: int, *, is_early: bool) -> Iterator[str]:
    """With a break in its first turns, or in its last."""
    with fresh_home() as home:
        path = home.project / "huge.jsonl"
        transcript = write_long_session(path, size, line_bytes, broken_turn=2 if is_early else None)
        if not is_early:
            transcript.records = []
            append(path, transcript.turn("last", parent="missing"))
        name = f"{size / 1e9:g} GB of {line_bytes // 1000} kB lines, broken {'early' if is_early else 'late'}"
        for command, code in (("scan", 1), ("fix", 0)):
            cost = run(home, [RIFFD, command, path], (code,))
            yield f"{command} of {name}: {cost.peak_mib:.0f} MiB, {cost.cpu:.0f} s CPU"


def _long_chain(size: int) -> bytes:
    return bytes(turns(size // 5 - 1).turn("last", parent="missing"))


def _many_faults(size: int) -> bytes:
    transcript = turns(1)
    for number in range(size // 4):
        transcript.user(f"prompt {number}", parent=f"missing {number}")
        transcript.assistant(call(f"unanswered{number}"), call(f"bad id {number}"))
        transcript.user(result(f"bad id {number}"), result(f"orphan{number}"))
    return bytes(transcript)


def _parallel_calls(size: int) -> bytes:
    transcript = Transcript()
    transcript.user("prompt")
    callers = [transcript.assistant(call(f"t{number}"), response="one") for number in range(size)]
    for number in range(0, size, 2):
        transcript.user(result(f"t{number}"), parent=callers[number])
    return bytes(transcript)


_SHAPES: dict[str, tuple[int, Callable[[int], bytes]]] = {
    "records in a chain": (200_000, _long_chain),
    "faults in one file": (10_000, _many_faults),
    "parallel calls": (5_000, _parallel_calls),
    "NUL bytes": (100_000_000, lambda size: bytes(turns(1)) + bytes(size)),
}


def _line_in_pieces(pieces: int) -> float:
    data, detector = line_of(turns(0).user("x" * 1000 * pieces)), ClaudeChecker(INSPECTOR.rules)
    source, started = BytesSource(data), time.process_time()
    for start in range(0, len(data), 1000):
        detector.session.feed(data[start : start + 1000])
        detector.check(source, live=True, quick=True)
    return time.process_time() - started


def shapes(full: bool) -> Iterator[str]:
    """Linear work takes at most ten times as long at ten times the size."""
    for name, (size, make) in _SHAPES.items():
        costs = []
        for scaled in (size // 10, size):
            with fresh_home() as home:
                path: Path = home.write(make(scaled))
                costs.append(run(home, [RIFFD, "fix", path]).cpu)
        yield f"fix with {size:,} {name}: {costs[1]:.1f} s CPU, {costs[1] / costs[0]:.1f}x a tenth of that"
    small, large = _line_in_pieces(5_000), _line_in_pieces(50_000)
    yield f"a line in 50,000 pieces: {large:.2f} s CPU, {large / small:.1f}x a tenth of that"
