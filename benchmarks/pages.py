"""Times the dashboard on 5,000 made-up sessions: `python -m benchmarks.pages`.

Exits 1 if, with a daemon running, a median is over 300 ms.
"""

import argparse
import fcntl
import os
import platform
import random
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from itertools import accumulate, product
from urllib.request import ProxyHandler, build_opener

from benchmarks.measuring import fresh_home
from tests.builder import Transcript, call, result
from tests.home import RIFFD, Home, wait_for

BUDGET_MS = 300
ROUNDS = 7
LONG_MESSAGES = 10_000

# Words follow Zipf's law, so the first few are in nearly every session and the last in nearly none.
WORDS = ["".join(parts) for parts in product(["ka", "lo", "mi", "nu", "po", "ra", "so", "tu", "vo", "zu"], repeat=4)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
COMMON, MIDDLING, RARE = WORDS[0], WORDS[40], WORDS[4000]


def make_session(rng: random.Random, turns: int, *, is_broken: bool) -> tuple[str, Transcript]:
    """Each turn has four messages. About one read in ten is repeated, and one answer in a hundred is doubled."""

    def prose(words: int) -> str:
        return " ".join(rng.choices(WORDS, cum_weights=WEIGHTS, k=words))

    session, project = str(uuid.UUID(int=rng.getrandbits(128), version=4)), f"/home/dev/project{rng.randrange(40)}"
    transcript, start = Transcript(session, cwd=project), rng.randrange(90) * 86400
    file, output = "", ""
    for turn in range(turns):
        if not file or rng.random() > 0.1:
            file, output = f"{project}/{rng.choice(WORDS)}.py", prose(200)
        at, answer = start + 60 * turn, prose(40)
        link = {"parent": str(uuid.UUID(int=0))} if is_broken and turn == turns // 2 else {}
        transcript.user(prose(15), at=at, **link)
        transcript.assistant(call(f"t{turn}", file_path=file), at=at + 10)
        transcript.user(result(f"t{turn}", output), at=at + 20)
        transcript.assistant(f"{answer}\n\n{answer}" if rng.random() < 0.01 else answer, at=at + 30)
    return session, transcript


def fill(home: Home, sessions: int) -> list[str]:
    """One session in fifty is damaged, and so are the long ones. Returns the ids of those."""
    rng, long_ones = random.Random(0), []
    for number in range(sessions):
        is_long = number < 2
        turns = LONG_MESSAGES // 4 if is_long else 4
        session, transcript = make_session(rng, turns, is_broken=is_long or number % 50 == 0)
        home.write(transcript, f"{session}.jsonl", age=3600 + rng.randrange(365 * 86400))
        long_ones += [session] * is_long
    return long_ones


def measure(label: str, *actions: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """Takes the actions in turn, and returns the median in milliseconds."""
    times = []
    for number in range(ROUNDS):
        before()
        began = time.perf_counter()
        actions[number % len(actions)]()
        times.append(1000 * (time.perf_counter() - began))
    print(f"  {label:<46}{statistics.median(times):>7.0f}{max(times):>9.0f}", flush=True)
    return statistics.median(times)


def is_unlocked(home: Home) -> bool:
    with (home.data / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def time_pages(home: Home, sessions: int) -> bool:
    long_ones = fill(home, sessions)
    size = sum(path.stat().st_size for path in home.project.iterdir())
    daemon = home.daemon()
    wait_for(lambda: (s := daemon.status())["sessions"] == sessions and not s["backlog_bytes"] + s["issues_open"], 900)
    server = home.spawn([RIFFD, "dashboard", "--no-open", "--port", "0"], stdout=subprocess.PIPE, text=True)
    address, _, token = server.stdout.readline().strip().partition("/?")
    opener, repairs = build_opener(ProxyHandler({})), daemon.ask("repairs")["repairs"]

    def page(path: str) -> Callable[[], object]:
        return lambda: opener.open(f"{address}{path}{'&' if '?' in path else '?'}{token}").read()

    daemon.ask("search", query=RARE, everything=True)  # It waits for the index.
    three = WORDS[20:23]
    hits = {word: daemon.ask("search", query=word, limit=1)["total"] for word in (RARE, MIDDLING, COMMON)}
    long_repair = next(repair["id"] for repair in repairs if long_ones[0] in repair["path"])
    cases = {
        "Overview": [page("/")],
        "Sessions": [page("/sessions")],
        "Sessions, repaired, page 2": [page("/sessions?state=repaired&page=2")],
        **{f"Sessions, a word in {count:,}": [page(f"/sessions?q={word}")] for word, count in hits.items()},
        "Sessions, three words": [page(f"/sessions?q={'+'.join(three)}")],
        # Two in turn, since the last one that was opened is kept in memory.
        f"A session of {LONG_MESSAGES:,} messages": [page(f"/sessions/{session}") for session in long_ones],
        "Another page of it": [page(f"/sessions/{long_ones[0]}?page={number}") for number in (25, 50)],
        "Repairs": [page("/repairs")],
        "That session's repair": [page(f"/repairs/{long_repair}")],
        "Duplicates": [page("/duplicates")],
        "Waste": [page("/waste")],
        "Metrics": [page("/metrics")],
    }
    print(f"{sessions:,} sessions, {size / 1e6:.0f} MB, {len(repairs)} repairs; milliseconds, of {ROUNDS} runs")
    counts = ", ".join(f"{daemon.ask('search', query=word, limit=1)['total']:,}" for word in three)
    print(f"The three words are in {counts} sessions. The load average is {os.getloadavg()[0]:.1f}.")
    print(f"{'With a daemon':<48} median  slowest")
    medians = [measure(label, *actions) for label, actions in cases.items()]
    daemon.stop()
    print("With no daemon")
    for label in ("Overview", "Sessions", f"Sessions, a word in {hits[MIDDLING]:,}"):
        measure(label, *cases[label])
    for label in ("Overview", "Sessions"):
        measure(f"{label}, after a pause", *cases[label], before=lambda: wait_for(partial(is_unlocked, home)))
    return max(medians) <= BUDGET_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=5000)
    sessions = parser.parse_args().sessions
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    with fresh_home() as home:
        is_in_budget = time_pages(home, sessions)
    sys.exit(0 if is_in_budget else f"A median is over {BUDGET_MS} ms.")


if __name__ == "__main__":
    main()
