"""The client's calls that read, search and edit files, in riffd's terms."""

import json
import os

from xxhash import xxh3_64_hexdigest

from riffd.transcript.lookups import Lookup, Tools
from riffd.transcript.records import Call
from riffd.transcript.values import string_at

_LOOKUPS = {"read_file": "Read", "grep_search": "Grep", "search_file_content": "Grep", "glob": "Glob"}
_EDITS = ("replace", "write_file")
_PLACES = ("file_path", "absolute_path", "dir_path", "path")


def lookup_of(call: Call, directory: str | None) -> Lookup | None:
    if (tool := _LOOKUPS.get(call.name)) is None or not isinstance(call.arguments, dict):
        return None
    pattern, path = string_at(call.arguments, "pattern"), _path(call, directory, "" if tool == "Read" else ".")
    if path is None or (tool != "Read" and pattern is None):
        return None
    rest = {name: value for name, value in call.arguments.items() if name not in _PLACES and value is not None}
    first, last, skipped, limit = (
        value if isinstance(value := rest.get(name), int) else None
        for name in ("start_line", "end_line", "offset", "limit")
    )
    if skipped is not None:  # Older clients count from zero.
        first = skipped + 1
    if last is not None:
        limit = last - (first or 1) + 1
    signature = xxh3_64_hexdigest(json.dumps([tool, path, rest], sort_keys=True).encode())
    return Lookup(tool, path, pattern, first, limit, signature)


def edited_by(call: Call, directory: str | None) -> str | None:
    return _path(call, directory, "") if call.name in _EDITS else None


def _path(call: Call, directory: str | None, default: str) -> str | None:
    place = next(filter(None, (string_at(call.arguments, name) for name in _PLACES)), default)
    return os.path.normpath(os.path.join(directory or "", place)) if place else None


def name_for(call_id: str | None) -> str:
    """The client starts a call's id with the tool's name."""
    name, found, _ = (call_id or "").partition("__")
    return name if name and found else "unknown_tool"


class GeminiTools(Tools):
    lookup_of = staticmethod(lookup_of)
    edited_by = staticmethod(edited_by)
