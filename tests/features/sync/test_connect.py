"""`riffd sync connect`, with the stand-in for `ssh`. tests/client/test_ssh.py has the real one."""

import json
import random
import shutil
import time

import anyio
import pytest

from riffd.base.errors import RiffdError
from riffd.features.sync.key import Key
from riffd.surreal.ssh import SshHost
from tests.features.sync.homes import Host
from tests.features.sync.machines import SESSION
from tests.features.sync.ssh import install_riffd, script
from tests.features.sync.test_commands import holds, in_files
from tests.home import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(tmp_path, ssh):
    """Makes a home that has riffd and no settings, and that `ssh` reaches by its name."""
    made = []

    def make(name, place=".local/bin/riffd"):
        made.append(host := Host(tmp_path / name, None))
        ssh.add(name, host.home)
        if place:
            install_riffd(host.home, place)
        return host

    yield make
    for each in made:
        each.home.stop_everything()


def key_of(host):
    return (host.home.data / "sync/key").read_text().strip()


def refused(host, *arguments):
    ran = host.riffd("sync", "connect", *arguments)
    assert ran.code == 2
    return ran.err


def test_one_command_on_each_machine_makes_a_group_while_the_host_has_no_daemon(machine):
    laptop, desk, third = machine("laptop"), machine("desk"), machine("third")
    first = laptop.riffd("sync", "connect", "desk", "--json")
    assert first.json == {
        "server": "ssh://desk",
        "machines": ["desk"],
        "running": False,
        "store_text": True,
        "tables_on_relay": False,
        "host": "desk",
        "host_running": False,
        "host_data_folder": str(desk.home.data),
        "warnings": [],
    }
    assert "No daemon is running on desk" in first.err
    assert key_of(laptop) not in first.out + first.err
    assert "laptop" in third.riffd("sync", "connect", "desk").out
    assert key_of(laptop) == key_of(desk) == key_of(third)
    laptop.talk("MARKER")
    for each in (laptop, third):
        each.run_once()
    assert holds(third.path(), "MARKER")
    stored = b"".join(path.read_bytes() for path in (desk.home.data / "relay").rglob("*") if path.is_file())
    assert b"sync_piece" in stored
    assert [text for text in ("MARKER", SESSION, "laptop", key_of(desk)) if text.encode() in stored] == []
    assert not (desk.home.data / "store").exists()
    assert [path for path in (desk.home.data / "relay").glob("*") if path.stat().st_mode & 0o077] == []


def test_riffd_is_found_where_only_a_login_shell_looks_or_where_the_user_says(machine):
    laptop, desk = machine("laptop"), machine("desk", "my tools/it's/riffd")
    assert "desk has no riffd on its PATH" in refused(laptop, "desk")
    assert "desk has no riffd at /nowhere/riffd" in refused(laptop, "desk", "--riffd", "/nowhere/riffd")
    assert not (laptop.home.data / "sync").exists()
    assert laptop.riffd("sync", "connect", "desk", "--riffd", "~/my tools/it's/riffd").code == 0
    (desk.home.path / ".profile").write_text('echo Hello; PATH="$PATH:$HOME/my tools/it\'s"\n')
    assert laptop.riffd("sync", "connect", "desk").code == 0


def test_an_older_and_a_newer_riffd_on_the_host_are_named(machine):
    laptop, desk = machine("laptop"), machine("desk", None)
    script(riffd := desk.home.path / ".local/bin/riffd", "echo \"Error: No such command 'accept'.\" >&2; exit 2")
    assert "the riffd on desk is too old to sync over SSH. Upgrade it there" in refused(laptop, "desk")
    state = json.dumps(
        {"host": "desk", "key": Key.new().text, "other_relay": None, "running": True, "data_folder": "/"}
    )
    script(riffd, f"echo; echo 'riffd-host {state}'; echo riffd-relay 2")
    assert "the relay on desk is of a newer riffd; upgrade riffd here" in refused(laptop, "desk")
    assert not (laptop.home.data / "sync").exists()


@pytest.mark.parametrize("name", ["-oProxyCommand=x", "a b", "", "desk;id", "ssh://me:hunter2@desk", "me@-x", "a\nb"])
def test_a_name_that_is_no_host_never_reaches_ssh(name):
    with pytest.raises(RiffdError, match="not an SSH host") as raised:
        SshHost(name)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["desk", "me@desk.example", "ssh://me@desk:2222", "me@corp@desk", "fe80::1%eth0"])
def test_ssh_is_never_told_to_skip_a_check_or_to_ask(name):
    *options, separator, host, _ = SshHost(name).command_for("sync", "relay")
    assert (separator, host) == ("--", name)
    assert "BatchMode=yes" in options
    assert [each for each in options if "HostKey" in each or "KnownHosts" in each or "Identit" in each] == []


def test_groups_are_neither_merged_nor_split(machine):
    laptop, _, other, spare = map(machine, ("laptop", "desk", "other", "spare"))
    laptop.riffd("sync", "connect", "desk")
    assert "already syncs through ssh://desk" in refused(laptop, "spare")
    assert not (spare.home.data / "sync").exists()
    assert "laptop is in a group whose relay is ssh://desk. `riffd sync connect ssh://desk`" in refused(other, "laptop")
    other.riffd("sync", "connect", "spare")
    keys = key_of(laptop), key_of(spare)
    assert "spare is in another group than this machine" in refused(laptop, "spare")
    assert (key_of(laptop), key_of(spare)) == keys
    assert laptop.riffd("sync", "leave", "--json").json == {"others_told": True}
    assert "riffd sync connect HOST" in laptop.riffd("sync", "init").err
    assert laptop.riffd("sync", "connect", "spare").code == 0
    assert key_of(laptop) == key_of(spare)


