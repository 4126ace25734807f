"""A long session under a running daemon: appends while it has an issue, and the first append after a restart."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.corpus import write_long_session
from benchmarks.measuring import cpu_so_far, fresh_home
from tests.acting import append
from tests.builder import Transcript, line_of, turns
from tests.home import Daemon, Home

_RECORDS, _LINE_BYTES = 96_000, 500
_TURNS, _APPENDS_PER_TURN = 5, 20
_RESTING_SECONDS = 7
"""Longer than the search index gathers changes, or the engine waits before it is started afresh."""


def _cpu_of(daemon: Daemon, act: Callable[[], object]) -> float:
    """Until all that it set off is done."""
    before = cpu_so_far(daemon.process.pid)
    act()
    while True:
        so_far = cpu_so_far(daemon.process.pid)
        time.sleep(_RESTING_SECONDS)
        if cpu_so_far(daemon.process.pid) - so_far < 0.1:
            return so_far - before


def _prompt(path: Path, transcript: Transcript, **fields: object) -> None:
    append(path, line_of(transcript.user("a prompt " * 40, **fields)))


def cold_append(full: bool) -> Iterator[str]:
    with fresh_home() as home:
        path, daemon = home.project / "session.jsonl", home.daemon()
        transcript = write_long_session(elsewhere := home.path / path.name, 100_000_000)
        home.project.mkdir()
        first_read = _cpu_of(daemon, lambda: elsewhere.rename(path))
        daemon.stop()
        _cpu_of(daemon := home.daemon(), lambda: None)
        cold = _cpu_of(daemon, lambda: _prompt(path, transcript))
        yield (
            f"first append to 100 MB after a restart: {cold / first_read:.2f} of the first read "
            f"({cold:.2f} and {first_read:.1f} s CPU, with the store, the detectors and the search index)"
        )


def open_issue(full: bool) -> Iterator[str]:
    """A client has the session open, so its issue stays. It goes quiet between turns, when put-off work comes due."""

    def converse() -> None:
        for _ in range(_TURNS):
            for _ in range(_APPENDS_PER_TURN):
                _prompt(path, transcript)
                time.sleep(0.05)
            time.sleep(3)

    def break_it() -> None:
        transcript.records = []
        append(path, transcript.turn("broken", parent="missing"))

    with fresh_home() as home:
        path = home.project / "session.jsonl"
        transcript = write_long_session(path, _RECORDS * _LINE_BYTES, _LINE_BYTES)
        records = path.read_bytes().count(b"\n")
        home.register_client(path)
        daemon = home.daemon(RIFFD_QUIET_SECONDS=2)
        _cpu_of(daemon, lambda: None)
        healthy = _cpu_of(daemon, converse)
        _cpu_of(daemon, break_it)
        if daemon.status()["issues_open"] != 1:
            raise RuntimeError("the session has no open issue")
        damaged, per_append = _cpu_of(daemon, converse), 1000 / (_TURNS * _APPENDS_PER_TURN)
        yield (
            f"an append to {records:,} records with an open issue: {damaged / healthy:.2f}x a healthy one "
            f"({damaged * per_append:.1f} and {healthy * per_append:.1f} ms CPU, stored too)"
        )
        alone, meanwhile = [], []
        for _ in range(7):
            time.sleep(5)  # Or the long session's check is put off.
            alone.append(_seconds_to_issue(home, daemon))
            _prompt(path, transcript, parent="missing too")
            time.sleep(0.03)
            meanwhile.append(_seconds_to_issue(home, daemon))
        yield (
            f"another session's issue while that one is checked: median {1000 * statistics.median(meanwhile):.0f} ms, "
            f"worst {1000 * max(meanwhile):.0f} ms, against {1000 * statistics.median(alone):.0f} ms alone"
        )


def _seconds_to_issue(home: Home, daemon: Daemon) -> float:
    path, started = home.write(bytes(turns(1)) + b"torn\n", age=0), time.perf_counter()
    while f"{path}:6: unreadable-line" not in daemon.log:
        time.sleep(0.002)
    return time.perf_counter() - started
