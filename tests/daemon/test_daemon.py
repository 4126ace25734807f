"""The real process, with real file events."""

import json
import signal
import socket
import sys

import psutil
import pytest

from riffd.api.client import _PATIENCE_SECONDS
from riffd.base.errors import RiffdError
from tests.acting import append, repair_id
from tests.builder import broken_chain, killed_in_a_call, line_of, turns
from tests.home import wait_for
from tests.judging import fixed


def test_a_transcript_changes_riffd_repairs_it_and_the_database_shows_it(home):
    daemon = home.daemon("--watch", home.projects, "--watch", home.path / "second")
    path = home.write(turns(1))
    client = home.register_client(path)
    append(path, b"".join(map(line_of, killed_in_a_call().records[5:])))
    wait_for(lambda: daemon.query("SELECT VALUE messages FROM session") == [7])
    assert path.read_bytes() == bytes(killed_in_a_call())
    assert daemon.status()["issues_open"] == 0
    client.kill()
    daemon.wait_until(repairs=1, issues_open=0)
    assert path.read_bytes() == fixed(killed_in_a_call())
    assert home.riffd("query", "--json", "SELECT VALUE actor FROM repair").json == ["daemon"]
    shown = home.riffd("status")
    assert shown.code == 0
    assert "missing-result" in shown.out
    assert "not there yet" in shown.out

    second = home.riffd("run")
    assert second.code == 2
    assert str(daemon.process.pid) in second.err
    processes = [psutil.Process(daemon.process.pid), *psutil.Process(daemon.process.pid).children()]
    assert [connection for process in processes for connection in process.net_connections("inet")] == []
    assert [path for path in [home.data, *home.data.rglob("*")] if path.stat().st_mode & 0o077] == []

    append(path, line_of(turns(0, session="x").user("LAST_WORDS", parent=None, isSidechain=True)))
    assert daemon.stop() == 0
    assert not any(process.is_running() for process in processes)
    assert not any(marker in daemon.log for marker in ("USER_", "OUT_", "Traceback"))
    assert home.riffd("query", "--json", "SELECT VALUE line FROM message WHERE text = 'LAST_WORDS'").json == [9]
    assert home.riffd("status", "--json").code == 3


def test_damage_in_a_live_session_is_announced_once_and_as_data(home):
    received = home.path / "received"
    command = [sys.executable, "-c", "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())", str(received)]
    daemon = home.daemon(RIFFD_NOTIFY_COMMAND=json.dumps(command))
    path = home.write(turns(2), "$(touch pwned).jsonl")
    client = home.register_client(path)
    append(path, b"".join(map(line_of, broken_chain().records[10:])))
    alert = json.loads(wait_for(lambda: received.exists() and received.read_text()))
    assert alert["event"] == "live_damage"
    assert alert["path"] == str(path)
    assert alert["rule"] == "broken-chain"
    assert daemon.status()["warnings"] == [alert]
    client.kill()
    daemon.wait_until(repairs=1, warnings=[])
    assert daemon.log.count("WARNING") == 1
    assert received.read_text().count("\n") == 1
    assert not (home.path / "pwned").exists()


def test_systemd_hears_ready_watchdog_and_stopping_and_the_log_suits_journald(home):
    address = f"riffd-test-{home.path.name}-{id(home)}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(30)
        deep = home.path / ("deep" * 30)
        daemon = home.daemon(
            NOTIFY_SOCKET=f"@{address}", WATCHDOG_USEC=400_000, JOURNAL_STREAM="1:2", XDG_DATA_HOME=deep
        )
        heard = []
        while heard.count(b"WATCHDOG=1") < 2 or b"READY=1" not in heard:
            heard.append(systemd.recv(99))
        assert home.riffd("status", XDG_DATA_HOME=deep).code == 0
        daemon.process.send_signal(signal.SIGINT)
        while systemd.recv(99) != b"STOPPING=1":
            pass
    assert daemon.process.wait() == 0
    assert all(line.startswith("<6>") for line in daemon.log.splitlines())


def test_status_gives_up_on_a_daemon_that_hangs(home, monkeypatch):
    monkeypatch.setitem(_PATIENCE_SECONDS, "status", 0.1)
    daemon = home.daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    with pytest.raises(RiffdError, match="does not answer"):
        daemon.status()


async def test_a_repair_may_finish_while_another_task_reads_the_records(home, start_service):
    service = await start_service()
    await repair_id(service, home.write(broken_chain()))
    readers = [
        iter(each.values()) for each in (service.journal.changes, service.journal.trail, service.catalog.entries)
    ]
    await repair_id(service, home.write(broken_chain()))
    assert [len(list(reader)) for reader in readers] == [1, 1, 1]
