"""Reads an archived version from a given line on, as the parts that the index has."""

from collections.abc import Iterator
from typing import NamedTuple

from riffd.search.texts import Part, Reading, Role
from riffd.sessions.entry import Entry
from riffd.transcript.source import Source, chunks


class Position(NamedTuple):
    line: int
    start: int = 0
    """In characters of the line's parts. In plain text it may reach into later lines."""


class Piece(NamedTuple):
    """What is given of a part."""

    position: Position
    at: str | None
    part: Part
    text: str


def offset_of(source: Source, line: int) -> int:
    """The source's size if it has no such line."""
    offset, breaks_left = 0, line - 1
    for data in chunks(source):
        if (breaks := data.count(b"\n")) >= breaks_left:
            return offset + len(data) - len(data.split(b"\n", breaks_left)[-1])
        offset, breaks_left = offset + len(data), breaks_left - breaks
    return offset


def parts_from(entry: Entry, source: Source, line: int) -> Iterator[tuple[int, str | None, Part]]:
    for stretch in Reading().stretches(entry, source, offset_of(source, line), line):
        yield from ((stretch.line, stretch.at, part) for part in stretch.parts)


def read_from(
    entry: Entry, source: Source, first: Position, characters: int, *, with_notes: bool
) -> tuple[list[Piece], Position | None]:
    """At most this many characters, and where to go on. The first line always comes with its notes."""
    pieces: list[Piece] = []
    for line, at, part in parts_from(entry, source, first.line):
        skipped = max(0, first.start - part.start) if line == first.line else 0
        if skipped >= len(part.text) or (part.role is Role.NOTE and not with_notes and line != first.line):
            continue
        if characters <= 0:
            return pieces, Position(line, part.start)
        text = part.text[skipped : skipped + characters]
        pieces.append(Piece(Position(line, part.start + skipped), at, part, text))
        if (end := skipped + len(text)) < len(part.text):
            return pieces, Position(line, part.start + end)
        characters -= len(text)
    return pieces, None
