"""The client's calls that read, search and edit files, run commands and start subagents, in riffd's terms."""

import json

from xxhash import xxh3_64_hexdigest

from riffd.transcript.actions import Action, command_in, delegation_in, replacements_in, resolved, steps_in, write_of
from riffd.transcript.lookups import Lookup, Tools
from riffd.transcript.records import Call
from riffd.transcript.values import parse_or_none, string_at, value_at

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


def action_of(call: Call, directory: str | None) -> Action | None:
    arguments, path = call.arguments, edited_by(call, directory)
    match call.name:
        case "run_shell_command":
            return command_in(arguments, "command")
        case "replace":
            return replacements_in(path, [arguments], "old_string", "new_string")
        case "write_file":
            return write_of(path, string_at(arguments, "content"))
        case "invoke_agent":
            return delegation_in(arguments, "prompt", "agent_name")
        case "write_todos":
            return steps_in(arguments, "todos", "description")
    return None


def _path(call: Call, directory: str | None, default: str) -> str | None:
    place = next(filter(None, (string_at(call.arguments, name) for name in _PLACES)), default)
    return resolved(place, directory) if place else None


def name_for(call_id: str | None) -> str:
    """The client starts a call's id with the tool's name."""
    name, found, _ = (call_id or "").partition("__")
    return name if name and found else "unknown_tool"


class GeminiTools(Tools):
    action_of = staticmethod(action_of)
    lookup_of = staticmethod(lookup_of)
    edited_by = staticmethod(edited_by)

    def subagent_started_by(self, call: Call, call_line: bytes, result_line: bytes) -> str | None:
        listed = value_at(parse_or_none(call_line), "toolCalls")
        own = (each for each in (listed if isinstance(listed, list) else ()) if string_at(each, "id") == call.id)
        return string_at(next(own, None), "agentId")

    def subagent_names(self, first_line: bytes) -> list[str | None]:
        return [string_at(parse_or_none(first_line), "sessionId")]
