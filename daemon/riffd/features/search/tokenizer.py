"""Tokenization and highlighting, shared by the index and by queries."""

import re
import sqlite3
import threading
from functools import cache

TOKENIZER = "porter unicode61 remove_diacritics 2"

# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean do not delimit words, so each character is one token.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
LETTER = f"[^\\W_{_UNSPACED}]"
WORD = re.compile(f"{LETTER}+|[^\\W_]")

_GAP, _OPEN, _CLOSE = "\1", "\2", "\3"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_COLOUR = re.compile("\x1b\\[[0-9;]*[A-Za-z]")
_RESERVED = re.compile(f"[\0{_GAP}{_OPEN}{_CLOSE}]")
_scratch_lock = threading.Lock()

Span = tuple[int, int]


def without_colours(text: str) -> str:
    """Replaces ANSI colour codes with spaces of the same length. A code's last letter would join the next word."""
    return _COLOUR.sub(lambda code: " " * len(code[0]), text) if "\x1b" in text else text


def spaced(text: str) -> str:
    """Prepares text for the tokenizer: blanks colour codes, and separates the characters of unspaced scripts."""
    text = without_colours(text)
    return text if text.isascii() else _UNSPACED_RUN.sub(lambda run: f"{_GAP}{_GAP.join(run[0])}{_GAP}", text)


def phrase(text: str) -> str:
    """Quotes text as an FTS5 phrase, in which nothing is an operator."""
    return '"' + spaced(_RESERVED.sub(" ", text)).replace('"', " ") + '"'


def highlighted(text: str, expression: str) -> list[Span]:
    """Returns the spans at which the index would match the expression in this text."""
    with _scratch_lock:
        try:
            _scratch().execute("INSERT INTO one VALUES (?)", [spaced(_RESERVED.sub(" ", text))])
            marking = "SELECT highlight(one, 0, ?, ?) FROM one(?)"
            row = _scratch().execute(marking, [_OPEN, _CLOSE, expression]).fetchone()
        finally:
            _scratch().rollback()
    marks = re.finditer(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}", row[0].replace(_GAP, "") if row else "")
    return [(mark.start() - 2 * count, mark.end() - 2 * count - 2) for count, mark in enumerate(marks)]


@cache
def _scratch() -> sqlite3.Connection:
    scratch = sqlite3.connect(":memory:", check_same_thread=False)
    scratch.execute(f"CREATE VIRTUAL TABLE one USING fts5(text, tokenize='{TOKENIZER}', columnsize=0)")
    return scratch
