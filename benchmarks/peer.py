"""From nothing to searchable, beside agentsview, which `make benchmark` installs. Both start from the same files."""

import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import floor
from benchmarks.corpus import COPIES, write_corpus
from benchmarks.measuring import Cost, cheapest, cpu_so_far, fresh_home, megabytes, run
from tests.builder import turns
from tests.home import RIFFD, Home

AGENTSVIEW = Path(__file__).parents[1] / ".tools/agentsview/bin/agentsview"


def _riffd(home: Home) -> Cost:
    """The daemon with its children, until every session is checked, archived, stored and indexed."""
    started, daemon = time.perf_counter(), home.daemon()
    while daemon.status()["backlog_bytes"]:
        time.sleep(1)
    daemon.ask("search", query="session", role="title", everything=True, limit=1)  # It waits for the index.
    cost = Cost(cpu_so_far(daemon.process.pid), time.perf_counter() - started, 0)
    daemon.stop()
    return cost


def _agentsview(home: Home) -> Cost:
    without_network = [shutil.which("unshare"), "--net", "--map-root-user"]
    return run(home, [*without_network, "env", "AGENTSVIEW_NO_DAEMON=1", AGENTSVIEW, "sync"])


def _commands(home: Home) -> str:
    python, status, search = (
        statistics.median(run(home, command, (0, 1, 3)).wall for _ in range(11))
        for command in ([sys.executable, "-c", "pass"], [RIFFD, "status"], [RIFFD, "search", "recorder"])
    )
    return f"{status / python:.0f}x and {search / python:.0f}x python -c pass ({python:.3f} s)"


def peer(full: bool) -> Iterator[str]:
    for is_varied in (False, True):
        with fresh_home() as home:
            write_corpus(home.projects, COPIES, COPIES, is_varied=is_varied)
            base = cheapest(home, [sys.executable, floor.__file__, home.projects]).cpu
            yield f"the corpus{', with other words in each copy' * is_varied}; the floor is {base:.2f} s of CPU"
            ours, theirs = _riffd(home), _agentsview(home)
            for name, cost, folder in (("riffd", ours, home.data), ("agentsview", theirs, home.path / ".agentsview")):
                yield f"  {name}: {cost.cpu / base:.0f}x the floor, {cost.wall:.0f} s, {megabytes(folder):.0f} MB"
            yield f"  riffd against agentsview: CPU {ours.cpu / theirs.cpu:.2f}, time {ours.wall / theirs.wall:.2f}"
            parts = (f"{name} {megabytes(home.data / name):.0f}" for name in ("archive", "store", "search"))
            yield f"  riffd's MB: {', '.join(parts)}"
            if not is_varied:
                yield f"  status and search without a daemon: {_commands(home)}"
    with fresh_home() as home:
        home.write(turns(3))
        run(home, [RIFFD, "run", "--once"])
        yield f"status and search without a daemon, on one session: {_commands(home)}"
