"""Reads the settings from flags, then `RIFFD_*` variables, then the config file, in that order of precedence."""

import json
import os
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from riffd.agents import AGENTS, agent_named, all_rules
from riffd.base import paths
from riffd.base.errors import PermanentError, RiffdError, describe
from riffd.base.settings import AgentSettings, Form, Settings, SettingsSection, is_section, settings_of

_PREFIX = "RIFFD_"
_Section = TypeVar("_Section", bound=SettingsSection)


class _BadSettingError(Exception):
    """Its arguments are the setting's dotted name and the advice. The value is left out, since it may be a password."""


def load_settings(**flags: Any) -> Settings:
    files = {path: _read_config(path) for path in paths.config_files() if os.path.lexists(path)}
    try:
        settings = _built(Settings, _merge(_merge(_combine(files.values()), _variables()), flags), "")
        watch = [
            Path(os.path.expanduser(each)).absolute() for each in settings.watch or _default_folders(settings.agents)
        ]
        if file := next((folder for folder in watch if folder.exists() and not folder.is_dir()), None):
            raise _BadSettingError("watch", f"{file} is not a folder")
    except _BadSettingError as error:
        name, advice = error.args
        section, variable = name.partition(".")[0], _PREFIX + name.replace(".", "__").upper()
        path = next((path for path, values in files.items() if section in values), paths.config_file())
        where = "a flag" if section in flags else variable if variable in os.environ else path
        raise PermanentError(f"bad setting {name} in {where}: {advice}") from None
    return replace(
        settings, watch=list(dict.fromkeys(watch)), files=list(files), read_again=lambda: load_settings(**flags)
    )


def _built(kind: type[_Section], given: object, prefix: str) -> _Section:
    if not isinstance(given, dict):
        raise _BadSettingError(prefix.removesuffix("."), "it is a section, so put settings under it")
    known, values = settings_of(kind), {}
    for key, value in given.items():
        if (setting := known.get(key)) is None:
            raise _BadSettingError(prefix + key, "riffd has no such setting")
        if is_section(setting.type):
            values[setting.name] = _built(setting.type, value, f"{key}.")
            continue
        try:
            values[setting.name] = _CHECKS.get(prefix + key, lambda each: each)(_converted(value, setting.type))
        except ValueError as error:
            raise _BadSettingError(prefix + key, str(error)) from None
    return kind(**values)


def _converted(value: object, kind: Any) -> object:
    form: Form = get_args(kind)[-1]
    with suppress(ValueError, TypeError, msgspec.ValidationError):
        parsed = form.from_text(value) if isinstance(value, str) else value
        if form.is_valid(
            converted := msgspec.convert(parsed, kind, strict=False, dec_hook=lambda path, text: path(text))
        ):
            return converted
    raise ValueError(f"give {form.expected}")


def _variables() -> dict[str, Any]:
    """`RIFFD_SYNC__KEEP_DAYS` gives one setting, and `RIFFD_SYNC` a whole section as JSON."""
    found, known = dict[str, Any](), settings_of(Settings)
    for variable, text in sorted((name.upper(), text) for name, text in os.environ.items()):
        name, _, inner = variable.removeprefix(_PREFIX).lower().partition("__")
        if not (variable.startswith(_PREFIX) and name in known) or (inner and not is_section(known[name].type)):
            continue
        try:
            value = {inner: text} if inner else json.loads(text) if is_section(known[name].type) else text
        except ValueError:
            raise _BadSettingError(name, "give the section's settings as a JSON object") from None
        found = _merge(found, {name: value})
    return found


def unknown_variables() -> list[str]:
    """List the `RIFFD_*` variables that name no setting. They are not errors, since a script may use the prefix."""
    names = (name for name in os.environ if name.startswith(_PREFIX))
    return [name for name in names if name.removeprefix(_PREFIX).lower().split("__")[0] not in settings_of(Settings)]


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


def _known_rules(names: list[str]) -> list[str]:
    if names and (unknown := set(names) - {rule.name for rule in all_rules()}):
        raise ValueError(f"there is no rule {min(unknown)!r}; `riffd rules` lists them")
    return names


def _known_agents(names: list[str]) -> list[str]:
    try:
        names = [agent_named(name).name for name in names]
    except RiffdError as error:
        raise ValueError(str(error)) from None
    if len(set(names)) == len(AGENTS):
        raise ValueError("it leaves no agent to watch")
    return names


def _default_folders(agents: AgentSettings) -> list[Path]:
    enabled = (agent for agent in reversed(AGENTS) if agent.name not in agents.disabled)
    return [folder for agent in enabled for folder in agent.layout.folders()]


_CHECKS: dict[str, Callable[[Any], Any]] = {"rules.disabled": _known_rules, "agents.disabled": _known_agents}
"""Each returns the value to use, or raises a ValueError that says what is wrong."""
