"""Finds repeats inside one complete text.

Each search starts with a test that runs at the speed of `str.find`, and healthy text goes no further.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from riffd.transcript.passages.findings import Method
from riffd.transcript.passages.prose import MASK, MIN_PASSAGE, are_similar, is_passage, mask_code
from riffd.transcript.passages.scanner import RepeatScanner, TextSpan

_PROBE_LENGTH = 32
_PARAGRAPH_BREAK = "\n\n"


class Repeat(NamedTuple):
    method: Method
    span: TextSpan


def find_repeats(text: str) -> list[Repeat]:
    """Return the repeats in `text`, by the most exact method that finds any."""
    if len(text) < 2 * MIN_PASSAGE:
        return []
    restart_at = text.find(text[:MIN_PASSAGE], MIN_PASSAGE)
    if restart_at > 0 and (exact := _exact_repeats(text)):
        return exact
    if runs := [Repeat(Method.PATTERN, span) for span in _repeated_paragraphs(text)]:
        return runs
    if span := _similar_half(text):
        return [Repeat(Method.SIMILARITY, span)]
    if restart_at > 0 and (span := _restart(text, restart_at)):
        return [Repeat(Method.PATTERN, span)]
    return []


def _exact_repeats(text: str) -> list[Repeat]:
    scanner = RepeatScanner()
    spans = scanner.scan(text) + scanner.finish()
    starts_over = bool(spans and text[spans[-1].end :].strip())
    return [Repeat(Method.PATTERN if starts_over else Method.HASH, span) for span in spans]


def _repeated_paragraphs(text: str) -> Iterator[TextSpan]:
    """Yield the runs of paragraphs that directly follow a copy of themselves."""
    paragraphs = text.rstrip().split(_PARAGRAPH_BREAK)
    if len(set(paragraphs)) == len(paragraphs):
        return
    masked = mask_code(text)
    starts = list(accumulate((len(paragraph) + len(_PARAGRAPH_BREAK) for paragraph in paragraphs), initial=0))
    last_seen: dict[str, int] = {}
    distance = run = 0
    for index, paragraph in enumerate(paragraphs):
        if run and paragraph == paragraphs[index - distance]:
            run += 1
        else:
            distance = index - last_seen.get(paragraph, index)
            run = 1 if distance else 0
        last_seen[paragraph] = index
        if run and run == distance:
            span = TextSpan(starts[index + 1 - run], starts[index] + len(paragraph))
            if is_passage(_prose(masked, span)):
                yield span
            run = 0


def _similar_half(text: str) -> TextSpan | None:
    """Return the second half of the text if it is nearly the same as the first."""
    # There are three probes, since a reworded copy can differ at any one of them.
    for offset in (0, len(text) // 6, len(text) // 3):
        probe = text[offset : offset + _PROBE_LENGTH]
        again = text.find(probe, offset + len(text) // 3)
        # A probe that occurs more than twice belongs to a template, such as a list's items.
        if again < 0 or text.count(probe) != 2:
            continue
        masked = mask_code(text)
        second = TextSpan(again - offset, len(text))
        prose = _prose(masked, second)
        if is_passage(prose) and are_similar(_prose(masked, TextSpan(0, second.start)), prose):
            return second
    return None


def _restart(text: str, restart_at: int) -> TextSpan | None:
    """Return the span in which the text repeats its beginning, up to where the two diverge."""
    span = TextSpan(restart_at, restart_at + Prefix.similarity(text, text[restart_at:]))
    return span if is_passage(_prose(mask_code(text), span)) else None


def _prose(masked: str, span: TextSpan) -> str:
    return masked[span.start : span.end].replace(MASK, "")
