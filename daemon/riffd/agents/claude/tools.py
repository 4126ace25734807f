"""Describes Claude Code's tool calls, and normalises its reads and searches so that repeats can be recognised."""

import json
import re

from xxhash import xxh3_64_hexdigest

from riffd.agents.claude import content
from riffd.transcript.actions import (
    Action,
    Plan,
    command_in,
    delegation_in,
    replacements_in,
    resolved,
    steps_in,
    write_of,
)
from riffd.transcript.lookups import DENIAL, Lookup, LookupOutcome, Output, Tools, tokens_in
from riffd.transcript.records import Call, Result
from riffd.transcript.values import Json, parse_or_none, string_at, value_at

TYPICAL_TOKENS = {"Read": 1000, "Grep": 400, "Glob": 150}
"""The token count to assume for an output whose size is unknown, such as an image."""
SUBAGENT_TOOLS = frozenset({"Task", "Agent", "Skill"})
"""A skill may run as a subagent."""
EDITING_TOOLS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})

_DEFAULTS: dict[str, Json] = {
    "Read": {"offset": 1},
    "Grep": {"output_mode": "files_with_matches", "-i": False, "multiline": False, "offset": 0},
    "Glob": {},
}
_STUB = re.compile(r"(<system-reminder>\s*)?(Wasted call\W+)?file unchanged since (your )?last read", re.IGNORECASE)
_STUB_TOKENS = 25
"""The assumed size of the "file unchanged" stub. A hook learns that the stub was used, but not its text."""
_REMINDER = "\n<system-reminder>"


def read_call(tool: str, arguments: object, cwd: str | None) -> Lookup | None:
    """Return None for any other tool, and for arguments that the client would reject."""
    if tool not in _DEFAULTS or not isinstance(arguments, dict):
        return None
    rest = {name: value for name, value in arguments.items() if value not in (None, _DEFAULTS[tool].get(name))}
    if tool == "Read":
        place, pattern = rest.pop("file_path", None), None
    else:
        place, pattern = rest.pop("path", None) or ".", rest.get("pattern")
    if not (place and isinstance(place, str) and (tool == "Read" or isinstance(pattern, str))):
        return None
    path = resolved(place, cwd)
    offset, limit = (value if isinstance(value := rest.get(name), int) else None for name in ("offset", "limit"))
    if offset is None and "offset" in rest:
        limit = None  # The range of lines is unknown, so the call is assumed to read all of them.
    return Lookup(tool, path, pattern, offset, limit, _digest(json.dumps([tool, path, rest], sort_keys=True)))


def edited_path(tool: str, arguments: object, cwd: str | None) -> str | None:
    place = string_at(arguments, "file_path") or string_at(arguments, "notebook_path")
    return resolved(place, cwd) if place and tool in EDITING_TOOLS else None


def action_of(call: Call, directory: str | None) -> Action | None:
    arguments = call.arguments
    path = edited_path(call.name, arguments, directory) if call.name in EDITING_TOOLS else None
    match call.name:
        case "Bash":
            return command_in(arguments, "command")
        case "Edit":
            return replacements_in(path, [arguments], "old_string", "new_string")
        case "MultiEdit":
            return replacements_in(path, value_at(arguments, "edits"), "old_string", "new_string")
        case "Write":
            return write_of(path, string_at(arguments, "content"))
        case "NotebookEdit":  # The call does not hold the cell's earlier content.
            return replacements_in(path, [{"old": "", "new": value_at(arguments, "new_source")}], "old", "new")
        case "Task" | "Agent":
            return delegation_in(arguments, "prompt", "description", "subagent_type")
        case "TodoWrite":
            return steps_in(arguments, "todos", "content")
        case "ExitPlanMode" | "exit_plan_mode":
            return Plan(text) if (text := string_at(arguments, "plan")) else None
    return None


def output_of(lookup: Lookup, result: Result) -> Output:
    tool, body = lookup.tool, result.content
    text = content.text_of(body)
    if result.failed:
        return Output(LookupOutcome.BLOCKED, tokens_in(text)) if DENIAL in text[:400] else Output(LookupOutcome.FAILED)
    if any(block.get("type") != "text" for block in content.as_blocks(body)):
        return Output(LookupOutcome.DELIVERED, TYPICAL_TOKENS[tool], _digest(json.dumps(body, sort_keys=True)))
    if content.is_placeholder({"content": body}):
        return Output(LookupOutcome.FAILED)
    if tool == "Read" and _STUB.match(text):
        return Output(LookupOutcome.STUBBED, tokens_in(text))
    # Clients append system reminders, including riffd's own signal, so those are not compared.
    return _delivered(tool, text.partition(_REMINDER)[0].rstrip("\n"), tokens_in(text))


def output_of_response(tool: str, response: object) -> Output:
    """Build the output from a hook payload's `tool_response`."""
    if value_at(response, "type") == "file_unchanged":
        return Output(LookupOutcome.STUBBED, _STUB_TOKENS)
    text = response if isinstance(response, str) else string_at(response, "file", "content")
    if text is None:
        text = string_at(response, "content")
    if text is None and isinstance(names := value_at(response, "filenames"), list):
        text = "\n".join(map(str, names))
    if text is None:
        return Output(LookupOutcome.DELIVERED, TYPICAL_TOKENS[tool], _digest(json.dumps(response, sort_keys=True)))
    return _delivered(tool, text, tokens_in(text))


def _delivered(tool: str, text: str, tokens: int) -> Output:
    # A search runs on several threads, so the same matches can come in any order.
    compared = text if tool == "Read" else "\n".join(sorted(text.split("\n")))
    return Output(LookupOutcome.DELIVERED, tokens, _digest(compared))


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


class ClaudeTools(Tools):
    action_of = staticmethod(action_of)
    output_of = staticmethod(output_of)

    def subagent_started_by(self, call: Call, call_line: bytes, result_line: bytes) -> str | None:
        return string_at(parse_or_none(result_line), "toolUseResult", "agentId")

    def subagent_names(self, first_line: bytes) -> list[str | None]:
        return [string_at(parse_or_none(first_line), "agentId")]

    def lookup_of(self, call: Call, directory: str | None) -> Lookup | None:
        return read_call(call.name, call.arguments, directory)

    def edited_by(self, call: Call, directory: str | None) -> str | None:
        return edited_path(call.name, call.arguments, directory)
