"""Reads the old format: one indented JSON document, which the client rewrote for every message."""

import codecs
import re

FRAGMENT_KEY = b'"riffdFragment"'
_OPENS_MESSAGES = re.compile(rb'\s*"messages"\s*:\s*\[\s*')


def opens_document(line: bytes) -> bool:
    return line.removeprefix(codecs.BOM_UTF8).strip() == b"{"


class DocumentSplitter:
    """Finds the messages line by line, by their indentation, so that a torn document still yields its whole ones."""

    def __init__(self) -> None:
        self.is_closed = False
        """Whether the list of messages has ended."""
        self.was_closed_by_riffd = False
        self._is_inside = False
        self._indent: bytes | None = None
        self._start = (0, 0)
        self._held: list[bytes] = []

    def take(self, line: bytes, offset: int, number: int) -> tuple[int, int, bytes] | None:
        """Process a line without its newline. If it ends a message, return that message's offset, line and bytes."""
        if not self._is_inside:
            self.was_closed_by_riffd |= line.lstrip().startswith(FRAGMENT_KEY)
            self._is_inside = self._indent is None and _OPENS_MESSAGES.fullmatch(line) is not None
            return None
        if self._indent is None:
            self._indent = line[: len(line) - len(line.lstrip())]
        depth = len(self._indent)
        if not line.startswith(self._indent):
            self.is_closed = line.lstrip().startswith(b"]")
            self._is_inside = not self.is_closed
        elif line.startswith(b"{", depth):
            self._start, self._held = (offset + depth, number), [line[depth:]]
            return None
        elif self._held and line.startswith(b"}", depth):
            held, self._held = self._held, []
            return *self._start, b"\n".join([*held, line[: depth + 1]])
        if self._held:
            self._held.append(line)
        return None
