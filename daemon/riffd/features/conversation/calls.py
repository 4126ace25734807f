"""Lays out a tool call as a command, a diff, a prompt for a subagent, a plan or a list of arguments."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel

from riffd.base.paths import is_below
from riffd.transcript.actions import Action, Command, Delegation, Edit, FileEdit, Plan, Replacement
from riffd.transcript.lookups import Lookup
from riffd.transcript.records import Call
from riffd.transcript.values import string_at, value_at

_GIST_KEYS = ("command", "cmd", "file_path", "pattern", "path", "url", "query", "subject", "description", "summary")
_MOST_COMPARED_PAIRS = 25_000_000
"""The memory for a diff grows with the product of the two line counts."""
_DEEPEST_INDENT = 8
_STEP_MARKS = {"completed": "✓", "in_progress": "→", "cancelled": "✗"}


class Passage(NamedTuple):
    """A piece of text, and the form in which the page shows it."""

    form: str
    """One of "markdown", "prose", "plain", "code" and "diff". A diff's lines start with "+", "-", " " or "@"."""
    text: str
    title: str = ""
    language: str = ""


class CallLayout(NamedTuple):
    gist: str
    passages: list[Passage]
    gist_form: Literal["words", "shell", "path"] = "words"
    """The end of a path matters more than its start."""


def layout_of(call: Call, action: Action | None, project: str | None) -> CallLayout:
    match action:
        case Command():
            passages = [Passage("code", action.code, action.purpose, action.language)]
            if action.purpose and "\n" in action.code.strip():  # Scripts tend to start alike.
                return CallLayout(action.purpose, passages)
            return CallLayout(action.code, passages, "shell")
        case Edit():
            passages = [Passage("diff", _diff(file), _heading(file, project)) for file in action.files]
            if len(passages) == 1 and action.files[0].kind != "delete":
                return CallLayout(_paths(action.files[0], project), [passages[0]._replace(title="")], "path")
            return CallLayout(", ".join(short_path(file.path, project) for file in action.files), passages)
        case Delegation():
            return CallLayout(action.purpose or action.prompt, [Passage("markdown", action.prompt)])
        case Plan():
            steps = "\n".join(f"{_STEP_MARKS.get(step.status, '○')} {step.text}" for step in action.steps)
            done = sum(step.status == "completed" for step in action.steps)
            doing = next((f": {step.text}" for step in action.steps if step.status == "in_progress"), "")
            title = action.text.lstrip("# \n").partition("\n")[0]
            gist = f"{done} of {len(action.steps)} done{doing}" if steps else title
            return CallLayout(gist, [p for p in (Passage("markdown", action.text), Passage("prose", steps)) if p.text])
    arguments = arguments_of(call)
    named = next(filter(None, (string_at(call.arguments, key) for key in _GIST_KEYS)), None)
    gist = named or _first_question(call) or arguments.text
    passages = [arguments] if arguments.text else []
    return CallLayout(short_path(gist, project), passages, "path" if gist.startswith("/") else "words")


def arguments_of(call: Call) -> Passage:
    named = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    return Passage("plain", "\n".join(_indented(named, 0)))


def line_range(lookup: Lookup | None) -> str:
    """Describe the lines that a call reads, unless it reads a whole file."""
    if lookup is None or lookup.tool != "Read":
        return ""
    first = max(1, lookup.offset or 1)
    if not lookup.limit or lookup.limit < 0:
        return f"from line {first}" if first > 1 else ""
    return f"lines {first}–{first + lookup.limit - 1}" if lookup.limit > 1 else f"line {first}"  # noqa: RUF001


def short_path(path: str, project: str | None) -> str:
    return path[len(project) :].lstrip("/") if project and path != project and is_below(path, project) else path


def _first_question(call: Call) -> str | None:
    questions = value_at(call.arguments, "questions")
    return string_at(questions[0], "question") if questions and isinstance(questions, list) else None


def _indented(value: dict[str, object] | list[object], depth: int) -> Iterator[str]:
    """Strings are shown as they are at any depth, since most are prose or code."""
    items = (
        ((f"{name}:", each) for name, each in value.items()) if isinstance(value, dict) else (("-", e) for e in value)
    )
    for label, each in items:
        if each and isinstance(each, dict | list) and depth < _DEEPEST_INDENT:
            rows = _indented(each, depth + 1)
            yield f"{'  ' * depth}{label}" + (f" {next(rows).lstrip(' ')}" if isinstance(value, list) else "")
            yield from rows
        else:
            yield f"{'  ' * depth}{label} {each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}"


def _paths(file: FileEdit, project: str | None) -> str:
    return " → ".join(short_path(path, project) for path in (file.path, file.moved_to) if path)


def _heading(file: FileEdit, project: str | None) -> str:
    return _paths(file, project) + {"delete": " (deleted)", "write": " (written)"}.get(file.kind, "")


def _diff(file: FileEdit) -> str:
    """An edit loses the indentation that all its lines share, which can take half of a phone's width."""
    hunks = [list(_diff_lines(replacement)) for replacement in file.replacements]
    texts = [row[1:] for hunk in hunks for row in hunk if row[1:].strip()] if file.kind == "edit" else []
    indents = [text[: len(text) - len(text.lstrip(" \t"))] for text in texts]
    shared = min(indents, key=len, default="")
    if not all(indent.startswith(shared) for indent in indents):  # Tabs and spaces are mixed.
        shared = ""
    return "\n@\n".join("\n".join(row[0] + row[1:].removeprefix(shared) for row in hunk) for hunk in hunks)


def _diff_lines(replacement: Replacement) -> Iterator[str]:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (replacement.old, replacement.new))
    blocks = Indel.opcodes(old, new).as_matching_blocks() if len(old) * len(new) <= _MOST_COMPARED_PAIRS else []
    old_at = new_at = 0
    for old_start, new_start, size in [*((each.a, each.b, each.size) for each in blocks), (len(old), len(new), 0)]:
        yield from (f"-{line}" for line in old[old_at:old_start])
        yield from (f"+{line}" for line in new[new_at:new_start])
        yield from (f" {line}" for line in old[old_start : old_start + size])
        old_at, new_at = old_start + size, new_start + size
