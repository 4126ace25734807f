"""Lays out a repair's unified diff as its old and its new lines."""

import re
from dataclasses import dataclass, field

from riffd.base.text import common_affix_lengths

_HEADER = re.compile(r"@@ -(\d+),\d+ \+(\d+),\d+ @@")
# Lines are compared by token, so that a changed id is highlighted whole even if its ends happen to match.
_TOKEN = re.compile(r"[\w-]+|.", re.DOTALL)

DiffLine = tuple[str, str, str]
"""A line's common prefix, its differing part, and its common suffix."""


@dataclass(slots=True)
class Hunk:
    line_before: int
    line_after: int
    before: list[DiffLine] = field(default_factory=list)
    after: list[DiffLine] = field(default_factory=list)
    note: str = ""


def hunks(diff: str) -> list[Hunk]:
    found: list[Hunk] = []
    for line in diff.split("\n"):
        if header := _HEADER.fullmatch(line):
            found.append(Hunk(int(header[1]), int(header[2])))
        elif found and line.startswith(("-", "+")):
            (found[-1].before if line[0] == "-" else found[-1].after).append((line[1:], "", ""))
        elif found:
            found[-1].note = line
    for hunk in found:
        if len(hunk.before) == len(hunk.after):
            for index, (old, new) in enumerate(zip(hunk.before, hunk.after, strict=True)):
                hunk.before[index], hunk.after[index] = _split_at_difference(old[0], new[0])
    return found


def _split_at_difference(old: str, new: str) -> tuple[DiffLine, DiffLine]:
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    head, tail = common_affix_lengths(old_tokens, new_tokens)
    start, end = "".join(old_tokens[:head]), "".join(old_tokens[len(old_tokens) - tail :])
    return (start, old[len(start) : len(old) - len(end)], end), (start, new[len(start) : len(new) - len(end)], end)
