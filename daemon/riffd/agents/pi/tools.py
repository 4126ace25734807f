"""Describes pi's tool calls, and normalises those that read or search files so that they can be compared."""

import json

from riffd.agents.pi.nodes import id_from
from riffd.transcript.actions import Action, command_in, delegation_in, replacements_in, resolved, write_of
from riffd.transcript.lookups import Lookup, LookupOutcome, Output, Tools, tokens_in
from riffd.transcript.records import Call, Result
from riffd.transcript.values import string_at, value_at

_LOOKUPS = {"read": "Read", "grep": "Grep", "find": "Glob", "ls": "Glob"}
_DEFAULTS = {"offset": 1, "ignoreCase": False, "literal": False, "context": 0}


def lookup_of(call: Call, directory: str | None) -> Lookup | None:
    if (tool := _LOOKUPS.get(call.name)) is None or not isinstance(call.arguments, dict):
        return None
    rest = {name: value for name, value in call.arguments.items() if value not in (None, _DEFAULTS.get(name))}
    place = rest.pop("path", None) or (None if tool == "Read" else ".")
    pattern = "*" if call.name == "ls" else string_at(rest, "pattern")
    if not isinstance(place, str) or (tool != "Read" and pattern is None):
        return None
    path = _absolute(place, directory)
    offset, limit = (value if type(value := rest.get(name)) is int else None for name in ("offset", "limit"))
    return Lookup(tool, path, pattern, offset, limit, id_from(json.dumps([call.name, path, rest], sort_keys=True)))


def edited_by(call: Call, directory: str | None) -> str | None:
    place = string_at(call.arguments, "path")
    return _absolute(place, directory) if place and call.name in ("edit", "write") else None


def action_of(call: Call, directory: str | None) -> Action | None:
    arguments, path = call.arguments, edited_by(call, directory)
    match call.name:
        case "bash":
            return command_in(arguments, "command")
        case "edit":  # Older clients take one replacement, beside the path.
            return replacements_in(path, value_at(arguments, "edits") or [arguments], "oldText", "newText")
        case "write":
            return write_of(path, string_at(arguments, "content"))
        case "subagent":  # pi's example extension has this tool. Its subagents leave no transcript.
            return delegation_in(arguments, "task", "agent")
    return None


def output_of(lookup: Lookup, result: Result) -> Output:
    if result.failed:
        return Output(LookupOutcome.FAILED)
    # The content has an image's bytes, and the text does not. A search gives its matches in any order.
    compared = json.dumps(result.content if lookup.tool == "Read" else sorted(result.text.split("\n")))
    return Output(LookupOutcome.DELIVERED, tokens_in(result.text), id_from(compared))


def _absolute(place: str, directory: str | None) -> str:
    """`~` is not expanded, since the transcript does not say whose home it is.

    pi dropped a leading `@` before version 1.11, and a transcript does not record the version. The `@` is kept where it
    can start a name, as in `@types`, because missing a repeat is better than confusing two files.
    """
    if place.startswith(("@./", "@../", "@~/")):
        place = place[1:]
    return resolved(place, None if place.startswith("~/") else directory)


class PiTools(Tools):
    action_of = staticmethod(action_of)
    lookup_of = staticmethod(lookup_of)
    output_of = staticmethod(output_of)
    edited_by = staticmethod(edited_by)
