"""The `riffd` command and real daemons, with a server between them."""

import json
import signal
import subprocess
import sys

import pytest

from riffd.features.sync.key import Key
from tests.features.sync.homes import pair
from tests.features.sync.machines import SESSION
from tests.home import wait_for


def holds(path, marker):
    return path.exists() and f"SAY_{marker}.".encode() in path.read_bytes()


@pytest.mark.slow
def test_running_daemons_join_and_keep_in_step_through_an_outage_and_a_kill(host, server):
    alice, bob = host("alice"), host("bob", "code/app")
    bob.home.configure(bob.config + '[sync]\npaths = { "~/app" = "~/code/app" }\n')
    daemons = [each.home.daemon() for each in (alice, bob)]
    alice.talk("1")
    pair(alice, bob)
    wait_for(lambda: holds(bob.path(), 1), 60)
    bob.talk("2")
    bob.talk("new", bob.path(other := f"{SESSION[:-1]}2"))
    wait_for(lambda: holds(alice.path(), 2) and holds(alice.path(other), "new"), 60)
    server.kill()
    alice.talk("alice")
    bob.talk("bob")
    wait_for(lambda: "does not answer" in alice.riffd("sync", "status").out, 60)
    daemons[1].stop(signal.SIGKILL)
    server.start()
    bob.home.daemon()
    for each, theirs in ((alice, "bob"), (bob, "alice")):
        wait_for(lambda each=each, theirs=theirs: [holds(path, theirs) for path in each.copies] == [True], 60)
    shown = wait_for(lambda: "Diverged" in (out := alice.riffd("sync", "status").out) and out)
    assert f"also continued on bob; that version is {alice.copies[0].stem}" in shown
    assert "with bob; " in alice.riffd("status").out
    assert "riffd_sync_diverged 1.0" in alice.riffd("metrics").out
    events = {json.loads(line)["event"] for line in alice.riffd("events").out.splitlines()}
    assert {"session_sent", "session_taken", "session_diverged"} <= events


def test_init_prints_the_key_alone_and_says_what_the_tables_hold(host):
    with_text, without = host("alice").riffd("sync", "init"), host("bob", store_text=False).riffd("sync", "init")
    assert Key.parse(with_text.out).text == with_text.out.strip()
    assert "the start of every message" in with_text.err
    assert "no conversation text, unless you set `store_text = true`, but they do hold session ids" in without.err


def test_a_wrong_key_is_named_and_changes_nothing(host):
    alice, bob = host("alice"), host("bob")
    key = alice.riffd("sync", "init", "--json").json["key"]
    for typed, cause in ((key[:-2], "mistyped or cut short"), (Key.new().text, "no machine uses that key")):
        ran = bob.riffd("sync", "join", stdin=typed.encode())
        assert ran.code == 2
        assert cause in ran.err
    assert not (bob.home.data / "sync").exists()
    assert bob.riffd("sync", "join", "--json", stdin=f"{key}\r\n".encode("utf-8-sig")).json["machines"] == ["alice"]
    assert (bob.home.data / "sync/key").stat().st_mode & 0o777 == 0o600


def test_run_once_fails_while_the_server_is_down_and_status_counts_what_waits(host, server):
    alice = host("alice")
    alice.riffd("sync", "init")
    alice.talk("1")
    server.kill()
    assert alice.riffd("run", "--once").code == 2
    ran = alice.riffd("sync", "status", "--json")
    assert ran.code == 2
    assert ran.json["to_send"] == 1


def test_the_servers_files_hold_no_text_and_only_the_tables_hold_paths_and_ids(host, server, home):
    alice, bob = host("alice", "secret-project", store_text=False), host("bob", "secret-project", store_text=False)
    pair(alice, bob)
    alice.talk("MARKER")
    alice.write(alice.folder / "memory/secret-name.md", "ASK_MARKER")
    alice.run_once()
    bob.run_once()
    assert holds(bob.path(), "MARKER")
    needles = {"text": "ASK_MARKER", "side file's name": "secret-name", "path": "secret-project", "session id": SESSION}
    tables = alice.riffd("query", "--json", "object::keys((INFO FOR DB).tables)").json
    tables = tables["result"] if isinstance(tables, dict) else tables
    statements = ", ".join(f"{table}: (SELECT * FROM {table})" for table in tables)
    rows = alice.riffd("query", "--json", f"RETURN {{ {statements} }}").json
    found = {what: {table for table in tables if needle in str(rows[table])} for what, needle in needles.items()}
    assert rows["sync_piece"]
    assert found == {
        "text": set(),
        "side file's name": set(),
        "path": {"session", "project", "has_session"},
        "session id": {"session"},
    }
    assert in_files(home.path / "server", needles) == {"path", "session id"}


def test_sync_alone_leaves_none_of_them_in_the_servers_files(host, server, home):
    """`sync leave` sends what is due and writes no table."""
    alice, bob = host("alice", "secret-project"), host("bob")
    pair(alice, bob)
    alice.talk("MARKER")
    assert alice.riffd("sync", "leave", "--json").json == {"others_told": True}
    needles = {
        "text": "ASK_MARKER",
        "path": "secret-project",
        "session id": SESSION,
        "host": "alice",
        "rows": "sync_piece",
    }
    assert in_files(home.path / "server", needles) == {"rows"}
    bob.run_once()
    assert "MARKER" in bob.riffd("export", SESSION).out


def in_files(folder, needles):
    data = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return {what for what, needle in needles.items() if needle.encode() in data}


def test_sync_costs_nothing_until_init(home):
    script = "import sys, riffd.daemon.standalone as s, riffd.api.requests as r; s.ask_once(r.StatusRequest()); "
    script += "print({'nacl', 'riffd.features.sync.state'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    assert home.riffd("sync", "status", "--json").json["on"] is False
    assert "sync needs a SurrealDB server" in home.riffd("sync", "init").err
    assert not (home.data / "sync").exists()


def test_forget_reaches_the_server_without_a_daemon_and_then_the_other_machines_rows(host):
    alice, bob = host("alice"), host("bob")
    pair(alice, bob)
    alice.talk("1")
    alice.run_once()
    bob.run_once()
    assert alice.riffd("forget", "--json", SESSION).json["synced"] is True
    bob.run_once()
    left = "[count(SELECT 1 FROM sync_piece), count(SELECT 1 FROM session), count(SELECT 1 FROM message)]"
    assert bob.riffd("query", "--json", left).json == [0, 0, 0]
