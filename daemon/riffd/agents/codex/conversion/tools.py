"""Translates calls from and to Codex's tools. Codex reads and searches with shell commands, and writes with patches."""

import re
import shlex
from contextlib import suppress
from typing import Any

from riffd.agents.codex.tools import SCRIPT_START, command_of
from riffd.transcript.tool_mapping import NativeTool, Operation, OperationKind, native_call, operation_in
from riffd.transcript.values import JSON_DECODER, Json, string_at

_ARGUMENTS = {"workdir": "directory", "working_directory": "directory", "justification": "description"}
_IGNORED = (
    *("login", "shell", "tty", "type", "timeout_ms", "yield_time_ms", "max_output_tokens"),
    *("sandbox_permissions", "with_escalated_permissions", "prefix_rule"),
)
_SHELLS = (
    NativeTool(OperationKind.SHELL, "exec_command", {"cmd": "command", **_ARGUMENTS}, _IGNORED),
    *(
        NativeTool(OperationKind.SHELL, name, {"command": "command", **_ARGUMENTS}, _IGNORED)
        for name in ("shell", "shell_command", "local_shell")
    ),
)
_SCRIPT_END = re.compile(r"\)\)?;?\s*(?:text\(\w+(?:\.output)?\);?\s*)?")
_PATCH = re.compile(
    r"\*\*\* Begin Patch\n\*\*\* (Add|Update) File: ([^\n]+)\n(?:@@\n)?(.*)\n\*\*\* End Patch\s*", re.DOTALL
)


def operation_of(name: str, arguments: Any) -> Operation | None:
    if name == "apply_patch":
        return _patch_operation(arguments if isinstance(arguments, str) else string_at(arguments, "input") or "")
    if name == "exec" and isinstance(arguments, str):
        name, arguments = "exec_command", _scripted_arguments(arguments)
    if isinstance(arguments, dict) and isinstance(words := arguments.get("command"), list):
        arguments = {**arguments, "command": command_of(words)}
    return operation_in(_SHELLS, name, arguments)


def _scripted_arguments(script: str) -> object:
    """Return the arguments of a script that only runs one command and prints its output."""
    with suppress(ValueError, RecursionError):
        if start := SCRIPT_START.match(script):
            arguments, end = JSON_DECODER.raw_decode(script, start.end())
            return arguments if _SCRIPT_END.fullmatch(script, end) else None
    return None


def _patch_operation(patch: str) -> Operation | None:
    """Only a patch that adds one file, or changes one place in one file, has a counterpart."""
    if (match := _PATCH.fullmatch(patch)) is None:
        return None
    verb, path, lines = match[1], match[2], match[3].split("\n")
    if not all(line.startswith("+" if verb == "Add" else ("+", "-", " ")) for line in lines):
        return None
    old, new = ("\n".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    if verb == "Add":
        return Operation(OperationKind.WRITE, {"path": path, "content": f"{new}\n"})
    return Operation(OperationKind.EDIT, {"path": path, "old": old, "new": new}) if old else None


def call_for(operation: Operation, project: str) -> tuple[str, Any] | None:
    given = operation.parameters
    match operation.kind:
        case OperationKind.SHELL:
            return native_call(_SHELLS, operation, project)
        case OperationKind.WRITE:
            return _patch("Add", given["path"], _marked("+", given["content"]))
        case OperationKind.EDIT:
            lines = ["@@", *_marked("-", given["old"]), *_marked("+", given["new"])]
            return None if given.get("replace_all") else _patch("Update", given["path"], lines)
        case OperationKind.READ:
            words = _read_command(given)
        case OperationKind.GREP | OperationKind.GLOB:
            words = _search_command(given)
    return "exec_command", {"cmd": shlex.join(words)}


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.removesuffix("\n").split("\n")] if text else []


def _patch(verb: str, path: str, lines: list[str]) -> tuple[str, str]:
    return "apply_patch", "\n".join(["*** Begin Patch", f"*** {verb} File: {path}", *lines, "*** End Patch"])


def _read_command(given: Json) -> list[str]:
    if given.keys() == {"path"}:
        return ["cat", given["path"]]
    first = max(given.get("first_line", 1), 1)
    last = first + given["line_count"] - 1 if "line_count" in given else "$"
    return ["sed", "-n", f"{first},{last}p", given["path"]]


def _search_command(given: Json) -> list[str]:
    words = ["rg", "-n" if "pattern" in given else "--files", *["-i"] * given.get("ignore_case", False)]
    for option, name in (("-C", "context_lines"), ("-g", "glob"), ("-e", "pattern")):
        words += [option, str(given[name])] if name in given else []
    return [*words, given["path"]] if given.get("path") else words
