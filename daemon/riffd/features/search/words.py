"""What counts as a word, for the index and for a query alike."""

import re
import sqlite3
import threading
from functools import cache

TOKENIZER = "porter unicode61 remove_diacritics 2"

# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean put no space around a word, so each character stands for one.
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
    """As long as before. A terminal's colour code ends in a letter, which would join the next word."""
    return _COLOUR.sub(lambda code: " " * len(code[0]), text) if "\x1b" in text else text


def spaced(text: str) -> str:
    """As the tokenizer is given it."""
    text = without_colours(text)
    return text if text.isascii() else _UNSPACED_RUN.sub(lambda run: f"{_GAP}{_GAP.join(run[0])}{_GAP}", text)


def phrase(text: str) -> str:
    """In FTS5's syntax, where nothing between quotes is an operator."""
    return '"' + spaced(_RESERVED.sub(" ", text)).replace('"', " ") + '"'


def highlighted(text: str, expression: str) -> list[Span]:
    """Where the index would find the expression in this text."""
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
