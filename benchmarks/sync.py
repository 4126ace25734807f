"""Sync over loopback: `python -m benchmarks.sync [PART]...`.

The parts named `ssh_*` go through a real sshd, which `make sshd` unpacks, in a private network namespace. The others go
through a server. TEST_SURREAL names a real one to use.
"""

import os
import random
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from unittest import mock

import psutil

from benchmarks.corpus import COPIES, write_corpus, write_long_session
from benchmarks.measuring import cpu_so_far, forget_everything, fresh_home, percentile, run
from riffd.api import client
from tests.acting import append
from tests.builder import line_of
from tests.facade import request
from tests.features.sync.homes import Host, pair
from tests.features.sync.machines import SESSION
from tests.features.sync.ssh import Sshd, install_riffd, relay_process
from tests.home import RIFFD, Daemon, wait_for
from tests.resume_kit.isolate import is_isolated, isolated
from tests.surreal.serving import SURREAL, Front, Surreal

_EXITS = 100
_SESSIONS = 9
_IDLE_SECONDS = 120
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


@contextmanager
def _over_ssh() -> Iterator[tuple[Host, Host, Sshd]]:
    """Yield a laptop, and the host that it can connect to as `desk`."""
    isolation = {"RESUME_KIT_ISOLATED": os.environ["RESUME_KIT_ISOLATED"]}
    with fresh_home() as home:
        os.environ.update(isolation)
        a, b = Host(home.path / "a", None), Host(home.path / "b", None)
        (home.path / "ssh").mkdir()
        with closing(Sshd(home.path / "ssh")) as sshd, mock.patch.dict(os.environ, PATH=sshd.path):
            sshd.add("desk", b.home)
            install_riffd(b.home)
            try:
                yield a, b, sshd
            finally:
                for host in (a, b):
                    host.home.stop_everything()


def _is_at_rest(host: Host) -> bool:
    os.environ["XDG_DATA_HOME"] = host.home.environment["XDG_DATA_HOME"]
    status = client.ask_daemon(request("status"))
    time.sleep(0.2)
    return not (status["backlog_bytes"] or status["sync"]["to_send"] or status["sync"]["to_take"])


def _finish_indexing(*hosts: Host) -> None:
    """The search index is built in the background, and is no part of the backlog."""
    for host in hosts:
        host.home.spawn([RIFFD, "search", "--all", "the"], stdout=subprocess.DEVNULL).wait()


def _have_the_same_size(*hosts: Host, session: str = SESSION) -> bool:
    paths = [host.path(session) for host in hosts]
    return all(path.exists() for path in paths) and len({path.stat().st_size for path in paths}) == 1


def _hand_over(a: Host, b: Host) -> str:
    """Time handovers as the machines take turns. Each client exits right after writing, so nothing is pushed early.

    The sessions take turns too. Otherwise the receiver would wait out the quiet period after its own last write, and
    nobody changes machines within two seconds.
    """
    for host in (a, b):
        host.home.daemon(RIFFD_QUIET_SECONDS=2)
    wait_for(lambda: _is_at_rest(a) and _is_at_rest(b))
    rng, seconds = random.Random(1), []
    for number in range(_EXITS):
        writer, session = (a, b)[number % 2], f"{SESSION[:-1]}{number % _SESSIONS}"
        with writer.home.register_client(writer.path(session)) as process:
            time.sleep(rng.random())
            writer.talk(str(number), writer.path(session))
            process.kill()
        exited_at = time.perf_counter()
        wait_for(partial(_have_the_same_size, a, b, session=session))
        seconds.append(time.perf_counter() - exited_at)
        assert a.path(session).read_bytes() == b.path(session).read_bytes()
    p50, p99 = (percentile(seconds, share) for share in (0.5, 0.99))
    return f"from an exit to resumable, {_EXITS} times: p50 {p50:.2f} s, p99 {p99:.2f} s"


def handover() -> Iterator[str]:
    with _two_machines() as (a, b, _):
        pair(a, b)
        yield _hand_over(a, b)


