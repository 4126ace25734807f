"""Changes a thread's folder or provider, in its header and in each turn's settings, and shifts few bytes or none."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from riffd.agents.codex.hazards import is_unknown_format
from riffd.agents.codex.header import header_of
from riffd.base.paths import moved
from riffd.base.source import Source, lines
from riffd.transcript import jsontext
from riffd.transcript.splices import Splice
from riffd.transcript.values import JsonPath, decode, encode, parse, serialise
from riffd.transcript.writer import Relocation

_KINDS = (b'"session_meta"', b'"turn_context"', b'"thread_settings_applied"')
_FOLDERS = ("cwd", "runtime_workspace_roots")


def relocate(source: Source, old: str, new: str) -> list[Splice]:
    """Change the folder in the settings. Messages keep the old folder, so that the client tells the model the new one.

    A rollout in an unknown format is moved and synced byte for byte.
    """
    splices = change_settings(source, _FOLDERS, lambda folder: moved(folder, old, new))
    return [] if splices and is_unknown_format(source) else splices


def localise(source: Source, project: str, project_there: str = "") -> list[Splice]:
    """No byte may shift, since a fork's offset must be valid on every machine. A line without room is unchanged."""
    header = header_of(source)
    if header is None or header.cwd is None or not (others := {header.cwd, project_there} - {"", project}):
        return []

    def local(folder: str) -> str | None:
        return next(filter(None, (moved(folder, old, project) for old in sorted(others, key=len, reverse=True))), None)

    splices = [splice for splice in change_settings(source, _FOLDERS, local) if splice.size == len(splice.data)]
    is_found_here = bool(splices) and (header.cwd == project or splices[0].offset == 0)
    return splices if is_found_here and not is_unknown_format(source) else []


def with_values(offset: int, line: bytes, values: dict[JsonPath, object]) -> Splice:
    """Set values in a line, and keep its length if possible.

    A line that gets shorter is padded with spaces. A line that gets longer first uses up that padding, and then drops
    settings that have their default value.
    """
    body = line.rstrip(b"\r\n")
    text = decode(body.rstrip(b" "))
    for place, value in values.items():
        text = jsontext.set_value(text, place, value)
    tighter = encode(text)
    for name, value in _defaults_in(_settings_of(parse(tighter))[1]):
        if len(tighter) > len(body):
            tighter = tighter.replace(encode(f"{serialise(name)}:{serialise(value)},"), b"", 1)
    return Splice(offset, len(body), tighter.ljust(len(body)) if len(tighter) <= len(body) else encode(text))


def _defaults_in(settings: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """Return the settings whose value is what the client assumes when they are absent, as in an older rollout."""
    assumed = {
        "runtime_workspace_roots": [settings.get("cwd")],
        "disabled_plugin_ids": [],
        "realtime_active": False,
        "root_turn_id": settings.get("turn_id"),
        "session_id": settings.get("id"),
    }
    return ((name, value) for name, value in assumed.items() if name in settings and settings[name] == value)


def change_settings(source: Source, names: tuple[str, ...], change: Callable[[str], str | None]) -> list[Splice]:
    """Pass the value of each setting in `names` through `change`."""
    splices = []
    for offset, line in lines(source):
        if any(kind in line for kind in _KINDS):
            with suppress(ValueError, RecursionError):
                changed = ((place, change(value), value) for place, value in _values_in(parse(line), names))
                values: dict[JsonPath, object] = {place: new for place, new, old in changed if new not in (None, old)}
                splices += [with_values(offset, line, values)] if values else []
    return splices


def _settings_of(record: object) -> tuple[JsonPath, dict[str, Any]]:
    match record:
        case {"type": "session_meta" | "turn_context", "payload": dict(settings)}:
            return ("payload",), settings
        case {"type": "event_msg", "payload": {"type": "thread_settings_applied", "thread_settings": dict(settings)}}:
            return ("payload", "thread_settings"), settings
    return (), {}


def _values_in(record: object, names: tuple[str, ...]) -> Iterator[tuple[JsonPath, str]]:
    holder, settings = _settings_of(record)
    for name in names:
        if isinstance(value := settings.get(name), str):
            yield (*holder, name), value
        elif isinstance(value, list):
            for index, each in enumerate(value):
                if isinstance(each, str):
                    yield (*holder, name, index), each


class CodexRelocation(Relocation):
    relocate = staticmethod(relocate)
    localise = staticmethod(localise)
