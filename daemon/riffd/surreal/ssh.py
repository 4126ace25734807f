"""Runs riffd on another machine through the user's own `ssh`, and turns each way that fails into advice."""

import asyncio
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import anyio

from riffd.base.errors import RiffdError, describe_exit
from riffd.surreal.rpc import UnavailableError

# These options override the user's config only where it would prompt, open a port, replace the command, or hide the
# errors. Host key checking, identities, the agent and jump hosts are left to that config.
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ControlMaster=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "LogLevel=ERROR",
)
# The shell of a command that `ssh` runs often lacks the folders that a login adds to PATH.
_FIND_RIFFD = (
    'r=$(PATH="$PATH:$HOME/.local/bin:$HOME/bin:/opt/homebrew/bin:/usr/local/bin"; command -v riffd) || '
    'r=$("${SHELL:-sh}" -lc "command -v riffd" </dev/null 2>/dev/null | tail -n 1)'
)
_DESTINATION = re.compile(r"(?!-)(ssh://)?([\w.+%@-]+@)?(?!-)[\w.:%\[\]+-]+")
# `ssh` prints these lines when its jump host's `ssh` has exited, after the line that gives the cause.
_JUMP_ENDED = re.compile(r"kex_exchange_identification|Connection closed by UNKNOWN|stdio forwarding failed")
_NOT_FOUND, _SSH_FAILED = 127, 255
_START_SECONDS = 60
_EXIT_SECONDS = 2
_MAX_BANNER_BYTES = 1 << 20
_MAX_ERROR_BYTES = 8192


class NeedsUserError(UnavailableError):
    """Retrying will not help until the user acts, and a host may ban an address whose logins keep failing."""


class KeyRefusedError(NeedsUserError):
    pass


@dataclass(frozen=True)
class SshHost:
    name: str
    """Whatever `ssh` takes as a destination, such as an alias from the user's config or `user@host`."""
    riffd: str = ""
    """The path of the `riffd` command there. If this is empty, the command is searched for."""

    def __post_init__(self) -> None:
        if not _DESTINATION.fullmatch(self.name):  # The name is not quoted back, since it may hold a password.
            raise RiffdError(
                "that is not an SSH host; give a name from your SSH config, HOST, USER@HOST or ssh://USER@HOST:PORT"
            )

    @property
    def address(self) -> str:
        return f"ssh://{self.name.removeprefix('ssh://')}"

    @property
    def connect_command(self) -> str:
        return shlex.join(["riffd", "sync", "connect", self.name, *(["--riffd", self.riffd] if self.riffd else [])])

    def command_for(self, *arguments: str, shares_connection: bool = False) -> list[str]:
        """The login shell may be any shell, so it only has to start `sh`."""
        in_home = self.riffd.startswith("~/")
        path = '"$HOME"/' * in_home + shlex.quote(self.riffd.removeprefix("~/"))
        find = f"r=$(command -v {path})" if self.riffd else _FIND_RIFFD
        script = f'{find}; [ -x "$r" ] || exit {_NOT_FOUND}; exec "$r" {shlex.join(arguments)}'
        chosen = _OPTIONS if shares_connection else (*_OPTIONS, "ControlPath=none")
        options = (word for option in chosen for word in ("-o", option))
        return ["ssh", "-T", *options, "--", self.name, shlex.join(["sh", "-c", script])]

    def explain(self, code: int, errors: str) -> UnavailableError:
        """Return the error for an `ssh` that ended with this exit code and this text on stderr."""
        name, again = self.name, f"then run `{self.connect_command}`"
        login = shlex.join(["ssh", name, "true"])
        lines = [line.strip() for line in errors.splitlines() if line.strip()]
        if code == _NOT_FOUND:
            return NeedsUserError(
                f"{name} has no riffd {f'at {self.riffd}' if self.riffd else 'on its PATH or in ~/.local/bin'}. "
                f"Install riffd there, or give its path: `riffd sync connect {shlex.quote(name)} --riffd PATH`"
            )
        if code != _SSH_FAILED:
            if re.search(r"No such command|invalid choice", errors):
                return NeedsUserError(f"the riffd on {name} is too old to sync over SSH. Upgrade it there, {again}")
            if causes := [line.removeprefix("riffd: ") for line in lines if line.startswith("riffd: ")]:
                return remote_error(name, causes[-1])
            return UnavailableError(f"the connection to {name} {describe_exit(code)}{_last(lines)}")
        has_jump_failed = _JUMP_ENDED.search(errors) is not None
        machine = f"the jump host for {name}" if has_jump_failed else name
        if re.search(r"IDENTIFICATION HAS CHANGED|REVOKED HOST KEY|Host key for .* has changed", errors):
            return NeedsUserError(
                f"the host key of {machine} has changed, so riffd did not connect. It may have been reinstalled, or "
                f"another machine may be posing as it. Run `{login}` and follow what ssh says, {again}"
            )
        if "Host key verification failed" in errors:
            return NeedsUserError(
                f"ssh does not know the host key of {machine}. Run `{login}` once and check the fingerprint, {again}"
            )
        if re.search(r"Permission denied \(|Too many authentication failures", errors):
            no_agent = "" if os.environ.get("SSH_AUTH_SOCK") else " This riffd has no SSH agent (SSH_AUTH_SOCK)."
            install = f"with `ssh-copy-id {shlex.quote(name)}`"
            if has_jump_failed:
                account = re.search(r"(\S+): Permission denied \(", errors)
                machine, install = f"{machine} ({account[1]})" if account else machine, "there"
            return KeyRefusedError(
                f"{machine} refused every SSH key, and riffd never uses a password.{no_agent} Install your key "
                f"{install}, or unlock it with `ssh-add`, {again}"
            )
        causes = [line for line in lines if not _JUMP_ENDED.search(line)]
        return UnavailableError(f"ssh cannot reach {name}{_last(causes or lines)}")


