"""A data folder that is restored on a machine without its settings, over both transports."""

import shutil

from tests.features.sync.homes import Host, pair
from tests.features.sync.ssh import install_riffd
from tests.home import Home


def restored_from(old, path):
    shutil.copytree(old.home.data, (laptop := Home(path)).data)
    return laptop


def next_step(laptop):
    """Checks that nothing calls it an error."""
    ran = laptop.riffd("run", "--once")
    assert (ran.code, "ERROR" in ran.err) == (0, False), ran.err
    assert laptop.riffd("sync", "status").code == 0
    [finding] = laptop.riffd("status", "--json").json["findings"]
    assert (finding["kind"], finding["severity"]) == ("sync_not_set_up", "warning")
    return finding["message"]


def test_without_the_servers_address_it_names_the_setting(host, tmp_path):
    alice, bob = host("alice"), host("bob")
    pair(alice, bob)
    laptop = restored_from(alice, tmp_path / "laptop")
    assert f"under [relay] or [database] in {laptop.config}" in next_step(laptop)
    assert laptop.riffd("sync", "leave").code == 0
    assert laptop.riffd("status", "--json").json["findings"] == []


def test_without_its_ssh_setup_it_names_the_command_which_then_works(ssh, tmp_path):
    alice, desk = Host(tmp_path / "alice", None), Host(tmp_path / "desk", None)
    ssh.add("desk", desk.home)
    install_riffd(desk.home)
    assert alice.riffd("sync", "connect", "desk").code == 0
    laptop = restored_from(alice, tmp_path / "laptop")
    ssh.behave("echo 'ssh: Could not resolve hostname desk' >&2; exit 255")
    assert "run `riffd sync connect desk`" in next_step(laptop)
    ssh.repair()
    assert laptop.riffd("sync", "connect", "desk").code == 0
    assert laptop.riffd("status", "--json").json["findings"] == []
