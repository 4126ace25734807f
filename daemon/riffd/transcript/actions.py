"""What a tool call does, in one form for every agent: it runs a command, edits files, starts a subagent or plans."""

import os
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from riffd.transcript.values import string_at, value_at


class Command(Struct, frozen=True):
    code: str
    purpose: str = ""
    """The model's own description of the command."""
    language: str = "bash"


class Replacement(Struct, frozen=True):
    old: str
    new: str


class FileEdit(Struct, frozen=True):
    path: str
    kind: Literal["edit", "write", "delete"]
    """A write sets the file's whole content, whether or not the file exists."""
    replacements: Sequence[Replacement] = ()
    moved_to: str | None = None


class Edit(Struct, frozen=True):
    files: Sequence[FileEdit]


class Delegation(Struct, frozen=True):
    """The call starts a subagent."""

    prompt: str
    purpose: str = ""


class Step(Struct, frozen=True):
    text: str
    status: str
    """Every client uses "pending", "in_progress" and "completed"."""


class Plan(Struct, frozen=True):
    """The model proposes a plan in Markdown, or updates its list of steps."""

    text: str = ""
    steps: Sequence[Step] = ()


Action = Command | Edit | Delegation | Plan


def command_in(arguments: object, key: str, purpose_key: str = "description") -> Command | None:
    code = string_at(arguments, key)
    return Command(code, string_at(arguments, purpose_key) or "") if code else None


def delegation_in(arguments: object, key: str, *purpose_keys: str) -> Delegation | None:
    purpose = next(filter(None, (string_at(arguments, each) for each in purpose_keys)), "")
    return Delegation(prompt, purpose) if (prompt := string_at(arguments, key)) else None


def write_of(path: str | None, content: str | None) -> Edit | None:
    return Edit([FileEdit(path, "write", [Replacement("", content)])]) if path and content is not None else None


def replacements_in(path: str | None, edits: object, old_key: str, new_key: str) -> Edit | None:
    """Return None unless `edits` is a list in which every item has both strings."""
    replacements = []
    for edit in edits if isinstance(edits, list) else ():
        old, new = string_at(edit, old_key), string_at(edit, new_key)
        if old is None or new is None:
            return None
        replacements.append(Replacement(old, new))
    return Edit([FileEdit(path, "edit", replacements)]) if path and replacements else None


def steps_in(arguments: object, key: str, text_key: str) -> Plan | None:
    items = value_at(arguments, key)
    if not (isinstance(items, list) and all(string_at(item, text_key) for item in items)):
        return None
    steps = [Step(item[text_key], string_at(item, "status") or "pending") for item in items]
    return Plan(string_at(arguments, "explanation") or "", steps)


def resolved(path: str, directory: str | None) -> str:
    return os.path.normpath(os.path.join(directory or "", path))
