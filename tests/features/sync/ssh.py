"""Two ways to reach a throwaway home by `ssh`: a real sshd on loopback, and a script that stands in for both ends.

Both put a command named `ssh` on PATH, so riffd never runs one that reads the real account's `~/.ssh`. Both run the
remote command with the throwaway home and an otherwise empty environment.
"""

import os
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import suppress

import psutil

from tests.home import RIFFD, ROOT, wait_for
from tests.resume_kit.isolate import is_isolated

UNPACKED = ROOT / ".sshd"
SSHD = UNPACKED / "usr/sbin/sshd"
SSH = shutil.which("ssh")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return path


def install_riffd(home, place=".local/bin/riffd"):
    """It is not on the PATH of a remote command."""
    (path := home.path / place).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(RIFFD)
    return path


def login_script(folder, name, home):
    """It runs its argument as a login would, after a banner that has no final line break."""
    variables = shlex.join(f"{key}={value}" for key, value in {**home.environment, "PATH": "/usr/bin:/bin"}.items())
    login = f'cd {shlex.quote(str(home.path))} && exec env -i {variables} /bin/sh -c "exec $1"'
    return script(folder / "logins" / name, f"printf 'Welcome.\\nLast login: never'\n{login}")


def relay_process(home):
    """The process of this home's relay, if it runs."""
    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int((home.data / "relay/lock").read_text()))
        if str(home.data / "relay") in process.cmdline():
            return process
    return None


def kill(*processes):
    for process in filter(None, processes):
        with suppress(psutil.Error):
            process.send_signal(signal.SIGKILL)


def ssh_of(daemon):
    """The daemon's `ssh`, or the remote command that has replaced the stand-in."""
    for child in psutil.Process(daemon.process.pid).children():
        with suppress(psutil.Error):
            if "sync relay" in " ".join(child.cmdline()):
                return child
    return None


class StandIn:
    """There is no network, no key and no sshd. The pipe, the remote command and the relay's process are real."""

    def __init__(self, folder):
        self.folder, self.homes = folder, []
        self.path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.repair()

    def repair(self):
        self.behave(f'while [ "$1" != -- ]; do shift; done\nexec {shlex.quote(str(self.folder))}/logins/"$2" "$3"')

    def behave(self, text):
        """`ssh -O` only asks a local control socket, so it is not counted as an attempt."""
        script(self.folder / "bin/ssh", f'[ "$1" = -O ] || echo >> {shlex.quote(str(self.folder))}/attempts\n{text}')

    @property
    def attempts(self):
        return len((self.folder / "attempts").read_text()) if (self.folder / "attempts").exists() else 0

    def add(self, name, home):
        self.homes.append(home)
        login_script(self.folder, name, home)

    def close(self):
        kill(*map(relay_process, self.homes))


class Sshd(StandIn):
    """The real `ssh`, and one real sshd for each host.

    sshd gives a login the home that the password file names. So it runs in a mount namespace with a made-up password
    file, as an unprivileged user of that file, and a forced command then empties the environment.
    """

    def __init__(self, folder):
        if not is_isolated():
            raise RuntimeError("start sshd only under tests.resume_kit.isolate")
        super().__init__(folder)
        self.servers, self._ports = {}, {}
        self.key, self.known_hosts, self.config = self.new_key("identity"), folder / "known_hosts", folder / "config"
        self.config.write_text(
            f"IdentityFile {self.key}\nUserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
            "HostName 127.0.0.1\nKexAlgorithms curve25519-sha256\nUpdateHostKeys no\n"
        )
        (folder / "authorized_keys").write_text(self.key.with_suffix(".pub").read_text())

    def repair(self):
        self.behave(f'exec {SSH} -F {shlex.quote(str(self.folder))}/config "$@"')

    def new_key(self, name):
        for path in (key := self.folder / name, key.with_suffix(".pub")):
            path.unlink(missing_ok=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", key], check=True)
        return key

    def add(self, name, home, user="bob", *, jumps_to=None):
        """A jump host forwards connections to the host `jumps_to`, and to nothing else."""
        forwarding = f"PermitOpen 127.0.0.1:{self._ports[jumps_to]}" if jumps_to else "DisableForwarding yes"
        super().add(name, home)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._ports[name] = port = free.getsockname()[1]
        host_key = self.new_key(f"{name}-key")
        (self.folder / f"{name}-passwd").write_text(f"{user}:*:1000:1000::{home.path}:/bin/sh\n")
        (self.folder / f"{name}-config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {host_key}\nAuthorizedKeysFile {self.folder}/authorized_keys\n"
            "PidFile none\nUsePAM no\nStrictModes no\nPermitUserRC no\nPermitUserEnvironment no\n"
            f"PasswordAuthentication yes\nKbdInteractiveAuthentication no\n{forwarding}\n"
            f'ForceCommand exec {self.folder}/logins/{name} "$SSH_ORIGINAL_COMMAND"\n'
        )
        with self.config.open("a") as config, self.known_hosts.open("a") as known_hosts:
            config.write(f"Host {name}\nPort {port}\nUser {user}\n")
            known_hosts.write(f"[127.0.0.1]:{port} {host_key.with_suffix('.pub').read_text()}")
        self.start(name)
        self._check_isolation(name, home, user)

    def configure(self, name, *lines):
        with self.config.open("a") as config:
            config.write("".join(f"{line}\n" for line in (f"Host {name}", *lines)))

    def start(self, name):
        as_user = 'mount --bind "$0" /etc/passwd && exec unshare --user --map-user=1000 --map-group=1000 "$@"'
        namespaces = ["unshare", "--map-root-user", "--mount", "sh", "-c", as_user, self.folder / f"{name}-passwd"]
        libraries = os.pathsep.join(str(path.parent) for path in UNPACKED.rglob("libwrap.so.0"))
        with (log := self.folder / f"{name}-log").open("wb") as output:
            self.servers[name] = server = subprocess.Popen(
                [*namespaces, SSHD, "-D", "-e", "-f", self.folder / f"{name}-config"],
                env={"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": libraries},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()

    def _check_isolation(self, name, home, user):
        command = [self.folder / "bin/ssh", "-o", "BatchMode=yes", name, "sh -c 'echo; id -un; getent passwd; env'"]
        ran = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        assert ran.returncode == 0, ran.stderr + (self.folder / f"{name}-log").read_text()
        who, *lines = ran.stdout.splitlines()[2:]
        assert who == user
        assert lines[0].split(":")[5] == str(home.path)
        variables = dict(line.split("=", 1) for line in lines if "=" in line)
        assert variables == {**home.environment, "PATH": "/usr/bin:/bin", "PWD": str(home.path)}

    def sessions(self, name):
        """The sshd processes that serve connections."""
        found = psutil.Process(self.servers[name].pid).children(recursive=True)
        return [process for process in found if _name_of(process).startswith("sshd")]

    def stop(self, name):
        """This also cuts every connection."""
        kill(*self.sessions(name))
        with self.servers.pop(name) as server:
            server.kill()

    def close(self):
        for name in list(self.servers):
            self.stop(name)
        super().close()


def _name_of(process):
    with suppress(psutil.Error):
        return process.name()
    return ""
