"""Moving and restoring: a whole home of 5,000 sessions, and one large transcript."""

import os
import shutil
from collections.abc import Iterator

from benchmarks.corpus import write_long_session
from benchmarks.measuring import fresh_home, run
from tests.home import RIFFD, Home
from tests.projects import put, session_in

SESSIONS = 5000


def _archived_home(path: os.PathLike[str], sessions: int) -> tuple[Home, float]:
    """With the CPU of its initial load. One session in five has side files, and one in ten is recent."""
    home = Home(path)
    for number in range(sessions):
        path = session_in(home, home.path / f"project{number % 40}", age=(90 if number % 10 else 2) * 86400 + number)
        if number % 5 == 0:
            put(path.with_suffix("") / "tool-results/b1.txt", b"output")
            put(home.client / "file-history" / path.stem / "0a@v1", b"before")
    return home, run(home, [RIFFD, "run", "--once"]).cpu


def moved_home(full: bool) -> Iterator[str]:
    with fresh_home() as outer:
        old, first_sync = _archived_home(outer.path / "old", SESSIONS)
        moved = run(Home(old.path.rename(outer.path / "new")), [RIFFD, "run", "--once"]).cpu
        yield f"after a home of {SESSIONS:,} moved: {moved:.1f} s CPU, {moved / first_sync:.2f}x its initial load"


def restoring(full: bool) -> Iterator[str]:
    costs = []
    for sessions in (SESSIONS // 10, SESSIONS):
        with fresh_home() as outer:
            old, _ = _archived_home(outer.path / "old", sessions)
            shutil.copytree(old.data, (new := Home(outer.path / "new")).data)
            costs.append(run(new, [RIFFD, "restore", "--all"]))
            if (restored := len(list(new.projects.glob("*/*.jsonl")))) != sessions:
                raise RuntimeError(f"only {restored} of {sessions} sessions came back")
    small, large = costs
    yield (
        f"restore --all of {SESSIONS:,} for another user: {large.cpu:.1f} s CPU, "
        f"{large.cpu / small.cpu:.1f}x a tenth of that, peak {large.peak_mib:.0f} MiB"
    )
    with fresh_home() as home:
        write_long_session(path := home.project / "large.jsonl", 200_000_000, 20_000)
        run(home, [RIFFD, "run", "--once"])
        os.truncate(path, 0)
        yield f"restore --force of 200 MB: peak {run(home, [RIFFD, 'restore', '--force', path]).peak_mib:.0f} MiB"
