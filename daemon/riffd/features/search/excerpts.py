"""Reads an archived version from a given line on, split into the same parts as in the index."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from riffd.base.source import Source, chunks
from riffd.base.text import TextMask
from riffd.features.search.extraction import TextExtractor
from riffd.features.search.tables import TextPart, TextRole
from riffd.storage.entry import Entry
from riffd.views.decoder import decode_lines, stateful_reader


class TextPosition(NamedTuple):
    line: int
    start: int = 0
    """A character offset into the line's parts. In plain text it may reach into later lines."""


class TextExcerpt(NamedTuple):
    """The piece of a part that a read returns."""

    position: TextPosition
    at: str | None
    part: TextPart
    text: str


def offset_of(source: Source, line: int) -> int:
    """Returns the byte offset of a line, or the source's size if there is no such line."""
    offset, breaks_left = 0, line - 1
    for data in chunks(source):
        if (breaks := data.count(b"\n")) >= breaks_left:
            return offset + len(data) - len(data.split(b"\n", breaks_left)[-1])
        offset, breaks_left = offset + len(data), breaks_left - breaks
    return offset


def parts_from(entry: Entry, source: Source, line: int) -> Iterator[tuple[int, str | None, TextPart]]:
    read = partial(decode_lines, entry, source, reader=stateful_reader(entry), with_json=True)
    for segment in TextExtractor(entry).segments(read, source.size, offset_of(source, line), line):
        yield from ((segment.line, segment.at, part) for part in segment.parts)


def read_from(
    entry: Entry, source: Source, first: TextPosition, characters: int, mask: TextMask, *, with_notes: bool
) -> tuple[list[TextExcerpt], TextPosition | None]:
    """Returns at most `characters` of text, and the position to continue from.

    The first line always includes its notes. A part is masked before it is cut, so short reads reveal no secret.
    """
    pieces: list[TextExcerpt] = []
    for line, at, part in parts_from(entry, source, first.line):
        skipped = max(0, first.start - part.start) if line == first.line else 0
        if skipped >= len(part.text) or (part.role is TextRole.NOTE and not with_notes and line != first.line):
            continue
        if characters <= 0:
            return pieces, TextPosition(line, part.start)
        text = mask.text(part.text)[skipped : skipped + characters]
        pieces.append(TextExcerpt(TextPosition(line, part.start + skipped), at, part, text))
        if (end := skipped + len(text)) < len(part.text):
            return pieces, TextPosition(line, part.start + end)
        characters -= len(text)
    return pieces, None