def _last(lines: list[str]) -> str:
    return f": {lines[-1][:200]}" if lines else ""


def remote_error(where: str, cause: str) -> UnavailableError:
    """Return the error for a failure that riffd reported on the relay's machine."""
    if re.search(r"No space left|quota exceeded", cause):
        return UnavailableError(f"the disk of {where} is full ({cause[:300]}). Free some space there; nothing is lost")
    return UnavailableError(f"on {where}: {cause[:600]}")


async def _has_shared_connection(host: SshHost, variables: Mapping[str, str]) -> bool:
    """This asks only the local control socket, so it costs no failed login."""
    command = ["ssh", "-O", "check", "--", host.name]
    with anyio.move_on_after(_EXIT_SECONDS):
        ran = await anyio.run_process(command, stdin=subprocess.DEVNULL, env=variables, check=False)
        return ran.returncode == 0
    return False


class SshProcess:
    """A running `ssh`. It has its own session, so neither it nor a jump host's `ssh` can prompt on a terminal."""

    def __init__(self, host: SshHost, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.reader, self.writer = process.stdout, process.stdin
        self._host, self._process = host, process
        self.reply = b""
        """The rest of the first line of output that has the expected prefix."""
        self._errors = b""
        self._collector = asyncio.create_task(self._collect_errors())

    @classmethod
    async def start(
        cls,
        host: SshHost,
        *arguments: str,
        reply_prefix: bytes,
        request: bytes = b"",
        environment: Mapping[str, str] | None = None,
    ) -> Self:
        """Run riffd on the host, send it the request, and wait for its reply.

        A connection that the user shares through `ControlMaster` cannot end while riffd uses it, and may be dead after
        a sleep. It is therefore used only if the host accepts no key, as when it asks for a second factor.
        """
        variables = {**(os.environ if environment is None else environment), "SSH_ASKPASS_REQUIRE": "never"}
        try:
            return await cls._run(host, host.command_for(*arguments), variables, request, reply_prefix)
        except KeyRefusedError:
            if not await _has_shared_connection(host, variables):
                raise
        command = host.command_for(*arguments, shares_connection=True)
        return await cls._run(host, command, variables, request, reply_prefix)

    @classmethod
    async def _run(
        cls, host: SshHost, command: list[str], variables: Mapping[str, str], request: bytes, reply_prefix: bytes
    ) -> Self:
        pipe = subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=variables,
                start_new_session=True,
                limit=_MAX_BANNER_BYTES,
            )
        except FileNotFoundError:
            path = variables.get("PATH", os.defpath)
            raise NeedsUserError(f"riffd finds no `ssh` on its PATH ({path}); install OpenSSH's client") from None
        ssh = cls(host, process)
        try:
            ssh.writer.write(request)
            ssh.reply = await ssh._read_line(reply_prefix)
        except BaseException:
            await ssh.aclose()
            raise
        return ssh

    async def _collect_errors(self) -> None:
        assert self._process.stderr is not None
        while data := await self._process.stderr.read(_MAX_ERROR_BYTES):
            self._errors = (self._errors + data)[-_MAX_ERROR_BYTES:]

    async def _read_line(self, prefix: bytes) -> bytes:
        """Return the rest of the first line that has the prefix. Earlier lines are a login script's banner."""
        skipped = 0
        with anyio.move_on_after(_START_SECONDS) as patience, suppress(ValueError):  # The line is too long.
            while skipped < _MAX_BANNER_BYTES:
                if not (line := await self.reader.readline()):
                    raise await self._failure()
                if line.startswith(prefix):
                    return line.removeprefix(prefix).strip()
                skipped += len(line)
        name = self._host.name
        if patience.cancelled_caught:
            raise UnavailableError(f"riffd on {name} did not answer within {_START_SECONDS} s")
        raise NeedsUserError(f"the login scripts on {name} print without end; make them quiet when not interactive")

    async def _failure(self) -> UnavailableError:
        """Explain why the output has ended."""
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._process.wait()
            await asyncio.wait([self._collector])
        if (code := self._process.returncode) is None or code <= 0:
            return UnavailableError(f"the connection to {self._host.name} was closed")
        return self._host.explain(code, self._errors.decode(errors="replace"))

    async def aclose(self) -> None:
        """End the whole process group, which includes a jump host's `ssh`."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        if not self.writer.is_closing():
            self.writer.transport.abort()
        with anyio.move_on_after(_EXIT_SECONDS, shield=True):
            await self.reader.read()
            await self._process.wait()
        self._collector.cancel()
