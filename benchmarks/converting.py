"""`riffd convert` of one large session of each agent, against `riffd scan` of it."""

from collections.abc import Iterator
from random import Random

from benchmarks.agents import write_session
from benchmarks.corpus import write_long_session
from benchmarks.measuring import fresh_home, run
from tests.agents.subjects import SUBJECTS
from tests.home import RIFFD

_SESSION_BYTES = 100_000_000


def convert(full: bool) -> Iterator[str]:
    for subject in SUBJECTS.values():
        with fresh_home() as home:
            if subject.versions:
                path = write_session(home, subject, Random(0), _SESSION_BYTES)
            else:
                write_long_session(path := home.write(b""), _SESSION_BYTES)
            scan, converted = (run(home, [RIFFD, command, path]) for command in ("scan", "convert"))
            ratio = f"{converted.cpu / scan.cpu:.1f}x its scan ({converted.cpu:.2f} s CPU against {scan.cpu:.2f})"
            yield f"convert of 100 MB of {subject.agent.title}: {ratio}, {converted.peak_mib:.0f} MiB"
