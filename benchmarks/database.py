"""The database as an interface: its functions, and riffd's own work beside a query that never ends."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

import cbor2
from websockets.sync.client import connect

from benchmarks.corpus import write_corpus, write_long_session
from benchmarks.measuring import fresh_home
from tests.acting import append
from tests.builder import broken_chain
from tests.features.tables.test_serve import ask as ask_endpoint
from tests.home import RIFFD, wait_for
from tests.surreal.test_viewer import ENDLESS

_BUSY_SECONDS = 25


def _milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def _timed(work: dict[str, Callable[[], object]]) -> str:
    times, end = {name: [] for name in work}, time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < end:
        for name, action in work.items():
            times[name].append(_milliseconds(action))
    return "; ".join(f"{name} median {statistics.median(t):.0f}, max {max(t):.0f} ms" for name, t in times.items())


def database(full: bool) -> Iterator[str]:
    with fresh_home() as home:
        write_corpus(home.projects, 45 if full else 15, 45)
        transcript = write_long_session(path := home.project / "long.jsonl", 30_000_000)
        transcript.records = []
        append(path, transcript.turn("last", parent="missing"))
        daemon = home.daemon()
        wait_for(lambda: not daemon.status()["backlog_bytes"] and daemon.query("count(fn::audit('long'))"), 900)
        told = json.loads(home.spawn([RIFFD, "serve"], stdout=subprocess.PIPE).stdout.readline())
        yield f"database: {daemon.query('count(SELECT 1 FROM session)'):,} sessions"
        for call in ("conversation('long')", "audit('long')", "needs_attention()", "forks('long')", "copies('long')"):
            ask = partial(daemon.query, f"count(fn::{call})")
            yield f"fn::{call}: {ask():,} rows in {statistics.median(_milliseconds(ask) for _ in range(5)):.0f} ms"

        def repair() -> None:
            before = daemon.status()["repairs"]
            home.write(broken_chain())
            wait_for(lambda: daemon.status()["repairs"] > before)

        work = {"search": partial(daemon.ask, "search", query="quixotic"), "status": daemon.status, "repair": repair}
        yield f"alone: {_timed(work)}"
        with connect(f"{told['url']}/rpc", subprotocols=["cbor"], proxy=None) as client:
            ask_endpoint(client, "signin", {"user": told["username"], "pass": told["password"]})
            for _ in range(5):
                client.send(cbor2.dumps({"id": 1, "method": "query", "params": [ENDLESS]}))
            yield f"beside endless queries, each stopped after 10 s: {_timed(work)}"
            assert "stopped after" in cbor2.loads(client.recv(0))["error"]["message"]
