"""Reads the patches of Codex's `apply_patch` tool as edits."""

import re
from collections.abc import Iterator
from typing import Literal

from riffd.transcript.actions import Edit, FileEdit, Replacement, resolved

BEGIN, _END = "*** Begin Patch", "\n*** End Patch"
_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?(?:\*\*\* Move to: (.+)\n?)?", re.MULTILINE)
_HUNK = re.compile(r"^@@.*\n?", re.MULTILINE)
_KINDS: dict[str, Literal["edit", "write", "delete"]] = {"Add": "write", "Update": "edit", "Delete": "delete"}


def edit_in(text: str, directory: str | None) -> Edit | None:
    """Read the patch in `text`, which may be a shell command that passes it as a here-document."""
    _, *fields = _FILE.split(text.partition(BEGIN)[2].partition(_END)[0])
    files = [
        FileEdit(
            resolved(path.strip(), directory),
            _KINDS[verb],
            list(_replacements(body)),
            moved_to and resolved(moved_to.strip(), directory),
        )
        for verb, path, moved_to, body in zip(*(fields[start::4] for start in range(4)), strict=True)
    ]
    return Edit(files) if files else None


def _replacements(body: str) -> Iterator[Replacement]:
    for hunk in filter(None, _HUNK.split(body)):
        lines = [line for line in hunk.removesuffix("\n").split("\n") if line != "*** End of File"]
        old, new = ("".join(f"{line[1:]}\n" for line in lines if not line.startswith(other)) for other in "+-")
        yield Replacement(old, new)
