"""Times `riffd pick` in a real terminal, with a daemon and 5,000 made-up sessions: `python -m benchmarks.picker`.

Exits 1 if the median first frame takes over 500 ms, or the 95th percentile of keystrokes over 50 ms.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil

from benchmarks import pages
from benchmarks.measuring import cpu_so_far, fresh_home, percentile, run
from tests.home import RIFFD, Home
from tests.terminal import ESCAPE, Terminal

FIRST_FRAME_MS, KEYSTROKE_MS = 500, 50
ROUNDS = 5
_SECONDS_BETWEEN_KEYS = 0.1


class Round(NamedTuple):
    first_frame: float
    first_frame_cpu: float
    daemon_cpu: float
    keystrokes: list[float]
    keystroke_cpu: float


def fill(home: Home, sessions: int) -> None:
    """One turn each is enough, since the list and its filter depend only on the number of sessions and their titles."""
    rng = random.Random(0)
    for _ in range(sessions):
        session, transcript = pages.make_session(rng, 1, is_broken=False)
        home.write(transcript, f"../{transcript.last['cwd'].replace('/', '-')}/{session}.jsonl")


def seconds_until(terminal: Terminal, began: float, is_shown: Callable[[], bool]) -> float:
    """The time ends as the frame's bytes arrive, so it leaves out the emulator's own work."""
    while not ((arrived := terminal.read(30)) and is_shown()):
        if arrived is None:
            raise RuntimeError(f"the picker stopped drawing:\n{terminal.text}")
    return arrived - began


def one_round(home: Home, daemon_pid: int, query: str) -> Round:
    """The first frame counts once it has rows. Each keystroke counts until the frame that shows it."""
    with Terminal() as terminal:
        daemon_before, began = cpu_so_far(daemon_pid), time.perf_counter()
        process = home.spawn([RIFFD, "pick", "--all"], {"TERM": "xterm-256color"}, **terminal.streams)
        first_frame = seconds_until(terminal, began, lambda: terminal.lines[2].startswith(">"))
        first_cpu, daemon_cpu, keystrokes = cpu_so_far(process.pid), cpu_so_far(daemon_pid) - daemon_before, []
        time.sleep(3 * _SECONDS_BETWEEN_KEYS)
        cpu_before = cpu_so_far(process.pid)
        for count, key in enumerate(query, 1):
            while terminal.read(_SECONDS_BETWEEN_KEYS):
                pass
            began, column = time.perf_counter(), len("Find: ") + count
            terminal.type(key)
            keystrokes.append(seconds_until(terminal, began, lambda at=column: terminal.screen.cursor.x == at))
        keystroke_cpu = (cpu_so_far(process.pid) - cpu_before) / len(query)
        terminal.type(ESCAPE)
        terminal.wait_for_exit(process)
    return Round(first_frame, first_cpu, daemon_cpu, keystrokes, keystroke_cpu)


def measure(home: Home) -> bool:
    daemon = home.daemon("--mode", "observe")
    daemon.wait_until()
    daemon.ask("search", query=pages.RARE, everything=True, limit=1)  # The index is complete after this.
    with_typo = pages.MIDDLING[:2] + pages.MIDDLING[3:]
    rounds = [one_round(home, daemon.process.pid, f"{pages.COMMON} {with_typo}") for _ in range(ROUNDS)]
    first_frame, cpu, daemon_cpu, key_cpu = (1000 * statistics.median(each[n] for each in rounds) for n in (0, 1, 2, 4))
    keys = [1000 * seconds for each in rounds for seconds in each.keystrokes]
    print(
        f"First frame: {first_frame:.0f} ms, with {cpu:.0f} ms of CPU in the picker and {daemon_cpu:.0f} in the daemon"
    )
    print(
        f"A keystroke: median {statistics.median(keys):.0f} ms, 95th percentile {percentile(keys, 0.95):.0f} ms, "
        f"{key_cpu:.0f} ms of CPU. The load average is {psutil.getloadavg()[0]:.1f}."
    )
    return first_frame <= FIRST_FRAME_MS and percentile(keys, 0.95) <= KEYSTROKE_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=5000)
    sessions = parser.parse_args().sessions
    with fresh_home() as home:
        fill(home, sessions)
        run(home, [RIFFD, "run", "--once", "--mode", "observe"])
        is_in_budget = measure(home)
    sys.exit(0 if is_in_budget else "A time is over its budget.")


if __name__ == "__main__":
    main()