def ssh_handover() -> Iterator[str]:
    with _over_ssh() as (a, b, _):
        assert a.riffd("sync", "connect", "desk").code == 0
        yield f"over SSH, {_hand_over(a, b)}"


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
        _finish_indexing(a, b)
        time.sleep(30)
        before, started = cpu_so_far(daemons[1].process.pid), time.monotonic()
        time.sleep(_IDLE_SECONDS)
        share = (cpu_so_far(daemons[1].process.pid) - before) / (time.monotonic() - started)
        yield f"idle with sync on, beside that corpus: {share:.2%} of a core"


def _relay_processes(host: Host, sshd: Sshd) -> list[psutil.Process]:
    """The relay's process with its engines, and the `riffd sync relay` of each connection."""
    with suppress(psutil.Error):
        relay = relay_process(host.home)
        bridges = [
            each for each in psutil.Process(sshd.servers["desk"].pid).children(True) if "relay" in each.cmdline()
        ]
        return [*([relay, *relay.children()] if relay else []), *bridges]
    return []


def _mib(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def _peak_of_relay(host: Host, sshd: Sshd, work: Callable[[], object]) -> float:
    peak, processes = 0.0, []
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        for number in count():
            processes = processes if number % 5 else _relay_processes(host, sshd)
            peak = max(peak, _mib(processes))
            if wait([working], 0.03).done:
                break
        working.result()
    return peak


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _idle_cost(laptop: Daemon, desk: Daemon, host: Host, sshd: Sshd) -> str:
    on_host = (desk.process.pid, relay_process(host.home).pid, sshd.servers["desk"].pid)

    def cpu() -> tuple[float, float]:
        return cpu_so_far(laptop.process.pid), sum(map(cpu_so_far, on_host))

    before, started = cpu(), time.monotonic()
    time.sleep(_IDLE_SECONDS)
    near, far = ((now - was) / (time.monotonic() - started) for now, was in zip(cpu(), before, strict=True))
    return f"idle and connected: {near:.2%} of a core on the laptop, with ssh, and {far:.2%} on the host, with sshd"


def ssh_idle() -> Iterator[str]:
    with _over_ssh() as (a, b, sshd):
        a.talk("1")
        laptop, desk = (host.home.daemon() for host in (a, b))
        assert a.riffd("sync", "connect", "desk").code == 0
        time.sleep(30)
        yield f"with one session, {_idle_cost(laptop, desk, b, sshd)}"


def ssh_corpus() -> Iterator[str]:
    """Measure the host's relay as the corpus goes through it, and then both machines at rest."""
    with _over_ssh() as (a, b, sshd):
        write_corpus(a.home.projects, COPIES, COPIES)
        _make_distinct(a, b)
        assert a.riffd("sync", "connect", "desk").code == 0
        once, relay = [RIFFD, "run", "--once"], b.home.data / "relay"
        sending, taking = (_peak_of_relay(b, sshd, partial(run, host.home, once)) for host in (a, b))
        yield (
            f"the relay holds {sum(_files(b)) / 1e6:.0f} MB in {len(_files(b)):,} files: {_megabytes(relay):.0f} MB on "
            f"disk, beside an archive of {_megabytes(b.home.data / 'archive'):.0f} MB"
        )
        yield f"its peak memory: {sending:.0f} MiB while the corpus is sent, and {taking:.0f} MiB while it is taken"
        laptop, desk = (host.home.daemon() for host in (a, b))
        wait_for(lambda: _is_at_rest(a) and _is_at_rest(b), 600)
        (relay / "compact").touch()
        peak = _peak_of_relay(b, sshd, partial(wait_for, lambda: not (relay / "compact").exists(), 600))
        yield f"a compaction, as after an erasure: peak {peak:.0f} MiB, and then {_megabytes(relay):.0f} MB on disk"
        _finish_indexing(a, b)
        time.sleep(30)
        yield f"beside that corpus, {_idle_cost(laptop, desk, b, sshd)}"
        yield f"the relay at rest: {_mib(_relay_processes(b, sshd)):.0f} MiB"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ssh_handover, ssh_idle, ssh_corpus, handover, appends, corpus)}
    names = sys.argv[1:] or list(parts)
    if any(name.startswith("ssh_") for name in names) and not is_isolated():
        os.execvp("unshare", isolated([sys.executable, "-m", "benchmarks.sync", *names]))
    for name in names:
        for line in parts[name]():
            print(line, flush=True)
