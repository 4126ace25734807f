"""Reads the settings from flags, then `RIFFD_*` variables, then the config file, in that order of precedence.

`config/riffd.example.toml` explains each setting.
"""

import json
import os
import shlex
import socket
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from riffd.base import paths, system
from riffd.base.errors import PermanentError, RiffdError, describe


def _list_parser(split: Callable[[str], list[str]]) -> BeforeValidator:
    """Parse a list from an environment variable, which holds either JSON or text that `split` separates."""

    def convert(value: object) -> object:
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.lstrip().startswith("[") else [part for part in split(value) if part]

    return BeforeValidator(convert)


Names = Annotated[list[str], NoDecode, _list_parser(lambda text: [name.strip() for name in text.split(",")])]
Folders = Annotated[list[Path], NoDecode, _list_parser(lambda text: text.split(os.pathsep))]
Command = Annotated[list[str], NoDecode, _list_parser(shlex.split)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class SettingsSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class RuleSettings(SettingsSection):
    disabled: Names = []


class AgentSettings(SettingsSection):
    disabled: Names = []


class ServerSettings(SettingsSection):
    _WITHOUT_URL: ClassVar[str] = "and use `riffd sync connect HOST` for an SSH host"

    url: str = Field(default="", repr=False)
    username: str = ""
    password: SecretStr = SecretStr("")
    namespace: str = Field(default="riffd", pattern=r"^\w+$")
    database: str = Field(default="riffd", pattern=r"^\w+$")

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("ws", "wss") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        if url and not is_valid:
            raise ValueError(f"give a ws:// or wss:// address, or leave it empty {cls._WITHOUT_URL}")
        return url


class DatabaseSettings(ServerSettings):
    _WITHOUT_URL: ClassVar[str] = "for the embedded database"

    store_text: bool = Field(default_factory=lambda known: not known.get("url"))
    """By default, conversation text goes only to the embedded database."""
    message_days: Amount | Literal["all"] = 30.0
    query_seconds: Annotated[Amount, Field(gt=0)] = 10


class ArchiveSettings(SettingsSection):
    max_megabytes: Amount = 0
    max_days: Amount = 0
    prune_only_copies: bool = False


class ReadSettings(SettingsSection):
    stale_seconds: Amount | Literal["auto"] = 120.0
    block: bool = False
    signal_legitimate: bool = False

    @field_validator("stale_seconds", mode="wrap")
    @classmethod
    def _validate_stale_seconds(cls, value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value.strip().lower() if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError('give a number of seconds from 0 up, or "auto"') from None


class DuplicateSettings(SettingsSection):
    alert_rate: Annotated[Amount, Field(le=1)] = 0.2
    alert_window_seconds: Annotated[Amount, Field(gt=0)] = 600
    alert_min_responses: Annotated[int, Field(ge=1)] = 5


class SecretSettings(SettingsSection):
    scan: bool = True
    mask: bool = True


class SyncSettings(SettingsSection):
    paths: dict[str, str] = {}
    keep_days: Annotated[Amount, Field(gt=0, le=36500)] = 90
    poll_seconds: Annotated[Amount, Field(gt=0)] = 1

    @field_validator("paths")
    @classmethod
    def _validate_paths(cls, folders: dict[str, str]) -> dict[str, str]:
        for folder in (*folders, *folders.values()):
            if not (folder.startswith(("/", "~/")) or folder == "~"):
                raise ValueError(f"{folder!r} must start with / or ~/")
        return folders


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RIFFD_", env_nested_delimiter="__", extra="forbid", frozen=True)

    agents: AgentSettings = AgentSettings()
    watch: Folders = Field(default=[], validate_default=True)
    """This field must be declared after `agents`, on which its default depends."""
    exclude: Names = []
    mode: Literal["auto", "observe"] = "auto"
    quiet_seconds: Amount = 2
    elsewhere_seconds: Amount = 86400
    sweep_seconds: Annotated[Amount, Field(gt=0)] = Field(
        default_factory=lambda: 120 if system.reports_lost_file_events() else 30
    )
    notify_command: Command = []
    notify_repairs: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    host: str = ""
    rules: RuleSettings = RuleSettings()
    database: DatabaseSettings = DatabaseSettings()
    archive: ArchiveSettings = ArchiveSettings()
    reads: ReadSettings = ReadSettings()
    duplicates: DuplicateSettings = DuplicateSettings()
    secrets: SecretSettings = SecretSettings()
    sync: SyncSettings = SyncSettings()
    relay: ServerSettings = ServerSettings()
    _flags: dict[str, Any] = {}
    _files: list[Path] = []

    @field_validator("watch")
    @classmethod
    def _validate_watch(cls, folders: list[Path], known: ValidationInfo) -> list[Path]:
        folders = folders or cls.default_folders(known.data.get("agents", AgentSettings()))
        absolute = [Path(os.path.expanduser(folder)).absolute() for folder in folders]
        for folder in absolute:
            if folder.exists() and not folder.is_dir():
                raise ValueError(f"{folder} is not a folder")
        return list(dict.fromkeys(absolute))

    @property
    def folders(self) -> list[Path]:
        """The `watch` folders with their symlinks resolved. This is not cached, since a symlink may be retargeted."""
        return list(dict.fromkeys(Path(os.path.realpath(folder)) for folder in self.watch))

    @staticmethod
    def default_folders(agents: AgentSettings) -> list[Path]:
        return []

    @property
    def files(self) -> list[Path]:
        """The config files that were read."""
        return self._files

    @property
    def host_name(self) -> str:
        return self.host or socket.gethostname()

    def read_again(self) -> "Settings":
        return read_settings(type(self), self._flags)

    def changed_since(self) -> list[str]:
        """Return the names of the settings that would differ if they were read again with the same flags."""
        now = dict(_flatten(self.read_again()))
        return [name for name, value in _flatten(self) if value != now[name]]


def _flatten(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in section:
        yield from _flatten(value, f"{name}.") if isinstance(value, SettingsSection) else [(prefix + name, value)]


def read_settings(model: type[Settings], flags: dict[str, Any]) -> Settings:
    files = {path: _read_config(path) for path in paths.config_files() if os.path.lexists(path)}
    try:
        variables = EnvSettingsSource(model)()
        settings = model(**_merge(_merge(_combine(files.values()), variables), flags))
        settings._flags, settings._files = flags, list(files)
        return settings
    except SettingsError as error:
        raise PermanentError(f"bad setting: {error}") from None
    except ValidationError as error:
        # The value itself is left out, since it may be a password.
        problem = error.errors()[0]
        keys = [str(key) for key in problem["loc"][:2] if isinstance(key, str) and key.isidentifier()]
        variable = "RIFFD_" + "__".join(keys).upper()
        path = next((path for path, values in files.items() if problem["loc"][0] in values), paths.config_file())
        where = "a flag" if keys and keys[0] in flags else variable if variable in os.environ else path
        message = "riffd has no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        name = ".".join(keys or map(str, problem["loc"]))
        raise PermanentError(f"bad setting {name} in {where}: {message.removeprefix('Value error, ')}") from None


def unknown_variables() -> list[str]:
    """List the `RIFFD_*` variables that name no setting. They are not errors, since a script may use the prefix."""
    names = (name for name in os.environ if name.startswith("RIFFD_"))
    return [name for name in names if name.removeprefix("RIFFD_").lower().split("__")[0] not in Settings.model_fields]


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise RiffdError(f"cannot read the config file: {describe(error)}") from None
    except UnicodeDecodeError:
        raise PermanentError(f"{path} is not UTF-8 (UTF-16 or a Windows code page?); save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise PermanentError(f"{path} is not valid TOML: {error}") from None


def _combine(configs: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The first file's values win, but a project that any file excludes stays excluded."""
    combined: dict[str, Any] = {}
    for config in configs:
        excluded = [each.get("exclude") for each in (combined, config)]
        combined = _merge(config, combined)
        if all(isinstance(each, list) for each in excluded):
            combined["exclude"] = [entry for each in excluded for entry in each or ()]
    return combined


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_sections else value
    return merged
