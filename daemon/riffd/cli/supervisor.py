"""What systemd and launchd have in common: a file that describes the service, and a command that controls it."""

import os
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from riffd.agents import AGENTS
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.settings import Settings
from riffd.storage.load_settings import unknown_variables

_INHERITED_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME")


class Supervisor(ABC):
    """Only `start`, `stop` and `uninstall` run the service manager. The `to_*` lists are commands for the user."""

    path: Path
    log_command: str
    note: str
    """A sentence on when the service runs, and when it does not."""
    to_start: list[str]
    to_restart: list[str]
    to_stop: list[str]

    @abstractmethod
    def describe(self, command: list[str], variables: dict[str, str]) -> bytes: ...

    @abstractmethod
    def variables_in(self, description: bytes) -> dict[str, str]:
        """The inverse of `describe`. Raises ValueError for a file that cannot be parsed."""

    @abstractmethod
    def start(self) -> None:
        """Start the service now, and enable it for every login."""

    @abstractmethod
    def stop(self) -> None:
        """Returns once the daemon has ended, or at once if there is none."""

    @abstractmethod
    def uninstall(self) -> None:
        """Stop the service, remove its file, and leave nothing loaded."""

    def installed_variables(self) -> dict[str, str]:
        try:
            return self.variables_in(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            raise RiffdError(
                f"cannot read the settings in {self.path}; `riffd service install --reset` replaces it"
            ) from None

    def write(self, command: list[str], variables: dict[str, str]) -> Path | None:
        """Write the service's file. If it replaces a different one, return the path of that file's backup."""
        text, backup = self.describe(command, variables), None
        durable.make_private_folder(self.path.parent)
        if self.path.exists() and (old := self.path.read_bytes()) != text:
            durable.write_durably(backup := self.path.with_name(f"{self.path.name}.bak"), [old])
        durable.write_durably(self.path, [text])
        return backup

    def remove(self) -> None:
        durable.remove(self.path)


def control(*command: str, allowed: Container[int] = ()) -> bool:
    """Run the command, and return whether it succeeded. A failure raises unless its code is in `allowed`."""
    ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if ran.returncode and ran.returncode not in allowed:
        raise RiffdError(f"`{shlex.join(command)}` failed: {ran.stderr.strip() or f'code {ran.returncode}'}")
    return not ran.returncode


@contextmanager
def keeping_settings(installed: dict[str, str]) -> Iterator[list[str]]:
    """Add to the environment each `RIFFD_*` variable of the installed service that the shell lacks.

    Yield their names.
    """
    in_shell = {name.upper() for name in os.environ}
    kept = sorted(name for name in installed if name.upper().startswith("RIFFD_") and name.upper() not in in_shell)
    os.environ.update({name: installed[name] for name in kept})
    try:
        yield [name for name in kept if name not in unknown_variables()]
    finally:
        for name in kept:
            del os.environ[name]


def environment(settings: Settings) -> dict[str, str]:
    """Return the variables to write into the service's file, since a service does not inherit the shell's."""
    variables = {name: value for agent in AGENTS for name, value in agent.layout.variables().items()}
    variables |= {name: os.path.abspath(os.environ[name]) for name in _INHERITED_VARIABLES if os.environ.get(name)}
    for name in sorted({name for name in os.environ if name.upper().startswith("RIFFD_")} - set(unknown_variables())):
        value = os.environ[name]
        is_of_a_server = name.upper().startswith(("RIFFD_DATABASE", "RIFFD_RELAY"))
        if is_of_a_server and ("@" in value or "PASSWORD" in (name + value).upper()):
            raise RiffdError(
                f"{name} holds a secret, and a service's variables are not private; move it to config.toml"
            )
        variables[name] = os.pathsep.join(map(str, settings.watch)) if name.upper() == "RIFFD_WATCH" else value
    return variables
