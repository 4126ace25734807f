"""What counts as a word in the search index."""

import re

# Chinese and Japanese put no spaces between words, so each pair of neighbouring characters stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"([{_UNSPACED}]+)|[^\\W_{_UNSPACED}]+")
_LONGEST_WORD = 40

# The index costs the same for every word, and these tell no session from another.
_TOO_COMMON = frozenset(
    "about after all also am an and any are as at be because been before but by can could did do does don for "  # noqa: SIM905
    "from had has have he her here his how if in into is it its just let like ll me more my no not now of ok on or "
    "our out please re she should so some than that the their them then there these they this those to too up us "
    "ve was we were what when where which while who why will with would yes you your".split()
)


def words_of(text: str) -> list[str]:
    """Each word worth indexing, once, in lower case."""
    words: dict[str, None] = {}
    for match in _WORD.finditer(text.lower()):
        word = match[0]
        if match[1]:
            words.update(dict.fromkeys(word[start : start + 2] for start in range(len(word) - 1)))
        elif 1 < len(word) <= _LONGEST_WORD and word not in _TOO_COMMON:
            words[word] = None
    return list(words)
