"""A first start on the corpus: until every session is checked and archived, and until the tables are filled."""

import subprocess
import sys
from collections.abc import Iterator

import psutil

from benchmarks import floor
from benchmarks.corpus import COPIES, write_corpus
from benchmarks.measuring import cheapest, cpu_so_far, forget_everything, fresh_home, run
from tests.home import RIFFD, Home


def _until_checked(home: Home) -> float:
    """The CPU that a daemon has taken by then, its own start included. The search index has its own figure."""
    forget_everything(home)
    daemon = home.spawn([RIFFD, "run"], stderr=subprocess.PIPE, text=True)
    next(line for line in daemon.stderr if "every session is checked and archived" in line)
    indexers = [each for each in psutil.Process(daemon.pid).children() if "indexer" in " ".join(each.cmdline())]
    cpu = cpu_so_far(daemon.pid) - sum(cpu_so_far(each.pid) for each in indexers)
    daemon.terminate()
    daemon.communicate()
    return cpu


def first_start(full: bool) -> Iterator[str]:
    with fresh_home() as home:
        write_corpus(home.projects, COPIES, COPIES)
        base = cheapest(home, [sys.executable, floor.__file__, home.projects]).cpu
        yield f"floor: {base:.2f} s CPU"
        checked = min(_until_checked(home) for _ in range(2))
        yield f"first start until checked and archived: {checked / base:.1f}x the floor ({checked:.1f} s CPU)"
        syncs = [forget_everything(home) or run(home, [RIFFD, "run", "--once"]) for _ in range(2)]
        sync = min(syncs, key=lambda cost: cost.cpu)
        yield f"initial load: {sync.cpu / base:.1f}x the floor ({sync.cpu:.1f} s CPU), peak {sync.peak_mib:.0f} MiB"
    if full:
        with fresh_home() as home:
            write_corpus(home.projects, 10 * COPIES, COPIES)
            large = run(home, [RIFFD, "run", "--once"])
            yield f"initial load of 5 GB: {large.cpu / sync.cpu:.1f}x that of 500 MB, peak {large.peak_mib:.0f} MiB"
