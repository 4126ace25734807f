"""Describes Codex's tool calls, and normalises the shell commands that read files so that repeats can be recognised."""

import os
import re
import shlex
from itertools import pairwise

from xxhash import xxh3_64_hexdigest

from riffd.agents.codex import patches
from riffd.transcript.actions import Action, Command, Edit, delegation_in, resolved, steps_in
from riffd.transcript.lookups import Lookup, LookupOutcome, Output, Tools, tokens_in
from riffd.transcript.records import Call, Result
from riffd.transcript.values import JSON_DECODER, parse_or_none, string_at, value_at

_SHELLS = frozenset({"exec_command", "shell_command", "shell", "local_shell"})
SCRIPT_START = re.compile(r"\s*(?:const \w+ = |text\(\s*)?await tools\.exec_command\(")
_PATH = r"(?P<path>'[^']+'|\"[^\"$`\\]+\"|[^\s'\"$`\\;&|<>*?(){}\[\]~-][^\s'\"$`\\;&|<>*?(){}\[\]]*)"
_RANGE = r"sed -n ['\"]?(?P<first>\d{1,9}),(?P<last>\d{1,9})p['\"]?"
_READS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:cat(?: -n)?|nl -ba) {_PATH}",
        rf"{_RANGE} {_PATH}",
        rf"(?:cat(?: -n)?|nl -ba) {_PATH} \| {_RANGE}",
        rf"head -(?:n ?)?(?P<last>\d{{1,9}}) {_PATH}",
    )
]
_PLAIN_SEARCH = re.compile(r"""(?:rg|grep) (?:'[^']*'|"(?:[^"$`\\]|\\.)*"|[^'"$`\\;&|<>()\n])+""")
_TAKES_A_VALUE = re.compile(r"-[ABCgmtT]|--(glob|type|max-count|context|include|exclude)")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_PATCH_COMMAND = re.compile(r"\s*(?:cd (?P<folder>[^\s;&|]+) && )?apply_patch\s")
_PATCH_LITERAL = re.compile(
    r""""\*\*\* Begin Patch(?:[^"\\]|\\.)*+"|`(\*\*\* Begin Patch(?:[^`\\]|\\.)*+)`""", re.DOTALL
)
_HEADING = re.compile(r"(?:[^\n]*\n){1,5}?Output:\n+")


def lookup_of(call: Call, directory: str | None) -> Lookup | None:
    """Return None for a command that might do anything other than read."""
    arguments = _shell_arguments(call)
    if (command := _command_in(arguments)) is None:
        return None
    command, folder = command.strip(), os.path.join(directory or "", string_at(arguments, "workdir") or "")
    if read := next(filter(None, (pattern.fullmatch(command) for pattern in _READS)), None):
        path, found = resolved(read["path"].strip("'\""), folder), read.groupdict()
        first, last = int(found.get("first") or 1), found.get("last")
        limit = max(int(last) - first + 1, 1) if last else None
        return Lookup("Read", path, None, first if first > 1 else None, limit, _digest(f"{path} {first} {limit}"))
    return _search(shlex.split(command), folder) if _PLAIN_SEARCH.fullmatch(command) else None


def action_of(call: Call, directory: str | None) -> Action | None:
    arguments = call.arguments
    match call.name:
        case "apply_patch":
            patch = string_at(arguments) or string_at(arguments, "input") or string_at(arguments, "patch")
            return patches.edit_in(patch or "", directory)
        case "spawn_agent":
            return delegation_in(arguments, "message", "task_name", "agent_type")
        case "update_plan":
            return steps_in(arguments, "plan", "step")
    shell = arguments if call.name == "container.exec" else _shell_arguments(call)
    if command := _command_in(shell):
        patching = _PATCH_COMMAND.match(command)
        folder = os.path.join(directory or "", string_at(shell, "workdir") or "")
        edit = patches.edit_in(command, os.path.join(folder, patching["folder"] or "")) if patching else None
        return edit or Command(command, string_at(shell, "justification") or "")
    if call.name == "exec" and isinstance(arguments, str):
        return _edit_in_script(arguments, directory) or Command(arguments, language="javascript")
    return None


def _edit_in_script(script: str, directory: str | None) -> Edit | None:
    """Read the patches that a script of the `exec` tool holds as string literals."""
    literals = _PATCH_LITERAL.finditer(script) if "tools.apply_patch(" in script else ()
    texts = (each[1] or string_at(parse_or_none(each[0].encode())) or "" for each in literals)
    files = [file for text in texts if (edit := patches.edit_in(text, directory)) for file in edit.files]
    return Edit(files) if files else None


def _command_in(arguments: object) -> str | None:
    command = value_at(arguments, "cmd") or value_at(arguments, "command")
    if isinstance(command, list):
        return command_of(command)
    return command if isinstance(command, str) else None


def command_of(words: list[object]) -> str | None:
    """Return the command line for an argument vector, without the shell that only runs it."""
    command = words[2] if words[1:-1] in (["-c"], ["-lc"]) else shlex.join(map(str, words))
    return command if isinstance(command, str) else None


def _shell_arguments(call: Call) -> object:
    """The `exec` tool runs a script, which is recognised only if it makes one call with JSON arguments."""
    if call.name != "exec" or not isinstance(script := call.arguments, str):
        return call.arguments if call.name in _SHELLS else None
    try:
        start = SCRIPT_START.match(script)
        return JSON_DECODER.raw_decode(script, start.end())[0] if start and script.count("tools.") == 1 else None
    except (ValueError, RecursionError):
        return None


def _search(words: list[str], folder: str) -> Lookup | None:
    pairs = pairwise(words)
    operands = [word for before, word in pairs if not word.startswith("-") and not _TAKES_A_VALUE.fullmatch(before)]
    tool, (pattern, *places) = ("Glob", ["*", *operands]) if "--files" in words else ("Grep", operands or [""])
    path = resolved(places[0] if len(places) == 1 else ".", folder)
    return Lookup(tool, path, pattern, None, None, _digest(repr((folder, words)))) if pattern else None


def output_of(lookup: Lookup, result: Result) -> Output:
    if result.failed:
        return Output(LookupOutcome.FAILED)
    # The heading is dropped because it holds the duration. Matches are sorted because a search uses several threads.
    text = result.text[heading.end() :] if (heading := _HEADING.match(result.text)) else result.text
    compared = text if lookup.tool == "Read" else "\n".join(sorted(text.split("\n")))
    return Output(LookupOutcome.DELIVERED, tokens_in(result.text), _digest(compared))


def edited_by(call: Call, directory: str | None) -> str | None:
    """Return the first file that a patch changes."""
    patched = _PATCHED.search(call.text) if "apply_patch" in call.text else None
    return resolved(patched[1].strip(), directory) if patched else None


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


class CodexTools(Tools):
    action_of = staticmethod(action_of)
    lookup_of = staticmethod(lookup_of)
    output_of = staticmethod(output_of)
    edited_by = staticmethod(edited_by)

    def subagent_started_by(self, call: Call, call_line: bytes, result_line: bytes) -> str | None:
        output = parse_or_none((string_at(parse_or_none(result_line), "payload", "output") or "").encode())
        return string_at(output, "agent_id") or string_at(output, "task_name")

    def subagent_names(self, first_line: bytes) -> list[str | None]:
        header = value_at(parse_or_none(first_line), "payload")
        return [string_at(header, "id"), string_at(header, "source", "subagent", "thread_spawn", "agent_path")]
