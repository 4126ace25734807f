"""Sync over loopback: `python -m benchmarks.sync [PART]...`. TEST_SURREAL names a real server to use."""

import os
import random
import re
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from benchmarks.corpus import COPIES, write_corpus, write_long_session
from benchmarks.measuring import cpu_so_far, forget_everything, fresh_home, percentile, run
from riffd.api import client
from tests.acting import append
from tests.builder import line_of
from tests.facade import request
from tests.features.sync.homes import Host, pair
from tests.home import RIFFD, wait_for
from tests.surreal.serving import SURREAL, Front, Surreal

_EXITS = 100
_ID_START = re.compile(r"[0-9a-f]{3}(?=[0-9a-f]{5}-[0-9a-f]{4}-)")


class Meter:
    """A TCP proxy between a machine and the server, which counts the bytes that the machine sends."""

    def __init__(self, server: Front) -> None:
        self.sent, self._port = 0, server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.settings = {**server.settings, "url": f"ws://127.0.0.1:{self._listener.getsockname()[1]}"}
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
            for ends in ((near, far, True), (far, near, False)):
                threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source: socket.socket, sink: socket.socket, is_counted: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.sent += len(data) * is_counted
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def _two_machines(*, is_metered: bool = False) -> Iterator[tuple[Host, Host, Meter]]:
    with fresh_home() as home:
        meter = Meter(server := (Surreal if SURREAL else Front)(home))
        a, b = Host(home.path / "a", meter if is_metered else server), Host(home.path / "b", server)
        try:
            yield a, b, meter
        finally:
            for host in (a, b):
                host.home.stop_everything()


def _is_at_rest(host: Host) -> bool:
    os.environ["XDG_DATA_HOME"] = host.home.environment["XDG_DATA_HOME"]
    status = client.ask_daemon(request("status"))
    time.sleep(0.2)
    return not (status["backlog_bytes"] or status["sync"]["to_send"] or status["sync"]["to_take"])


def _have_the_same_size(*hosts: Host) -> bool:
    return all(host.path().exists() for host in hosts) and len({host.path().stat().st_size for host in hosts}) == 1


def handover() -> Iterator[str]:
    """Time a session's handover as the machines take turns.

    Each client exits right after writing, so nothing is pushed early.
    """
    with _two_machines() as (a, b, _):
        pair(a, b)
        for host in (a, b):
            host.home.daemon(RIFFD_QUIET_SECONDS=2)
        rng, seconds = random.Random(1), []
        for number in range(_EXITS):
            writer = (a, b)[number % 2]
            with writer.home.register_client(writer.path()) as process:
                time.sleep(rng.random())
                writer.talk(str(number))
                process.kill()
            exited_at = time.perf_counter()
            wait_for(lambda: _have_the_same_size(a, b))
            seconds.append(time.perf_counter() - exited_at)
        assert a.path().read_bytes() == b.path().read_bytes()
        p50, p99 = (percentile(seconds, share) for share in (0.5, 0.99))
        yield f"from an exit to resumable, {_EXITS} times: p50 {p50:.2f} s, p99 {p99:.2f} s"


def appends() -> Iterator[str]:
    """Count the bytes sent from an append until both machines are idle, including polls and the tables' rows."""
    with _two_machines(is_metered=True) as (a, b, meter):
        transcript = write_long_session(a.path(), 100_000_000, 20_000)
        a.path().write_bytes(a.path().read_bytes().replace(b"/home/dev/app", str(a.project).encode()))
        pair(a, b)
        daemons = [host.home.daemon() for host in (a, b)]
        rng, sent, seconds = random.Random(2), [], []
        for _ in range(8):
            wait_for(lambda: _have_the_same_size(a, b) and _is_at_rest(a) and _is_at_rest(b), 600)
            time.sleep(2)
            before, started = meter.sent, time.perf_counter()
            append(a.path(), line_of(transcript.user(rng.randbytes(850).hex())))
            wait_for(lambda: _have_the_same_size(a, b), 600)
            seconds.append(time.perf_counter() - started)
            wait_for(lambda: _is_at_rest(a), 600)
            sent.append(meter.sent - before)
        assert all(daemon.process.poll() is None for daemon in daemons)
        assert a.path().read_bytes() == b.path().read_bytes()
        yield f"2 kB appended to 100 MB: at most {max(sent):,} bytes sent, and there in {max(seconds):.1f} s"


def _make_distinct(a: Host, b: Host) -> None:
    """Give the corpus unique file names and real project folders.

    Its repeated names would count as copies of one session.
    """
    for number, folder in enumerate(sorted(a.home.projects.iterdir())):
        for host in (a, b):
            (host.home.path / f"project-{number}").mkdir()
        cwd, copy = f'"cwd":"{a.home.path}/project-{number}"'.encode(), int(folder.name.partition("-")[0])
        for old in list(folder.rglob("*.jsonl")):
            path = folder / _ID_START.sub(f"{copy:03x}", str(old.relative_to(folder)))
            data = re.sub(rb'"cwd": ?"[^"]*"', cwd, old.read_bytes())
            old.unlink()
            os.utime(a.write(path, data), (time.time() - 3600,) * 2)
    os.sync()


def _files(host: Host) -> list[int]:
    return sorted(path.stat().st_size for path in host.home.projects.rglob("*.jsonl"))


def corpus() -> Iterator[str]:
    """Measure syncing the corpus.

    A machine's CPU time excludes the server's, so the initial load is measured both with the server and with the
    embedded engine.
    """
    with _two_machines() as (a, b, _):
        write_corpus(a.home.projects, COPIES, COPIES)
        _make_distinct(a, b)
        once = [RIFFD, "run", "--once"]
        a.home.configure("")
        embedded = run(a.home, once)
        forget_everything(a.home)
        a.home.configure(a.config)
        first = run(a.home, once)
        yield f"initial load: {embedded.cpu:.1f} s CPU with the embedded engine, {first.cpu:.1f} s with the server"
        pair(a, b)
        sending, taking = run(a.home, once), run(b.home, once)
        yield f"sending {sum(_files(a)) / 1e6:.0f} MB: {sending.cpu:.1f} s CPU, peak {sending.peak_mib:.0f} MiB"
        yield (
            f"a new machine takes {sum(_files(b)) / 1e6:.0f} MB in {len(_files(b)):,} files, "
            f"and archives, checks and stores it: {taking.cpu:.1f} s CPU, peak {taking.peak_mib:.0f} MiB"
        )
        daemons = [host.home.daemon() for host in (a, b)]
        wait_for(lambda: _is_at_rest(a) and _is_at_rest(b), 600)
        time.sleep(20)
        before, started = cpu_so_far(daemons[1].process.pid), time.monotonic()
        time.sleep(120)
        share = (cpu_so_far(daemons[1].process.pid) - before) / (time.monotonic() - started)
        yield f"idle with sync on, beside that corpus: {share:.2%} of a core"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (handover, appends, corpus)}
    for name in sys.argv[1:] or parts:
        for line in parts[name]():
            print(line, flush=True)
