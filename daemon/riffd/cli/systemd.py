"""The systemd user unit."""

import os
import re
from collections.abc import Container

from riffd.base import durable, paths
from riffd.base.errors import RiffdError
from riffd.cli.supervisor import Supervisor, control

_UNIT = "riffd.service"
_TEMPLATE_COMMAND = "ExecStart=%h/.local/bin/riffd run"
_ENVIRONMENT = re.compile(r"^[ \t]*Environment[ \t]*=(.*)", re.MULTILINE)
_QUOTED = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1""")
_WORD = re.compile(rf"(?:{_QUOTED.pattern}|\S)+")
_NOT_LOADED = 5
_NO_USER_MANAGER = (
    "no systemd runs for this user. After `su` or `sudo`, log in as the user instead; in WSL, turn systemd on in "
    "/etc/wsl.conf; in a container, use `riffd run`"
)


class Systemd(Supervisor):
    def __init__(self) -> None:
        self.path = paths.config_file().parent.parent / "systemd" / "user" / _UNIT
        self.log_command = "journalctl --user -u riffd"
        self.note = "The service runs while you are logged in. On a server, `loginctl enable-linger` keeps it running."
        self.to_start = ["systemctl --user daemon-reload", "systemctl --user enable --now riffd"]
        self.to_restart = [
            "systemctl --user daemon-reload",
            "systemctl --user enable riffd",
            "systemctl --user restart riffd",
        ]
        self.to_stop = ["systemctl --user stop riffd", "systemctl --user daemon-reload"]

    def describe(self, command: list[str], variables: dict[str, str]) -> bytes:
        if set(command[0]) & set("'\"\\"):  # systemd takes these in an argument, but not in the executable's name.
            command = ["/usr/bin/env", *command]
        words = [_quote(command[0]), *(_quote(word).replace("$", "$$") for word in command[1:])]
        lines = [f"ExecStart={' '.join(words)}", *(f"Environment={_quote(f'{k}={v}')}" for k, v in variables.items())]
        template = paths.shipped_file("systemd", _UNIT).read_text()
        return os.fsencode(template.replace(_TEMPLATE_COMMAND, "\n".join(lines)))

    def variables_in(self, description: bytes) -> dict[str, str]:
        lines = _ENVIRONMENT.findall(os.fsdecode(description).replace("\\\n", " "))
        assignments = (_unquote(word[0]).partition("=") for line in lines for word in _WORD.finditer(line))
        return {name: value for name, _, value in assignments}

    def start(self) -> None:
        # The path is given, since systemd may not share this shell's XDG_CONFIG_HOME. `enable` also reloads the units.
        _systemctl("enable", str(self.path))
        _systemctl("start", _UNIT)

    def stop(self) -> None:
        _systemctl("stop", _UNIT, allowed=[_NOT_LOADED])

    def uninstall(self) -> None:
        self.stop()
        # The unit's symlinks may have outlived its file. `disable` fails for a unit that systemd has never seen.
        _systemctl("disable", _UNIT, allowed=[1])
        self.remove()
        _systemctl("daemon-reload")

    def remove(self) -> None:
        super().remove()
        durable.remove(self.path.parent / "default.target.wants" / _UNIT)


def _systemctl(*arguments: str, allowed: Container[int] = ()) -> None:
    # systemctl's own error for this case mentions only a bus, and does not say what to do.
    if not (folder := os.environ.get("XDG_RUNTIME_DIR")) or not os.path.isdir(f"{folder}/systemd"):
        raise RiffdError(_NO_USER_MANAGER)
    control("systemctl", "--user", *arguments, allowed=allowed)


def _quote(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return escaped if escaped == word and not set(word) & set(" \t';") else f'"{escaped}"'


def _unquote(word: str) -> str:
    special = {"\\n": "\n", "%%": "%", "%h": os.path.expanduser("~")}
    return re.sub(r"\\.|%[%h]", lambda found: special.get(found[0], found[0][1]), _QUOTED.sub(r"\2", word))
