"""`riffd sync connect` through the real `ssh` and a real sshd, with real daemons and the real client."""

import random
import re
import signal
import subprocess
import time

import psutil
import pytest

from tests.acting import FULL_SIZE
from tests.agents.subjects import SUBJECTS
from tests.client.test_every_agent import prompts_in
from tests.client.test_sync import User, same_on
from tests.features.erase.searching import holders
from tests.features.sync.homes import Host
from tests.features.sync.machines import SESSION
from tests.features.sync.ssh import SSH, SSHD, Sshd, install_riffd, kill, relay_process, ssh_of
from tests.features.sync.test_commands import holds
from tests.home import wait_for
from tests.resume_kit.mock_api import MockApi
from tests.resume_kit.resume import CURRENT

pytestmark = [
    pytest.mark.client,
    pytest.mark.skipif(not (SSH and SSHD.exists()), reason="needs ssh and an sshd; `make test-clients` unpacks one"),
]


@pytest.fixture
def sshd(tmp_path_factory, monkeypatch):
    server = Sshd(tmp_path_factory.mktemp("ssh"))
    monkeypatch.setenv("PATH", server.path)
    yield server
    server.close()


@pytest.fixture
def machines(tmp_path, sshd):
    """A laptop, and the host `desk`. `Sshd.add` asserts that a login gets the throwaway home and nothing else."""
    laptop, desk = Host(tmp_path / "alice", None, name="laptop"), Host(tmp_path / "bob", None, name="desk")
    sshd.add("desk", desk.home)
    install_riffd(desk.home)
    yield laptop, desk
    for each in (laptop, desk):
        each.home.stop_everything()


