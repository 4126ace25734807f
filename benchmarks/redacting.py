"""`riffd redact` on the corpus, with a made-up key in ten of its sessions."""

from collections.abc import Iterator

from benchmarks.corpus import COPIES, write_corpus
from benchmarks.measuring import fresh_home, run
from tests.builder import Transcript
from tests.features.erase.searching import KEY, leaky
from tests.home import RIFFD


def redact(full: bool) -> Iterator[str]:
    with fresh_home() as home:
        write_corpus(home.projects, COPIES, COPIES)
        for number in range(10):
            home.write(leaky(Transcript(f"leak{number}")))
        (key := home.path / "key").write_text(KEY)
        yield f"initial load: {run(home, [RIFFD, 'run', '--once']).cpu:.1f} s CPU"
        for option in ("--dry-run", "--yes"):
            cost = run(home, ["/bin/sh", "-c", 'exec "$0" redact "$1" < "$2"', RIFFD, option, key])
            yield f"redact {option}: {cost.cpu:.1f} s CPU, {cost.wall:.1f} s wall, peak {cost.peak_mib:.0f} MiB"
