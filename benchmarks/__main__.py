"""riffd's benchmark: `python -m benchmarks [--full] [PART]...`. docs/performance.md has the method and the figures."""

import argparse
import subprocess
import sys

from benchmarks import (
    agents,
    bulk,
    converting,
    database,
    first_start,
    live,
    long_sessions,
    peer,
    places,
    redacting,
    secret_scan,
    year,
)

PARTS = {
    part.__name__: part
    for part in (
        *(bulk.corpus, bulk.huge_transcript, bulk.shapes),
        first_start.first_start,
        peer.peer,
        agents.agents,
        converting.convert,
        database.database,
        redacting.redact,
        secret_scan.secrets,
        *(live.latency, live.appends, live.resting, live.soak),
        *(long_sessions.cold_append, long_sessions.open_issue),
        *(places.moved_home, places.restoring),
        year.year,
    )
}
PROGRAMS = ("pages", "search", "picker", "hook", "stream", "exits", "sync", "staleness")
"""These have options of their own: `python -m benchmarks.pages --help`."""

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join([*PARTS, *PROGRAMS])}; all by default")
parser.add_argument("--full", action="store_true", help="add the 5 GB sync, the 2 GB transcript and the 20-minute soak")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - {*PARTS, *PROGRAMS}:
    parser.error(f"there is no part {min(unknown)}")
failed = False
for name in arguments.parts or [*PARTS, *PROGRAMS]:
    if name in PROGRAMS:
        failed |= subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode != 0
    else:
        for line in PARTS[name](arguments.full):
            print(line, flush=True)
sys.exit(failed)
