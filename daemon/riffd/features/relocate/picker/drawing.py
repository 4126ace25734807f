"""Lays the picker's state out as lines of styled text. Text from a transcript is escaped, and never interpreted."""

import os
import time
from collections.abc import Iterator, Sequence

from prompt_toolkit.utils import get_cwidth

from riffd.api.output import duration, short_path
from riffd.base.text import counted, printable, short_id
from riffd.features.relocate.picker.selection import Selection
from riffd.features.relocate.requests import Passage, PickerRow

Line = list[tuple[str, str]]
"""Pieces of text, each after its style."""

_QUIET = "fg:ansibrightblack"
_STATE_STYLES = {
    "open": "fg:ansicyan",
    "archived": "fg:ansimagenta",
    "damaged": "fg:ansired",
    "diverged": "fg:ansiyellow",
    "ok": _QUIET,
}
_SPEAKER_WIDTH = 9
_ROWS_MEASURED = 100
_NARROWEST_TITLE = 20


def fitted(text: str, width: int) -> str:
    """Escapes the text, and pads or truncates it to exactly `width` cells."""
    text = printable(text[: 4 * width].replace("\t", " "))
    if (used := _width(text)) > width:
        text = text[: _fitting(text, width - 1)] + "…" * (width > 0)
        used = _width(text)
    return text + " " * (width - used)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def _fitting(text: str, width: int) -> int:
    """Returns how many of the text's first characters fit."""
    for count, character in enumerate(text):
        if (width := width - get_cwidth(character)) < 0:
            return count
    return len(text)


def _rule(label: str, width: int) -> Line:
    label = fitted(f"─ {label} " if label else "", width).rstrip()
    return [(_QUIET, label + (" " * bool(label) + "─" * width)[: width - _width(label)])]


def scope_line(selection: Selection, width: int) -> list[Line]:
    if not selection.is_loaded:
        return [_rule("", width)]
    facts = [
        f"{counted(len(selection.shown), 'session')} in {'all projects' if selection.everywhere else selection.here}"
    ]
    facts += [f"{selection.elsewhere:,} more elsewhere"] * bool(selection.elsewhere)
    facts += ["searching the text…"] * bool(selection.pending_search)
    facts += [selection.message] * bool(selection.message and selection.shown)
    return [_rule(", ".join(facts), width)]


def _cells(row: PickerRow) -> tuple[str, ...]:
    project = ":".join(filter(None, (row.machine, os.path.basename(row.project))))
    return row.agent, project, row.branch, duration(time.time() - row.active_at), row.state


def row_lines(selection: Selection, first: int, width: int, height: int) -> list[Line]:
    if not (visible := selection.shown[first : first + height]):
        return [
            [("", fitted(f"  {_why_empty(selection)}", width))],
            *_wrapped(Passage("", selection.message, []), width),
        ]
    # Measuring the first rows too keeps the columns still while the user scrolls.
    columns = zip(*map(_cells, [*selection.shown[:_ROWS_MEASURED], *visible]), strict=True)
    limits = (8, width // 6, width // 7, 7, 8)
    widths = [min(limit, max(map(_width, column))) for limit, column in zip(limits, columns, strict=True)]
    for column in (2, 1, 0):  # A narrow terminal loses the branch first.
        if width - sum(widths) - len(widths) < _NARROWEST_TITLE:
            widths[column] = 0
    title_width = max(1, width - 2 - sum(each + 1 for each in widths if each))
    lines = []
    for number, row in enumerate(visible, first):
        styles = (_QUIET, "fg:ansiblue", _QUIET, _QUIET, _STATE_STYLES[row.state])
        marker = ">" if number == selection.cursor else "·" if number >= selection.title_matches else " "
        line = [("", f"{marker} {fitted(row.title, title_width)}")]
        line += [
            (s, f" {fitted(cell, size)}") for s, cell, size in zip(styles, _cells(row), widths, strict=True) if size
        ]
        lines.append([("reverse", text) for _, text in line] if number == selection.cursor else line)
    return lines


def _why_empty(selection: Selection) -> str:
    if not selection.is_loaded:
        return "Reading your sessions…"
    if selection.pending_search:
        return "No title matches."
    if selection.elsewhere:
        return f"No session here matches. Tab shows {selection.elsewhere:,} in other projects."
    return "No session matches." if selection.query.strip() else "There are no sessions yet."


def preview_lines(selection: Selection, width: int, height: int) -> list[Line]:
    if (row := selection.current) is None:
        return [_rule("", width)]
    facts = (short_id(row.id), row.machine and f"on {row.machine}", short_path(row.project), row.branch)
    passages, room = selection.passages, height - 1
    shown = passages[:room] or selection.last_turns.get(row.path, [])[-max(2, room // 3) :]
    wrapped = [list(_wrapped(passage, width)) for passage in shown]
    while sum(map(len, wrapped)) > room and len(longest := max(wrapped, key=len)) > 1:
        longest.pop()
        longest[-1].append((_QUIET, "…"))
    return [_rule("  ".join(filter(None, facts)), width), *(line for lines in wrapped for line in lines)]


def _wrapped(passage: Passage, width: int) -> Iterator[Line]:
    text, start, label = passage.text, 0, passage.speaker
    room = max(2, width - _SPEAKER_WIDTH - 1)
    while start < len(text):
        end = start + max(1, _fitting(text[start : start + 2 * room], room))
        if end < len(text) and (space := text.rfind(" ", start + room // 2, end)) >= 0:
            end = space + 1
        yield [("bold", fitted(label, _SPEAKER_WIDTH)), *_marked(text, start, end, passage.matches)]
        start, label = end, ""


def _marked(text: str, start: int, end: int, matches: Sequence[tuple[int, int]]) -> Iterator[tuple[str, str]]:
    for first, last in matches:
        if first < end and last > start:
            yield "", printable(text[start : (first := max(first, start))])
            yield "bold fg:ansiyellow", printable(text[first : (start := min(last, end))])
    yield "", printable(text[start:end])


def key_line(keys: Sequence[tuple[str, str]]) -> list[Line]:
    return [[piece for key, action in keys for piece in (("bold", key), (_QUIET, f" {action}  "))]]