def test_a_new_key_and_a_reinstalled_host_need_only_the_same_command(machine, ssh):
    laptop, desk, third = map(machine, ("laptop", "desk", "third"))
    for each in (laptop, third):
        each.riffd("sync", "connect", "desk")
    laptop.talk("1")
    old, rekeyed = key_of(laptop), laptop.riffd("sync", "rekey", "--json")
    assert rekeyed.json["host_has_key"] is True
    assert "remove its SSH key from the host" in rekeyed.err
    assert old != key_of(laptop) == key_of(desk)
    assert "`riffd sync connect desk` fetches the new one" in third.riffd("sync", "status").out
    assert third.riffd("sync", "connect", "desk").code == 0
    assert key_of(third) == key_of(laptop)
    shutil.rmtree(desk.home.data)
    assert laptop.riffd("sync", "connect", "desk").code == 0
    for each in (laptop, desk):
        each.run_once()
    assert holds(desk.path(), 1)
    assert key_of(desk) == key_of(third)


def test_a_damaged_route_is_named_and_nothing_falls_back_to_another_relay(machine):
    laptop = machine("laptop")
    machine("desk")
    laptop.riffd("sync", "connect", "desk")
    (laptop.home.data / "sync/relay.json").write_text("{")
    ran = laptop.riffd("sync", "status", RIFFD_RELAY__URL="ws://127.0.0.1:1")
    assert "relay.json is damaged; connect again" in ran.out
    assert laptop.riffd("sync", "connect", "desk").code == 0


def test_a_full_disk_on_the_host_is_named_and_sync_goes_on_once_there_is_room(machine, small_disk, ssh):
    laptop, desk, third = map(machine, ("laptop", "desk", "third"))
    filler = (fill := small_disk(desk.home.data.parent))()
    assert "the disk of desk is full" in refused(laptop, "desk")
    filler.unlink()
    for each in (laptop, third):
        assert each.riffd("sync", "connect", "desk").code == 0
    laptop.talk(text := random.Random(1).randbytes(50_000).hex())
    filler = fill()
    ran = laptop.riffd("run", "--once")
    assert ran.code == 2
    assert "the disk of desk is full" in ran.err
    filler.unlink()
    laptop.run_once()
    ssh.close()  # After a failed write, an engine that was not restarted would lose this commit when it is killed.
    third.run_once()
    assert holds(third.path(), text)


def test_a_server_can_be_the_relay_while_the_tables_stay_on_each_machine(machine, server, home):
    alice, bob = machine("alice"), machine("bob")
    for each in (alice, bob):
        lines = (f'{name} = "{value}"\n' for name, value in server.settings.items())
        each.home.configure(f"{each.config}[relay]\n{''.join(lines)}")
    started = alice.riffd("sync", "init")
    assert "queryable tables" not in started.err
    assert bob.riffd("sync", "join", "--json", stdin=started.out.encode()).json["server"] == server.url
    alice.talk("MARKER")
    for each in (alice, bob):
        each.run_once()
    assert holds(bob.path(), "MARKER")
    assert "ASK_MARKER" in bob.riffd("query", "SELECT VALUE text FROM message").out
    assert in_files(home.path / "server", {"rows": "sync_piece", "id": SESSION, "table": "long_message"}) == {"rows"}
    assert f"alice is in a group whose relay is {server.url}" in refused(machine("third"), "alice")


def test_an_idle_link_carries_only_keep_alives_and_a_change_is_pushed(machine, ssh):
    laptop, desk, sent = machine("laptop"), machine("desk"), ssh.folder / "sent"
    laptop.riffd("sync", "connect", "desk")
    ssh.behave(f'while [ "$1" != -- ]; do shift; done\ntee -a {sent} | {ssh.folder}/logins/desk "$3"')
    laptop.home.daemon(RIFFD_SYNC__POLL_SECONDS=0.05)

    def is_quiet_for_many_rounds():
        before = len(sent.read_bytes())
        time.sleep(1.5)
        return not any(sent.read_bytes()[before:])  # A keep-alive is five zero bytes.

    wait_for(lambda: sent.exists() and b"sync_card" in sent.read_bytes())
    wait_for(is_quiet_for_many_rounds)
    desk.talk("1")
    desk.run_once()
    wait_for(lambda: holds(laptop.path(), 1))


@pytest.mark.parametrize("transport", ["ssh"])
async def test_a_forgotten_sessions_ciphertext_leaves_the_hosts_disk(group, a):
    """The host has the key, so a deleted row that stayed in the engine's files could be read."""
    a.talk("1")
    await a.run_once()
    (piece,) = await group.engine.rows("sync_piece")
    relay = group.engine.home.data / "relay"

    def is_on_disk():
        return any(piece["data"] in path.read_bytes() for path in relay.rglob("*") if path.is_file())

    assert is_on_disk()
    await a.ask("forget", session=SESSION, cwd="/")
    await anyio.to_thread.run_sync(wait_for, lambda: not (relay / "compact").exists(), 90)
    assert not is_on_disk()
    await a.run_once()
    assert (a.status["error"], a.status["warnings"]) == (None, [])
