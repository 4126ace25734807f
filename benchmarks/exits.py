"""How soon a session is repaired once its client exits: `python -m benchmarks.exits`.

The loop of real clients runs if they are installed (`make clients`), in a network that has only loopback.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.corpus import write_long_session
from benchmarks.measuring import fresh_home, percentile
from tests.acting import append
from tests.builder import call, line_of, result
from tests.client.refusing import RefusedLoop
from tests.home import wait_for
from tests.resume_kit.isolate import is_isolated, isolated
from tests.resume_kit.resume import CURRENT, client_path

_SIZES = (50_000, 1_000_000, 5_000_000, 20_000_000)
_QUIET_SECONDS = 2
_GAP_SECONDS = 0.5


def exit_to_repair(size: int, times: int) -> Iterator[float]:
    """A registered process holds a damaged session, rests, writes its last line as the client does, and is ended."""
    with fresh_home() as home:
        path = home.project / "session.jsonl"
        transcript, daemon = write_long_session(path, size), home.daemon(RIFFD_QUIET_SECONDS=_QUIET_SECONDS)
        for number in range(times):
            client, inode, transcript.records = home.register_client(path), path.stat().st_ino, []
            transcript.user("a prompt")
            transcript.assistant(call(f"bad id {number}"))
            transcript.user(result(f"bad id {number}"))
            transcript.assistant("an answer")
            append(path, transcript)
            daemon.wait_until(issues_open=1)
            time.sleep(_QUIET_SECONDS + 1 + size / 2e7)
            transcript.leaf(transcript.last)
            append(path, line_of(transcript.records[-1]))
            client.kill()
            client.wait()
            exited = time.perf_counter()
            while path.stat().st_ino == inode and time.perf_counter() < exited + 60:
                time.sleep(0.001)
            yield 1000 * (time.perf_counter() - exited)
            daemon.wait_until(repairs=number + 1)


def loop(version: str, times: int) -> int:
    """How many of the runs that follow a refused one are accepted."""
    with fresh_home() as home, ExitStack() as stack:
        os.environ["RESUME_KIT_ISOLATED"] = "1"  # A fresh home has cleared it, and the caller has checked.
        runs, passed = stack.enter_context(RefusedLoop(home, version, RIFFD_QUIET_SECONDS=_QUIET_SECONDS)), 0
        for number in range(times):
            runs.be_refused(number)
            time.sleep(_GAP_SECONDS)
            passed += runs.resume(f"AFTER_{number}")
            wait_for(lambda: not runs.daemon.status()["issues_open"])
            time.sleep(_GAP_SECONDS)
        return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exits", description=__doc__)
    parser.add_argument("--times", type=int, default=20, help="exits for each figure")
    parser.add_argument("--only", choices=("sizes", "loop"))
    arguments = parser.parse_args()
    for size in _SIZES if arguments.only != "loop" else ():
        took = list(exit_to_repair(size, arguments.times if size < 2e6 else max(1, arguments.times // 4)))
        figures = f"median {percentile(took, 0.5):.0f} ms, worst {max(took):.0f} ms of {len(took)}"
        print(f"exit to repaired, {size / 1e6:g} MB: {figures} (load {os.getloadavg()[0]:.1f})", flush=True)
    if arguments.only == "sizes":
        return
    if not client_path(CURRENT).exists():
        print("the loop of real clients is left out: `make clients` installs them")
    elif not is_isolated():
        again = [sys.executable, "-m", "benchmarks.exits", "--only", "loop", "--times", str(arguments.times)]
        sys.exit(subprocess.run(isolated(again)).returncode)
    else:
        for version in (CURRENT, "2.1.50"):
            passed = f"{loop(version, arguments.times)} of {arguments.times}"
            print(f"client {version}, 0.5 s after a refusal: {passed} accepted (load {os.getloadavg()[0]:.1f})")


if __name__ == "__main__":
    main()