def clone(user, remote):
    for arguments in (["init", "-q"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", *arguments], cwd=user.project, check=True)


def tcp_listeners(*processes):
    family = [each for process in processes for each in (process, *process.children(recursive=True))]
    return [found for each in family for found in each.net_connections() if found.status == psutil.CONN_LISTEN]


def test_connect_talk_here_continue_there_and_come_back(tmp_path, sshd, request):
    with MockApi() as api:
        alice = User(tmp_path / "alice", "code/shop", CURRENT, api, None)
        bob = User(tmp_path / "bob", "src/acme/shop", CURRENT, api, None)
        sshd.add("desk", bob.home, user="bob")
        install_riffd(bob.home)
        for user, remote in ((alice, "git@git.example:acme/shop.git"), (bob, "https://git.example/acme/shop")):
            request.addfinalizer(user.home.stop_everything)
            clone(user, remote)
        bob.say("TURN_earlier")  # Through this session, riffd learns of the clone.
        daemons = [user.home.daemon(RIFFD_QUIET_SECONDS=2) for user in (alice, bob)]

        connected = alice.riffd("sync", "connect", "desk")
        assert (connected.code, connected.out, connected.err) == (0, "Sync is on, with bob.\n", "")
        alice.say("TURN_1", "--session-id", SESSION)
        same_on(alice, bob)
        assert bob.say("TURN_2", "--resume", SESSION) == ["1", "2"]
        same_on(alice, bob)
        kill(ssh_of(daemons[0]))
        assert alice.say("TURN_3", "--resume", SESSION) == ["1", "2", "3"]
        same_on(alice, bob)
        assert bob.say("TURN_4", "--resume", SESSION) == ["1", "2", "3", "4"]

        assert tcp_listeners(relay_process(bob.home), *(psutil.Process(each.process.pid) for each in daemons)) == []
        for daemon in daemons:
            assert "ERROR" not in daemon.log
            assert daemon.stop() == 0


def test_each_way_that_a_login_fails_says_what_to_do_and_changes_nothing(machines, sshd):
    laptop, desk = machines
    sshd.configure("desk", "LogLevel QUIET")

    def refusal():
        ran = laptop.riffd("sync", "connect", "desk")
        assert ran.code == 2
        return ran.err

    known = sshd.known_hosts.read_text()
    sshd.known_hosts.write_text("")
    assert "does not know the host key of desk. Run `ssh desk true` once" in refusal()
    assert sshd.known_hosts.read_text() == ""
    sshd.known_hosts.write_text(f"{known.split()[0]} {sshd.new_key('other').with_suffix('.pub').read_text()}")
    assert "the host key of desk has changed" in refusal()
    sshd.known_hosts.write_text(known)
    (desk.home.path / ".local/bin/riffd").unlink()
    assert "desk has no riffd" in refusal()
    sshd.new_key("identity")
    assert "desk refused every SSH key, and riffd never uses a password" in refusal()
    assert "password" not in (sshd.folder / "desk-log").read_text().lower()
    sshd.stop("desk")
    assert re.search("ssh cannot reach desk: .*Connection refused", refusal())
    assert not (laptop.home.data / "sync").exists()
    assert not desk.home.data.exists()


def test_a_jump_host_is_used_and_its_failures_are_told_apart(machines, sshd, tmp_path):
    laptop, desk = machines
    sshd.add("gate", Host(tmp_path / "gate", None).home, user="carol", jumps_to="desk")
    sshd.configure("desk", "ProxyJump gate", "RemoteCommand tmux attach", "RequestTTY force")
    assert laptop.riffd("sync", "connect", "desk").code == 0
    laptop.talk("1")
    for each in machines:
        each.run_once()
    assert holds(desk.path(), 1)

    sshd.stop("desk")
    assert re.search("ssh cannot reach desk: .*Connection refused", laptop.riffd("sync", "connect", "desk").err)
    sshd.new_key("identity")
    refusal = laptop.riffd("sync", "connect", "desk").err
    assert "the jump host for desk (carol@127.0.0.1) refused every SSH key" in refusal
    assert "ssh-copy-id desk" not in refusal


def test_the_users_shared_connection_is_used_only_if_no_key_is_accepted(machines, sshd):
    """A shared connection cannot end while riffd uses it, and after a sleep it may be dead."""
    laptop, _ = machines
    sshd.configure("desk", "ControlMaster auto", f"ControlPath {(control := sshd.folder / 'control')}")
    master = laptop.home.spawn([sshd.folder / "bin/ssh", "-N", "desk"], stdin=subprocess.DEVNULL)
    wait_for(control.exists)
    master.send_signal(signal.SIGSTOP)
    try:
        assert laptop.riffd("sync", "connect", "desk").code == 0
    finally:
        master.send_signal(signal.SIGCONT)
    sshd.new_key("identity")
    assert laptop.riffd("sync", "connect", "desk").code == 0


def test_a_daemon_without_the_shells_agent_is_noticed_and_the_advice_works(machines, sshd):
    laptop, _ = machines
    laptop.home.spawn(["ssh-agent", "-D", "-a", agent := sshd.folder / "agent"], stdout=subprocess.DEVNULL)
    wait_for(agent.exists)
    assert laptop.home.spawn(["ssh-add", "-q", sshd.key], {"SSH_AUTH_SOCK": agent}).wait() == 0
    sshd.new_key("identity")
    (warning,) = laptop.riffd("sync", "connect", "desk", "--json", SSH_AUTH_SOCK=agent).json["warnings"]
    assert "a service may not have that agent" in warning

    daemon = laptop.home.daemon()
    wait_for(lambda: "This riffd has no SSH agent" in daemon.log)
    ran = laptop.riffd("sync", "connect", "desk", SSH_AUTH_SOCK=agent)
    assert ran.code == 2
    assert "the running daemon does not have that agent" in ran.err
    sshd.config.write_text(sshd.config.read_text() + re.search("`(IdentityAgent .*?)`", ran.err)[1])
    assert laptop.riffd("sync", "connect", "desk", SSH_AUTH_SOCK=agent).code == 0
    laptop.talk("1")
    wait_for(lambda: '"session_sent"' in laptop.riffd("events").out)


@pytest.mark.exhaustive
def test_an_outage_is_logged_once_and_retried_with_backoff(machines, sshd):
    laptop, desk = machines
    daemon, _ = (each.home.daemon() for each in machines)
    laptop.riffd("sync", "connect", "desk")
    assert "that is this machine itself" in desk.riffd("sync", "connect", "desk").err
    sshd.stop("desk")
    laptop.talk("1")
    wait_for(lambda: "Connection refused" in daemon.log)
    before, started = sshd.attempts, time.monotonic()
    wait_for(lambda: sshd.attempts >= before + 4, 60)
    assert time.monotonic() - started > 5
    sshd.start("desk")
    wait_for(lambda: holds(desk.path(), 1), 60)
    assert daemon.log.count("ERROR") == 1


@pytest.mark.exhaustive
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(5 if FULL_SIZE else 1))
def test_no_turn_is_lost_and_a_secret_goes_while_links_are_cut_and_the_host_is_killed(
    machines, sshd, tmp_path, request, seed
):
    (laptop, desk), rng, secret = machines, random.Random(seed), "sk-made-up-4Fh8Kd2Ws6Yb0Gn3Tq7Vc1Mx5"
    request.addfinalizer((third := Host(tmp_path / "carol", None)).home.stop_everything)
    everyone = (laptop, desk, third)
    daemons = {each: each.home.daemon() for each in everyone}
    for each in (laptop, third):
        assert each.riffd("sync", "connect", "desk").code == 0

    def kill_the_hosts_daemon():
        daemons[desk].stop(signal.SIGKILL)
        time.sleep(rng.random())
        daemons[desk] = desk.home.daemon()

    faults = (
        kill_the_hosts_daemon,
        lambda: kill(*sshd.sessions("desk")),
        lambda: kill(ssh_of(daemons[rng.choice((laptop, third))])),
        lambda: kill(relay_process(desk.home)),
    )
    said = {}
    for number in range(24):
        place, writer = rng.choice(list(enumerate(everyone)))
        said[number] = session = f"{SESSION[:-1]}{place}"
        writer.talk(f"{number}", writer.path(session))
        if number == 5:
            writer.talk(f"key {secret}", writer.path(session))
        if number == 15:
            assert laptop.riffd("redact", "--yes", stdin=secret.encode()).code in (0, 1)
        time.sleep(rng.random() * 0.4)
        rng.choice(faults)()
    wait_for(lambda: all(holds(each.path(session), n) for n, session in said.items() for each in everyone), 180)
    wait_for(
        lambda: not any(each.riffd("sync", "status", "--json").json["erasures"] or time.sleep(1) for each in everyone),
        120,
    )
    wait_for(lambda: not (desk.home.data / "relay/compact").exists(), 120)
    for each in everyone:
        assert daemons[each].stop() == 0
        assert "unexpected" not in daemons[each].log
        assert holders(each.home.path, secret) == []
        assert each.copies == []


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", [name for name in SUBJECTS if name != "claude"])
def test_the_other_clients_go_there_and_come_back(tmp_path, sshd, request, agent):
    alice, bob = Host(tmp_path / "alice", None, "code/shop"), Host(tmp_path / "bob", None, "src/acme/shop")
    sshd.add("desk", bob.home, user="bob")
    install_riffd(bob.home)
    for user, remote in ((alice, "git@git.example:acme/shop.git"), (bob, "https://git.example/acme/shop")):
        request.addfinalizer(user.home.stop_everything)
        clone(user, remote)
    bob.talk("earlier", bob.path("earlier"))  # Through this session, riffd learns of the clone.
    daemons = [user.home.daemon(RIFFD_QUIET_SECONDS=1) for user in (alice, bob)]
    assert alice.riffd("sync", "connect", "desk").code == 0

    def wait_until_same(*clients):
        def line_counts():
            return [[path.read_bytes().count(b"\n") for path in client.transcripts()] for client in clients]

        wait_for(lambda: line_counts()[0] == line_counts()[1], 120)

    subject = SUBJECTS[agent]
    with (
        subject.client(alice.home.path, subject.versions[-1]) as here,
        subject.client(bob.home.path, subject.versions[-1]) as there,
    ):
        assert prompts_in(here.say(alice.project, "TURN_1")) == [1]
        session = subject.agent.layout.session_id_of(str(here.transcripts()[0]))
        for number, client, user in ((2, there, bob), (3, here, alice), (4, there, bob)):
            wait_until_same(here, there)
            assert prompts_in(client.say(user.project, f"TURN_{number}", session)) == list(range(1, number + 1))
    for daemon in daemons:
        assert "ERROR" not in daemon.log
