"""The launchd agent."""

import os
import plistlib
import shlex
import time
from pathlib import Path
from xml.parsers.expat import ExpatError

from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.system import LAUNCHD_LABEL
from riffd.cli.supervisor import Supervisor, control

_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_STOP_SECONDS = 60
_POLL_SECONDS = 0.1
_NOT_LOADED = (3, 112, 113, 125)
"""112 and 125 mean that nobody is logged in at the screen, so there is no GUI domain to load the service in."""
_IN_PROGRESS = 36


class Launchd(Supervisor):
    def __init__(self) -> None:
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LAUNCHD_LABEL}"
        self._log = Path.home() / "Library" / "Logs" / "riffd.log"
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{LAUNCHD_LABEL}.plist"
        self.log_command = shlex.join(["tail", str(self._log)])
        self.note = "The service starts at your next login in any case, and runs while you are logged in."
        self.to_start = [shlex.join(["launchctl", "bootstrap", self._domain, str(self.path)])]
        self.to_stop = [f"launchctl bootout {self._target}"]
        self.to_restart = [*self.to_stop, *self.to_start]  # `kickstart` would not read the file again.

    def describe(self, command: list[str], variables: dict[str, str]) -> bytes:
        agent = {
            "Label": LAUNCHD_LABEL,
            "ProgramArguments": command,
            "EnvironmentVariables": {"PATH": f"{Path.home()}/.local/bin:{_PATH}", **variables},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": _STOP_SECONDS,
            # Every other type is throttled, and an agent waits for the hook's answer.
            "ProcessType": "Interactive",
            "Nice": 10,
            "Umask": 0o077,
            # The default limit is 256, and each client that riffd waits for takes one descriptor.
            "SoftResourceLimits": {"NumberOfFiles": 4096},
            "StandardErrorPath": str(self._log),
        }
        try:
            return plistlib.dumps(agent)
        except ValueError:
            raise RiffdError("a folder or a RIFFD_ variable has a character that launchd's files cannot hold") from None

    def variables_in(self, description: bytes) -> dict[str, str]:
        try:
            variables = plistlib.loads(description).get("EnvironmentVariables", {})
            return {name: str(value) for name, value in variables.items()}
        except (ExpatError, AttributeError) as error:
            raise ValueError(error) from None

    def write(self, command: list[str], variables: dict[str, str]) -> Path | None:
        durable.make_private_folder(self._log.parent)
        return super().write(command, variables)

    def start(self) -> None:
        control("launchctl", "enable", self._target)
        control("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        """`bootout` returns while the daemon is still shutting down, and `bootstrap` fails until it has exited."""
        control("launchctl", "bootout", self._target, allowed=[*_NOT_LOADED, _IN_PROGRESS])
        deadline = time.monotonic() + 2 * _STOP_SECONDS
        while control("launchctl", "print", self._target, allowed=_NOT_LOADED):
            if time.monotonic() > deadline:
                raise RiffdError(f"launchd has not stopped the service; see `launchctl print {self._target}`")
            time.sleep(_POLL_SECONDS)

    def uninstall(self) -> None:
        self.stop()
        self.remove()
