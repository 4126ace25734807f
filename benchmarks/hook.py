"""Measures the installed hook command against a real daemon in a throwaway home: `python -m benchmarks.hook`."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from time import perf_counter

import anyio

from benchmarks.measuring import fresh_home, percentile
from riffd.agents.claude.reading import read_record
from riffd.features.reads.finder import ReadFinder
from tests import builder
from tests.features.reads.hooked_client import HookedClient
from tests.features.reads.read_sequences import run_sequence
from tests.home import PUBLIC, Daemon, Home, wait_for
from tests.judging import CLAUDE

_MAX_P99_MILLISECONDS = 50
_MAX_MEDIAN_RATIO = 1.5
_LONG_SESSION_READS = 5000
_TREE_FILES = 299
"""With the file that is read, the largest tree that riffd looks through before a search."""
_TEXT = "def function(argument): return argument + 1\n" * 230


def run(command: list[str], data: bytes = b"") -> tuple[bytes, float]:
    """The output, and the milliseconds from start to exit."""
    began = perf_counter()
    done = subprocess.run(command, input=data, capture_output=True, check=True)
    return done.stdout, (perf_counter() - began) * 1000


async def measure_time(home: Home, daemon: Daemon, command: list[str], earlier_reads: int, rounds: int) -> bool:
    """The baseline takes turns with the hook, so that both meet the same load."""
    spent: list[float] = []

    async def send(data: bytes) -> bytes:
        output, milliseconds = run(command, data)
        spent.append(milliseconds)
        return output

    client = HookedClient(send, home.path / f"app{earlier_reads}", home.project)
    for number in range(_TREE_FILES):
        (client.folder / f"{number}.txt").touch()
    (client.folder / "a.py").write_text(_TEXT)
    lengthen(client, daemon, earlier_reads)
    wait_for(client.has_settled)
    megabytes = client.path.stat().st_size / 1e6

    times: dict[str, list[float]] = defaultdict(list)
    signals = 0
    for _ in range(rounds):
        times["python -c pass"].append(run([sys.executable, "-c", "pass"])[1])
        for tool, arguments in (("Read", {"file_path": "a.py"}), ("Glob", {"pattern": "*.py"})):
            signals += (await client.use(tool, **arguments)).verdict == "waste"
            times[f"before a {tool}"].append(spent[-2])
            times[f"after a {tool}"].append(spent[-1])
    baseline = statistics.median(times["python -c pass"])
    times["every hook call"] = spent
    print(f"After {earlier_reads:,} reads ({megabytes:.0f} MB): {signals} of {2 * (rounds - 1)} repeats signalled")
    for label, each in times.items():
        median = statistics.median(each)
        print(f"  {label:16} median {median:5.1f} ms ({median / baseline:.2f}x), p99 {percentile(each, 0.99):5.1f} ms")
    is_quick = (
        percentile(spent, 0.99) < _MAX_P99_MILLISECONDS and statistics.median(spent) <= _MAX_MEDIAN_RATIO * baseline
    )
    return is_quick and signals == 2 * (rounds - 1)


def lengthen(client: HookedClient, daemon: Daemon, reads: int) -> None:
    """Give the session a past, both in the daemon's memory and in its transcript."""
    for number in range(reads):
        call_id, arguments = f"past{number}", {"file_path": "a.py", "limit": 1000 + number}
        fields = {"tool_name": "Read", "tool_input": arguments, "tool_use_id": call_id}
        daemon.ask("hook", payload=client.payload("PostToolUse", **fields, tool_response=_TEXT).hex())
        client.transcript.assistant(builder.call(call_id, **arguments))
        client.transcript.user(builder.result(call_id, _TEXT))
    client.prompt()
    wait_for(lambda: daemon.status()["bytes_read"] >= client.path.stat().st_size)
    daemon.wait_until()


async def measure_accuracy(home: Home, command: list[str], sequences: int) -> bool:
    async def send(data: bytes) -> bytes:
        return run(command, data)[0]

    counts = Counter[str]()
    for seed in range(sequences):
        counts += await run_sequence(seed, send, home.path / f"sequence{seed}", home.project)
    print(f"{sequences} sequences, {counts['calls']:,} calls: {counts['false']} of {counts['signals']:,} signals false")
    for kind in ("reads", "searches"):
        print(f"  {counts[f'caught {kind}']:,} of {counts[f'wasteful {kind}']:,} {kind} with the same output caught")
    return counts["false"] < 0.02 * counts["signals"] and counts["caught reads"] >= 0.95 * counts["wasteful reads"]


def measure_finder() -> None:
    paths = sorted(PUBLIC.rglob("*.jsonl"))
    sessions = [list(filter(None, map(read_record, path.read_bytes().split(b"\n")))) for path in paths]
    times: dict[str, list[float]] = defaultdict(list)
    for records in sessions:
        finder, reads = ReadFinder(CLAUDE, 120), set[str]()
        for record in records:
            calls = [call.id for call in record.calls if call.name in ("Read", "Grep", "Glob")]
            reads.update(calls)
            is_read = calls or reads.intersection(result.call_id for result in record.results)
            began = perf_counter()
            finder.feed(record)
            times["reads and their results" if is_read else "other records"].append((perf_counter() - began) * 1e6)
    for label, each in times.items():
        print(f"Public transcripts, {label}: {len(each):,}, mean {statistics.mean(each):.1f} µs")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="timed calls of each kind; 0 skips them")
    parser.add_argument("--sequences", type=int, default=500, help="generated sessions; 0 skips them")
    options = parser.parse_args()
    if options.rounds < 0 or options.rounds == 1 or options.sequences < 0:
        parser.error("give 0 or at least 2 rounds, and 0 or more sequences")
    machine = f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"Python {platform.python_version()} on {machine}")
    passed = []
    with fresh_home() as home:
        command = ["/bin/sh", "-c", home.riffd("hook", "install", "--json").json["command"]]
        daemon = home.daemon()
        for reads in (0, _LONG_SESSION_READS) if options.rounds else ():
            passed.append(await measure_time(home, daemon, command, reads, options.rounds))
        if options.sequences:
            passed.append(await measure_accuracy(home, command, options.sequences))
        daemon.stop()
    measure_finder()
    if not all(passed):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    anyio.run(main)
