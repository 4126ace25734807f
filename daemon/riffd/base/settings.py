"""The settings, with their types and defaults. `config/riffd.example.toml` explains each.

They are msgspec structs, because importing pydantic would double the time that a command takes to start.
"""

import json
import os
import re
import shlex
import socket
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_origin
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import fields

from riffd.base import system

_FLAG_WORDS = {
    **dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True),
    **dict.fromkeys(("0", "off", "f", "false", "n", "no"), False),
}


class Form(NamedTuple):
    """Annotates a setting's type."""

    expected: str
    """What an error message asks for."""
    from_text: Callable[[str], object] = str
    """A variable can hold only text."""
    is_valid: Callable[[Any], object] = lambda value: True


def _list_from(split: Callable[[str], list[str]], text: str) -> object:
    return json.loads(text) if text.lstrip().startswith("[") else [part for part in split(text) if part]


def _number_or(word: str, text: str) -> object:
    return word if text.strip().lower() == word else float(text)


def _is_server_address(url: str) -> bool:
    parts = urlsplit(url)
    return not url or (parts.scheme in ("ws", "wss") and bool(parts.hostname) and parts.port != 0)


def _are_whole_paths(folders: dict[str, str]) -> bool:
    return all(each.startswith(("/", "~/")) or each == "~" for each in (*folders, *folders.values()))


_Number = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
_FLAG = Form("true or false", lambda text: _FLAG_WORDS.get(text.lower(), text))
_ADDRESS = "a ws:// or wss:// address, or leave it empty"
Flag = Annotated[bool, _FLAG]
Text = Annotated[str, Form("text in quotes")]
Name = Annotated[str, Form("letters, digits and underscores", is_valid=re.compile(r"\w+").fullmatch)]
Amount = Annotated[_Number, Form("a number from 0 up", float)]
Positive = Annotated[_Number, Form("a number above 0", float, bool)]
Names = Annotated[list[str], Form("a list of names", partial(_list_from, lambda s: [n.strip() for n in s.split(",")]))]
Folders = Annotated[list[Path], Form("a list of folders", partial(_list_from, lambda text: text.split(os.pathsep)))]
Command = Annotated[list[str], Form("a list of a program and its arguments", partial(_list_from, shlex.split))]


class SettingsSection(Struct, frozen=True, kw_only=True):
    pass


class RuleSettings(SettingsSection, frozen=True):
    disabled: Names = field(default_factory=list)


class AgentSettings(SettingsSection, frozen=True):
    disabled: Names = field(default_factory=list)


class ServerSettings(SettingsSection, frozen=True):
    url: Annotated[str, Form(f"{_ADDRESS} and use `riffd sync connect` for an SSH host", str, _is_server_address)] = ""
    username: Text = ""
    password: Text = ""
    namespace: Name = "riffd"
    database: Name = "riffd"

    def __repr__(self) -> str:
        """The password, which the URL may hold too, must never be printed."""
        return f"{type(self).__name__}(…)"


class DatabaseSettings(ServerSettings, frozen=True):
    url: Annotated[str, Form(f"{_ADDRESS} for the embedded database", str, _is_server_address)] = ""
    chosen_store_text: Annotated[bool | None, _FLAG] = field(default=None, name="store_text")
    message_days: Annotated[
        _Number | Literal["all"], Form('a number from 0 up, or "all"', partial(_number_or, "all"))
    ] = 30.0
    query_seconds: Positive = 10

    @property
    def store_text(self) -> bool:
        """By default, conversation text goes only to the embedded database."""
        return not self.url if self.chosen_store_text is None else self.chosen_store_text


class ArchiveSettings(SettingsSection, frozen=True):
    max_megabytes: Amount = 0
    max_days: Amount = 0
    prune_only_copies: Flag = False


class ReadSettings(SettingsSection, frozen=True):
    stale_seconds: Annotated[
        _Number | Literal["auto"], Form('a number of seconds from 0 up, or "auto"', partial(_number_or, "auto"))
    ] = 120.0
    block: Flag = False
    signal_legitimate: Flag = False


class DuplicateSettings(SettingsSection, frozen=True):
    alert_rate: Annotated[float, Meta(ge=0, le=1), Form("a number from 0 to 1", float)] = 0.2
    alert_window_seconds: Positive = 600
    alert_min_responses: Annotated[int, Meta(ge=1), Form("a whole number from 1 up", float)] = 5


class SecretSettings(SettingsSection, frozen=True):
    scan: Flag = True
    mask: Flag = True


class SyncSettings(SettingsSection, frozen=True):
    paths: Annotated[
        dict[str, str], Form("pairs of folders that must start with / or ~/", json.loads, _are_whole_paths)
    ] = field(default_factory=dict)
    keep_days: Annotated[float, Meta(gt=0, le=36500), Form("a number above 0, up to 36500", float)] = 90
    poll_seconds: Positive = 1


class Settings(SettingsSection, frozen=True):
    agents: AgentSettings = AgentSettings()
    watch: Folders = field(default_factory=list)
    exclude: Names = field(default_factory=list)
    mode: Annotated[Literal["auto", "observe"], Form('"auto" or "observe"')] = "auto"
    quiet_seconds: Amount = 2
    elsewhere_seconds: Amount = 86400
    sweep_seconds: Positive = field(default_factory=lambda: 120 if system.reports_lost_file_events() else 30)
    notify_command: Command = field(default_factory=list)
    notify_repairs: Flag = False
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Form('"debug", "info", "warning" or "error"')
    ] = "info"
    host: Text = ""
    rules: RuleSettings = RuleSettings()
    database: DatabaseSettings = DatabaseSettings()
    archive: ArchiveSettings = ArchiveSettings()
    reads: ReadSettings = ReadSettings()
    duplicates: DuplicateSettings = DuplicateSettings()
    secrets: SecretSettings = SecretSettings()
    sync: SyncSettings = SyncSettings()
    relay: ServerSettings = ServerSettings()
    files: list[Path] = field(default_factory=list)
    """The config files that were read. Neither this nor `read_again` is a setting."""
    read_again: Callable[[], "Settings"] = lambda: Settings()
    """Reads the files and the variables as they are now, with the same flags."""

    @property
    def folders(self) -> list[Path]:
        """The `watch` folders with their symlinks resolved. This is not cached, since a symlink may be retargeted."""
        return list(dict.fromkeys(Path(os.path.realpath(folder)) for folder in self.watch))

    @property
    def host_name(self) -> str:
        return self.host or socket.gethostname()

    def changed_since(self) -> list[str]:
        """Return the names of the settings that would differ if they were read again with the same flags."""
        now = values_of(self.read_again())
        return [name for name, value in values_of(self).items() if value != now[name]]


def settings_of(kind: type[SettingsSection]) -> dict[str, msgspec.structs.FieldInfo]:
    return {
        each.encode_name: each for each in fields(kind) if get_origin(each.type) is Annotated or is_section(each.type)
    }


def is_section(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, SettingsSection)


def values_of(section: SettingsSection) -> dict[str, object]:
    """Return every setting's effective value, by its dotted name."""

    def flattened(section: SettingsSection, prefix: str) -> Iterator[tuple[str, object]]:
        for name in settings_of(type(section)):
            value = getattr(section, name)
            yield from flattened(value, f"{name}.") if isinstance(value, SettingsSection) else [(prefix + name, value)]

    return dict(flattened(section, ""))
