"""`scan` of the other agents' files: generated sessions against their floor, and one huge one."""

import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks import floor
from benchmarks.measuring import cheapest, fresh_home, run
from tests.agents.subject import Subject
from tests.agents.subjects import SUBJECTS
from tests.home import RIFFD, Home

_SESSIONS, _SESSION_BYTES = 500, 1_000_000


def write_session(home: Home, subject: Subject, random: Random, size: int) -> Path:
    lines = subject.bulk(random, size)
    with (path := subject.place(home.path, next(lines))).open("ab") as file:
        file.writelines(lines)
    return path


def _floor(subject: Subject) -> float:
    """In this process, so without the start of Python that `scan` pays for."""
    started = time.process_time()
    floor.main(str(subject.agent.layout.folders()[0]), subject.ids)
    return time.process_time() - started


def agents(full: bool) -> Iterator[str]:
    for subject in (subject for subject in SUBJECTS.values() if subject.versions):
        with fresh_home() as home:
            for seed in range(_SESSIONS):
                write_session(home, subject, Random(seed), _SESSION_BYTES)
            base = min(_floor(subject) for _ in range(3))
            scan = cheapest(home, [RIFFD, "scan"]).cpu
            yield f"scan of {subject.agent.title}: {scan / base:.1f}x its floor ({scan:.2f} s CPU against {base:.2f})"
        with fresh_home() as home:
            path = write_session(home, subject, Random(0), size := 2_000_000_000 if full else 200_000_000)
            scan_peak, sync_peak = (
                run(home, [RIFFD, *words]).peak_mib for words in (["scan", path], ["run", "--once"])
            )
            yield f"one {size / 1e9:g} GB session of it: scan {scan_peak:.0f} MiB, initial load {sync_peak:.0f} MiB"
