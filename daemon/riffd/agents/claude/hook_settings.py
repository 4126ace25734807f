"""Adds riffd's hook to the client's `settings.json`, or removes it. Nothing else in the file changes."""

import json
import os
import re
import stat
from itertools import count
from pathlib import Path
from typing import Any

from riffd import hook
from riffd.agents.claude.layout import client_folder
from riffd.agents.claude.tools import EDITING_TOOLS, SUBAGENT_TOOLS, TYPICAL_TOKENS
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.transcript.client import HookSettings
from riffd.transcript.values import Json, value_at

_PLAIN_COMMAND = re.compile(r"(\S*/)?riffd hook")
_TIMEOUT_SECONDS = 5
_WATCHED = [*TYPICAL_TOKENS, *sorted(SUBAGENT_TOOLS)]
# These are only events that every supported client knows.
_MATCHERS = {
    "PreToolUse": "|".join(_WATCHED),
    "PostToolUse": "|".join([*_WATCHED, *sorted(EDITING_TOOLS)]),
    "PreCompact": None,
    "SessionStart": None,
    "SubagentStop": None,
    "Stop": None,
    "UserPromptSubmit": None,  # A turn that the API refuses sends no `Stop` event.
}


def set_command(command: str | None) -> HookSettings:
    entry = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
    groups = {event: {**({"matcher": tools} if tools else {}), "hooks": [entry]} for event, tools in _MATCHERS.items()}
    named = client_folder() / "settings.json"
    path = Path(os.path.realpath(named))  # A symlink, such as into a dotfiles folder, must stay a symlink.
    original = _read(path)
    before = _parse(path, original)
    after = _with_groups(before, groups if command else {})
    if after == before:
        return {"settings": str(named), "changed": False, "backup": None}
    durable.make_private_folder(path.parent)
    backup = None if original is None else _back_up(named, original)
    mode = 0o600 if original is None else stat.S_IMODE(path.stat().st_mode)
    if _read(path) != original:
        raise RiffdError(f"{path} changed while riffd was editing it, and was left alone; try again")
    durable.write_durably(path, [_format(after, original or b"")])
    os.chmod(path, mode)
    return {"settings": str(named), "changed": True, "backup": str(backup) if backup else None}


def installed_commands() -> set[str]:
    """Settings that cannot be read count as having no hook."""
    path = client_folder() / "settings.json"
    try:
        groups = _parse(path, _read(path)).get("hooks", {}).get("PreToolUse", [])
    except (OSError, RiffdError):
        return set()
    lists = (entries for group in groups if isinstance(entries := value_at(group, "hooks"), list))
    return {entry["command"] for entries in lists for entry in entries if _is_riffd(entry)}


def _read(path: Path) -> bytes | None:
    if path.exists() and not path.is_file():
        raise RiffdError(f"{path} is not a regular file, and was left alone")
    return path.read_bytes() if path.exists() else None


def _parse(path: Path, data: bytes | None) -> Json:
    def refuse(problem: str) -> RiffdError:
        return RiffdError(f"{path} was left alone, since {problem}; correct it and try again")

    def keep_every_key(pairs: list[tuple[str, Any]]) -> Json:
        if len(value := dict(pairs)) < len(pairs):
            raise refuse("an object in it has the same key twice")
        return value

    try:
        settings = json.loads((data or b"").decode("utf-8-sig").strip() or "{}", object_pairs_hook=keep_every_key)
    except UnicodeDecodeError:
        raise refuse("it is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise refuse(f"it is not valid JSON ({error})") from None
    if not isinstance(settings, dict):
        raise refuse("it is not a JSON object")
    if not isinstance(hooks := settings.get("hooks", {}), dict):
        raise refuse('its "hooks" is not an object')
    if odd := [event for event in _MATCHERS if not isinstance(hooks.get(event, []), list)]:
        raise refuse(f'its "hooks.{odd[0]}" is not a list')
    return settings


def _with_groups(settings: Json, wanted: dict[str, Json]) -> Json:
    """Replace riffd's hook groups with `wanted`.

    A list or object is removed only if it held nothing but riffd's entries.
    """
    before = settings.get("hooks", {})
    hooks = dict(before)
    for event in {**before, **wanted}:
        groups = before.get(event, [])
        if not isinstance(groups, list):
            continue
        kept = [rest for group in groups for rest in _without_riffd(group)]
        if event in wanted:
            is_current = wanted[event] in groups and [group for group in groups if group != wanted[event]] == kept
            hooks[event] = groups if is_current and len(groups) == len(kept) + 1 else [*kept, wanted[event]]
        elif kept or not groups:
            hooks[event] = kept
        else:
            del hooks[event]
    if hooks == before:
        return settings
    return {name: value for name, value in {**settings, "hooks": hooks}.items() if name != "hooks" or hooks}


def _without_riffd(group: object) -> list[object]:
    if not (isinstance(group, dict) and isinstance(entries := group.get("hooks"), list)):
        return [group]
    others = [entry for entry in entries if not _is_riffd(entry)]
    return [{**group, "hooks": others}] if others or not entries else []


def _is_riffd(entry: object) -> bool:
    text = entry.get("command") if isinstance(entry, dict) else None
    return isinstance(text, str) and (text.endswith(hook.COMMAND_END) or _PLAIN_COMMAND.fullmatch(text) is not None)


def _back_up(settings: Path, data: bytes) -> Path:
    """An earlier backup is never overwritten."""
    names = (settings.with_name(f"{settings.name}.riffd-backup-{number}") for number in count(1))
    backup = next(name for name in names if not os.path.lexists(name) or (name.is_file() and name.read_bytes() == data))
    durable.write_durably(backup, [data])
    return backup


def _format(settings: Json, original: bytes) -> bytes:
    indent = re.search(rb'^([ \t]+)"', original, re.MULTILINE)
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    text += "\n" if original.endswith(b"\n") or not original else ""
    # A lone surrogate cannot be encoded as UTF-8, so it is written back as the escape that it was read from.
    return text.replace("\n", "\r\n" if b"\r\n" in original else "\n").encode(errors="backslashreplace")
