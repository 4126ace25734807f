"""The stretch of a text around what was searched for."""

import re
from collections.abc import Iterable

from riffd.api.results import Snippet

_BEFORE_CHARACTERS = 50
_CHARACTERS = 180


def literal_pattern(terms: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(terms, key=len, reverse=True))), re.IGNORECASE)


def stem_start(stem: str) -> str:
    """A stem's last i or e may be the stemmer's own: "query" gives "queri", and "making" gives "make"."""
    return stem[:-1] if len(stem) > 3 and stem[-1] in "ie" else stem


def stem_pattern(stems: Iterable[str]) -> re.Pattern[str]:
    """Matches the words that the engine reduces to these stems, near enough to point them out."""
    starts = map(stem_start, stems)
    return re.compile("|".join(f"(?<![a-z0-9]){s}[a-z]*" if s.isascii() else re.escape(s) for s in starts), re.I)


def snippet(text: str, pattern: re.Pattern[str], line: int, source: str) -> Snippet:
    """`matches` are offsets into `text`, so that showing them needs no markup in it."""
    first = pattern.search(text)
    start = max(0, first.start() - _BEFORE_CHARACTERS) if first else 0
    if first and start and (space := text.find(" ", start, first.start())) >= 0:
        start = space + 1
    end = start + _CHARACTERS
    shown = "…" * bool(start) + " ".join(text[start:end].split()) + "…" * (end < len(text))
    return {"line": line, "source": source, "text": shown, "matches": [m.span() for m in pattern.finditer(shown)]}
