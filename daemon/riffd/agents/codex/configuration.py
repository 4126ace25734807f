"""Reads the Codex settings that riffd needs. riffd never changes them."""

import os
import tomllib
from contextlib import suppress
from functools import lru_cache
from glob import escape, glob
from pathlib import Path
from typing import Any, NamedTuple

from riffd.agents.codex.layout import client_folder
from riffd.base.files import FileStamp

DATABASE_FOLDER = "CODEX_SQLITE_HOME"
_BUILT_IN_PROVIDERS = ("openai", "ollama", "lmstudio", "amazon-bedrock")
_MACHINE_WIDE = "/etc/codex"


class Providers(NamedTuple):
    default: str
    configured: frozenset[str]

    def __contains__(self, provider: object) -> bool:
        return provider in self.configured or is_built_in(str(provider))


def is_built_in(provider: str) -> bool:
    return provider.startswith(_BUILT_IN_PROVIDERS)


def providers_of(home: str) -> Providers | None:
    """Return None without a readable `config.toml`, since riffd then cannot see where the providers come from."""
    if (main := _read(f"{home}/config.toml")) is None:
        return None
    files = (path for folder in (home, _MACHINE_WIDE) for path in glob(f"{escape(folder)}/*.toml"))
    tables = [(_read(path) or {}).get("model_providers") for path in files]
    configured = frozenset(name for table in tables if isinstance(table, dict) for name in table)
    return Providers(str(main.get("model_provider", "openai")), configured)


def database_folder(home: str) -> str:
    """Look for `sqlite_home` in Codex's order of precedence. A relative path starts at the file that sets it.

    The machine's files and the variable describe only this user's Codex, and not a home that was copied from elsewhere.
    """
    is_own = os.path.realpath(home) == os.path.realpath(client_folder())
    files = [f"{home}/config.toml"]
    if is_own:
        managed = [f"{_MACHINE_WIDE}/requirements.toml", f"{_MACHINE_WIDE}/managed_config.toml"]
        files = [*managed, *files, f"{_MACHINE_WIDE}/config.toml"]
    for path in files:
        if named := (_read(path) or {}).get("sqlite_home"):
            return os.path.join(os.path.dirname(path), os.path.expanduser(str(named)))
    named = os.environ.get(DATABASE_FOLDER) if is_own else None
    return os.path.join(home, os.path.expanduser(named)) if named else home


def _read(path: str) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        return _parse(path, FileStamp.of(os.stat(path)))
    return None


@lru_cache(16)
def _parse(path: str, _: FileStamp) -> dict[str, Any]:
    return tomllib.loads(Path(path).read_text("utf-8-sig"))
