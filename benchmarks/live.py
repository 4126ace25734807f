"""The running daemon: latency, appends, restart, idling, start-up of commands, and a soak."""

import random
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.agents import write_session
from benchmarks.corpus import COPIES, write_corpus, write_long_session
from benchmarks.measuring import cpu_so_far, fresh_home, memory_mib, percentile, run
from riffd.storage.bus import IDLE_AFTER_SECONDS
from tests.acting import append
from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript, line_of, turns
from tests.home import RIFFD, Daemon, Home, wait_for

_SESSIONS = 50
_ISSUE_LOGGED = re.compile(r"INFO +(\S+):(\d+): unreadable-line")


def _caught_up(daemon: Daemon) -> dict:
    while (status := daemon.status())["backlog_bytes"]:
        time.sleep(0.1)
    return status


def _open_sessions(home: Home) -> dict[Path, Transcript]:
    sessions = {home.write(transcript, age=0): transcript for transcript in (turns(20) for _ in range(_SESSIONS))}
    for path in sessions:
        home.register_client(path)
    return sessions


def _latencies(home: Home, seconds: float) -> list[float]:
    """200 appends a second, every fifth one damaged. The daemon logs an issue as it publishes its event."""
    sessions, written, seen = _open_sessions(home), {}, {}
    process = home.spawn([RIFFD, "run"], stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if "is ready" in line)

    def listen() -> None:
        for match in filter(None, map(_ISSUE_LOGGED.search, process.stderr)):
            seen[match[1], int(match[2])] = time.perf_counter()

    threading.Thread(target=listen, daemon=True).start()
    rng, paths, deadline = random.Random(3), list(sessions), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        transcript = sessions[path := rng.choice(paths)]
        if rng.random() < 0.2:
            transcript.records.append(b'{"torn":%d\n' % len(transcript.records))
            written[str(path), len(transcript.records)] = time.perf_counter()
        else:
            transcript.user("a prompt " * 40)
        append(path, line_of(transcript.records[-1]))
        time.sleep(0.005)
    wait_for(lambda: seen.keys() >= written.keys())
    return [1000 * (seen[place] - at) for place, at in written.items()]


def latency(full: bool) -> Iterator[str]:
    for name, copies in (("", 0), (" during an initial load", COPIES)):
        with fresh_home() as home:
            write_corpus(home.projects, copies, copies)
            took = _latencies(home, 10)
            median, p99 = percentile(took, 0.5), percentile(took, 0.99)
            yield f"append to issue event{name}: median {median:.0f} ms, p99 {p99:.0f} ms"


def appends(full: bool) -> Iterator[str]:
    costs = []
    for size in (50_000, 500_000_000):
        with fresh_home() as home:
            path = home.project / "session.jsonl"
            transcript, daemon = write_long_session(path, size), home.daemon()
            _caught_up(daemon)
            _until_still(daemon)
            for count in (10, 200):  # The first round warms up.
                before = cpu_so_far(daemon.process.pid)
                for _ in range(count):
                    append(path, line_of(transcript.user("a prompt " * 40)))
                    time.sleep(0.05)
                _caught_up(daemon)
            costs.append(1000 * (cpu_so_far(daemon.process.pid) - before) / count)
    small, large = costs
    yield f"one append to 500 MB: {large / small:.2f}x one to 50 kB ({large:.1f} and {small:.1f} ms CPU, stored too)"


def _write_other_agents(home: Home) -> None:
    for subject in (subject for subject in SUBJECTS.values() if subject.versions):
        for seed in range(_SESSIONS):
            write_session(home, subject, random.Random(seed), 50_000)


def _until_still(daemon: Daemon) -> None:
    """The search index is made last, and the daemon slows its clock only some time after the last request."""
    before = 0.0
    while (now := cpu_so_far(daemon.process.pid)) - before > 0.5:
        before = now
        time.sleep(IDLE_AFTER_SECONDS + 5)


def resting(full: bool) -> Iterator[str]:
    with fresh_home() as home:
        write_corpus(home.projects, 51, 51)
        _write_other_agents(home)
        daemon = home.daemon()
        _caught_up(daemon)
        _until_still(daemon)
        before, seconds = cpu_so_far(daemon.process.pid), 360 if full else 120
        time.sleep(seconds)
        share = 100 * (cpu_so_far(daemon.process.pid) - before) / seconds
        files, memory = len(list(home.path.glob(".*/**/*.jsonl"))), memory_mib(daemon.process.pid)
        yield f"idle with {files:,} files of four agents: {share:.2f}% of a core, {memory:.0f} MiB with the store"
        python, helping, status = (
            statistics.median(run(home, command).wall for _ in range(21))
            for command in ([sys.executable, "-c", "pass"], [RIFFD, "--help"], [RIFFD, "status"])
        )
        yield f"--help and status: {helping / python:.1f}x and {status / python:.1f}x python -c pass ({python:.3f} s)"
        daemon.stop()
        started = time.perf_counter()
        daemon = home.daemon()
        took = time.perf_counter() - started
        yield f"restart: ready in {took:.2f} s, {_caught_up(daemon)['bytes_read']} bytes read again"


def soak(full: bool) -> Iterator[str]:
    """Twenty sessions grow at a time. Every two seconds one ends in damage, and a new one starts."""
    with fresh_home() as home:
        daemon, rng, seconds = home.daemon(RIFFD_QUIET_SECONDS=2), random.Random(4), 1200 if full else 60
        sessions = [(home.write(b""), Transcript()) for _ in range(20)]
        started, ticks, written = time.monotonic(), 0, 0
        for quarter in range(1, 5):
            memory = []
            while time.monotonic() - started < seconds * quarter / 4:
                ticks += 1
                path, transcript = sessions[index := rng.randrange(len(sessions))]
                transcript.records, is_ending = [], ticks % 20 == 0
                transcript.turn(rng.randbytes(12).hex(), **({"parent": "missing"} if is_ending else {}))
                transcript.assistant(rng.randbytes(1000).hex())
                append(path, data := bytes(transcript))
                written += len(data)
                if is_ending:
                    sessions[index] = (home.write(b""), Transcript())
                    memory.append(memory_mib(daemon.process.pid))
                time.sleep(0.1)
            disk = sum(file.stat().st_size for file in list(home.data.rglob("*")) if file.is_file())
            yield (
                f"soak at {seconds * quarter // 4} s: {daemon.status()['repairs']} repairs, "
                f"memory {min(memory):.0f} to {max(memory):.0f} MiB, "
                f"disk {disk / written:.1f}x the {written / 1e6:.0f} MB written"
            )
