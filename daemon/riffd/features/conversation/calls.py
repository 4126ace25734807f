"""Lays out a tool call as a command, a diff, a prompt for a subagent, a plan or a list of arguments."""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

from riffd.base.paths import is_below
from riffd.transcript.actions import Action, Command, Delegation, Edit, FileEdit, Plan, Replacement
from riffd.transcript.records import Call
from riffd.transcript.values import string_at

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
    is_path: bool = False
    """Whether the gist is a path, whose end matters more than its start."""


def layout_of(call: Call, action: Action | None, project: str | None) -> CallLayout:
    match action:
        case Command():
            return CallLayout(action.code, [Passage("code", action.code, action.purpose, action.language)])
        case Edit():
            passages = [Passage("diff", _diff(file), _heading(file, project)) for file in action.files]
            if len(passages) == 1 and action.files[0].kind != "delete":
                return CallLayout(passages[0].title, [passages[0]._replace(title="")], is_path=True)
            return CallLayout(", ".join(short_path(file.path, project) for file in action.files), passages)
        case Delegation():
            return CallLayout(action.purpose or action.prompt, [Passage("markdown", action.prompt)])
        case Plan():
            steps = "\n".join(f"{_STEP_MARKS.get(step.status, '○')} {step.text}" for step in action.steps)
            done = sum(step.status == "completed" for step in action.steps)
            doing = next((f": {step.text}" for step in action.steps if step.status == "in_progress"), "")
            gist = f"{done} of {len(action.steps)} done{doing}" if steps else action.text.lstrip("# \n")
            return CallLayout(gist, [p for p in (Passage("markdown", action.text), Passage("prose", steps)) if p.text])
    arguments = arguments_of(call)
    gist = next(filter(None, (string_at(call.arguments, key) for key in _GIST_KEYS)), arguments.text)
    return CallLayout(short_path(gist, project), [arguments] if arguments.text else [], gist.startswith("/"))


def arguments_of(call: Call) -> Passage:
    named = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    return Passage("plain", "\n".join(_indented(named, 0)))


def short_path(path: str, project: str | None) -> str:
    return path[len(project) :].lstrip("/") if project and path != project and is_below(path, project) else path


def _indented(value: dict[str, object] | list[object], depth: int) -> Iterator[str]:
    """Strings are shown as they are at any depth, since most are prose or code."""
    items = (
        ((f"{name}:", each) for name, each in value.items()) if isinstance(value, dict) else (("-", e) for e in value)
    )
    for label, each in items:
        if each and isinstance(each, dict | list) and depth < _DEEPEST_INDENT:
            yield f"{'  ' * depth}{label}"
            yield from _indented(each, depth + 1)
        else:
            yield f"{'  ' * depth}{label} {each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}"


def _heading(file: FileEdit, project: str | None) -> str:
    moved = f" → {short_path(file.moved_to, project)}" if file.moved_to else ""
    return short_path(file.path, project) + moved + {"delete": " (deleted)", "write": " (written)"}.get(file.kind, "")


def _diff(file: FileEdit) -> str:
    """An edit loses the indentation that all its lines share, which can take half of a phone's width."""
    hunks = [list(_diff_lines(replacement)) for replacement in file.replacements]
    texts = [row[1:] for hunk in hunks for row in hunk if row[1:].strip()] if file.kind == "edit" else []
    shared = os.path.commonprefix([text[: len(text) - len(text.lstrip(" \t"))] for text in texts])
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
