"""The systemd user unit."""

import os
from pathlib import Path

from riffd import durable, paths
from riffd.agents import AGENTS
from riffd.errors import RiffdError
from riffd.settings import Settings

UNIT_NAME = "riffd.service"
_TEMPLATE_COMMAND = "ExecStart=%h/.local/bin/riffd run"
_PASSED_ON = ("XDG_CONFIG_HOME", "XDG_DATA_HOME")


def unit_path() -> Path:
    return paths.config_file().parent.parent / "systemd" / "user" / UNIT_NAME


def environment(settings: Settings) -> dict[str, str]:
    """A user unit does not inherit the shell's environment, so what riffd needs of it is written in."""
    variables = {name: value for agent in AGENTS for name, value in agent.variables().items()}
    variables |= {name: os.path.abspath(os.environ[name]) for name in _PASSED_ON if os.environ.get(name)}
    for name in sorted(name for name in os.environ if name.upper().startswith("RIFFD_")):
        value = os.environ[name]
        if name.upper().startswith("RIFFD_DATABASE") and ("@" in value or "PASSWORD" in (name + value).upper()):
            raise RiffdError(f"{name} holds a secret, and systemd shows a unit's variables; move it to config.toml")
        variables[name] = os.pathsep.join(map(str, settings.watch)) if name.upper() == "RIFFD_WATCH" else value
    return variables


def install(command: list[str], variables: dict[str, str]) -> Path | None:
    """Returns where the unit that it replaces was put, if that one differed."""
    if set(command[0]) & set("'\"\\"):  # systemd takes these in an argument, but not in the executable's name.
        command = ["/usr/bin/env", *command]
    words = [_quote(command[0]), *(_quote(word).replace("$", "$$") for word in command[1:]), "run"]
    lines = [f"ExecStart={' '.join(words)}", *(f"Environment={_quote(f'{k}={v}')}" for k, v in variables.items())]
    durable.make_private_folder(unit_path().parent)
    template = paths.shipped_file("systemd", UNIT_NAME).read_text()
    unit, backup = os.fsencode(template.replace(_TEMPLATE_COMMAND, "\n".join(lines))), None
    if unit_path().exists() and (old := unit_path().read_bytes()) != unit:
        durable.write_durably(backup := unit_path().with_name(f"{UNIT_NAME}.bak"), [old])
    durable.write_durably(unit_path(), [unit])
    return backup


def uninstall() -> bool:
    existed = unit_path().exists()
    durable.remove(unit_path())
    durable.remove(unit_path().parent / "default.target.wants" / UNIT_NAME)
    return existed


def _quote(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return escaped if escaped == word and not set(word) & set(" \t';") else f'"{escaped}"'
