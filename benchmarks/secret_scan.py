"""The secret scan: what it finds, its false alarms, its CPU on the corpus, and how soon it reports."""

import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from benchmarks import floor
from benchmarks.corpus import COPIES, write_corpus
from benchmarks.measuring import cheapest, fresh_home, memory_mib, run
from riffd.features.secrets.detection import Detector
from riffd.features.secrets.findings import secret_in
from riffd.features.secrets.view import IDLE_SECONDS
from tests import fake_secrets
from tests.acting import append
from tests.builder import line_of, turns
from tests.home import PUBLIC, RIFFD, RULE_CACHE, wait_for


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name.lower())


def _indented(text: str, prefix: str) -> str:
    return text.replace("\n", f"\n{prefix}")


# The rules have not been fitted to these. Whoever fits them to one has to replace it with a new one.
_HELD_OUT: dict[str, Callable[[str, str], str]] = {
    "compose": lambda n, v: (
        f"services:\n  api:\n    environment:\n      {n}: {_indented(v, '        ')}\n    ports: []"
    ),
    "diff": lambda n, v: f"@@ -3,2 +3,2 @@\n-{n}=\n+{n}={_indented(v, '+')}\n DEBUG=0",
    "grep": lambda n, v: f"\x1b[35m./deploy.sh\x1b[m:\x1b[32m14\x1b[m:export \x1b[01;31m{n}\x1b[m='{v}'",
    "docker inspect": lambda n, v: json.dumps({"Env": ["PATH=/usr/bin", f"{n}={v}", "TZ=UTC"]}, indent=4),
    "traceback": lambda n, v: f"ValidationError: input_value={ ({n.lower(): v, 'debug': True})!r}, input_type=dict]",
    "javascript": lambda n, v: f"const client = new Client({{ {_camel(n)}: `{v}`, retries: 3 }});",
    "go": lambda n, v: f"cfg := Config{{{_camel(n)}:{v} Region:eu-west-1}}",
    "toml": lambda n, v: f"[production]\n{n.lower()} = {json.dumps(v)}  # rotate in May\n",
    "xml": lambda n, v: f"<settings>\n  <{_camel(n)}>{v}</{_camel(n)}>\n</settings>",
    "markdown": lambda n, v: f"I set **{n}** to `{v}` in the workflow, and the job passes now.",
    "command line": lambda n, v: f"dev 4120 0.3 node server.js --{n.lower().replace('_', '-')} {v} --port 3000",
    "shell trace": lambda n, v: f"+ docker run -e {n}={v} --rm app:latest\r\n",
}


def _detection() -> Iterator[str]:
    detector = Detector(str(RULE_CACHE))

    def is_found(secret: str, text: str) -> bool:
        data = json.dumps({"content": text}).encode() + b"\n"
        return any(secret in secret_in(data[start:end], kind) for start, end, kind in detector.matches(data))

    shared = [is_found(secret, text) for seed in range(5) for _, secret, text in fake_secrets.planted(seed)]
    yield f"fakes found where the rules were fitted: {sum(shared)} of {len(shared)}"
    missed, total = Counter[str](), 0
    for seed in range(100, 105):
        for _, name, secret, value in fake_secrets.values(seed):
            total += len(_HELD_OUT)
            missed.update(place for place, around in _HELD_OUT.items() if not is_found(secret, around(name, value)))
    found = total - missed.total()
    yield f"fakes found in other surroundings: {found} of {total} ({found / total:.1%}); missed: {dict(missed)}"
    paths = list(PUBLIC.rglob("*.jsonl"))
    yield f"alarms on {len(paths)} public transcripts: {sum(len(detector.matches(p.read_bytes())) for p in paths)}"


def _corpus() -> Iterator[str]:
    with fresh_home() as home:
        write_corpus(home.projects, COPIES, 0)
        base = cheapest(home, [sys.executable, floor.__file__, home.projects]).cpu
        run(home, [RIFFD, "run", "--once"])
        home.scan_for_secrets()
        first, again = (run(home, [RIFFD, "secrets"]) for _ in range(2))
        yield f"scan of the corpus: {first.cpu / base:.1f}x the floor ({first.cpu:.1f} s CPU, floor {base:.2f} s)"
        yield f"peak {first.peak_mib:.0f} MiB; with nothing new: {again.cpu:.2f} s CPU"


def _latency() -> Iterator[str]:
    with fresh_home() as home:
        path = home.scan_for_secrets().write(transcript := turns(), age=0)
        daemon, waits = home.daemon(), []
        tokens = [secret for seed in range(3) for kind, secret, _ in fake_secrets.planted(seed) if kind == "npm"]
        for count, token in enumerate(tokens, 1):
            time.sleep(random.Random(count).uniform(0, 3))
            append(path, line_of(transcript.user(f"use {token}")))
            began = time.perf_counter()
            wait_for(lambda count=count: daemon.log.count("riffd found 1 secret") >= count, 120)
            waits.append(time.perf_counter() - began)
        yield f"from a write to its event: median {statistics.median(waits):.1f} s, at most {max(waits):.1f} s"
        busy = memory_mib(daemon.process.pid)
        time.sleep(IDLE_SECONDS + 5)
        yield f"memory with the scanner {busy:.0f} MiB, and once it is idle {memory_mib(daemon.process.pid):.0f} MiB"


def secrets(full: bool) -> Iterator[str]:
    yield from _detection()
    yield from _corpus()
    yield from _latency()
