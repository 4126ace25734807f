"""Decides which texts are too long and varied to recur by chance, and whether two texts are nearly the same."""

import re

from rapidfuzz import fuzz

MIN_PASSAGE = 200
"""A text that is shorter than this may recur legitimately."""
MAX_PASSAGE = 100_000
"""Text is remembered up to this length, which bounds memory."""

# Twenty words of prose reach this variety; a rule of dashes or a row of zeros never does.
GRAM_LENGTH = 4
MIN_DISTINCT_GRAMS = 32

MIN_SIMILARITY = 0.9
SIMILARITY_SAMPLE = 4_000
"""Edit distance takes quadratic time, so only this much of each text is compared."""

MASK = "\0"
_CODE_OR_TABLE = re.compile(
    r"""
      ^[ \t]*(?P<fence>```|~~~) .*? (?: ^[ \t]*(?P=fence) | \Z )
    | ^(?: [ \t]*\| | [ ]{4} | \t ) [^\n]*
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


def is_passage(text: str) -> bool:
    """Whether `text` is long, varied and not periodic, so that a second copy is no accident."""
    return len(text) >= MIN_PASSAGE and is_varied(text) and not _is_periodic(text)


def is_varied(text: str) -> bool:
    grams: set[str] = set()
    for start in range(len(text) - GRAM_LENGTH + 1):
        grams.add(text[start : start + GRAM_LENGTH])
        if len(grams) >= MIN_DISTINCT_GRAMS:
            return True
    return False


def _is_periodic(text: str) -> bool:
    # If some unit fits at least twice, the first half next occurs exactly one unit in.
    period = text.find(text[: (len(text) + 1) // 2], 1)
    return period > 0 and text.startswith(text[period:])


def are_similar(first: str, second: str) -> bool:
    """Whether two texts are nearly the same, in length and in wording."""
    if min(len(first), len(second)) < MIN_SIMILARITY * max(len(first), len(second)):
        return False
    return fuzz.ratio(first[:SIMILARITY_SAMPLE], second[:SIMILARITY_SAMPLE], score_cutoff=100 * MIN_SIMILARITY) > 0


def mask_code(text: str) -> str:
    """Overwrite code and table rows, which recur legitimately, with `MASK`. Every offset stays the same."""
    return _CODE_OR_TABLE.sub(lambda match: MASK * len(match[0]), text)


def has_prose_passage(text: str) -> bool:
    """Whether a passage is left once code and table rows are taken out."""
    return is_passage(mask_code(text).replace(MASK, ""))
