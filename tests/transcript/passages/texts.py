"""Texts, and ways to split them, for the tests of the detector and of the stream library."""

import random
from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st

from riffd.transcript.passages.prose import MIN_PASSAGE

examples = settings(max_examples=100, derandomize=True, deadline=None, database=None)

SYLLABLES = ["ba", "con", "de", "fi", "gra", "hu", "jo", "ker", "lé", "min", "op", "qua", "ros", "su", "tw", "vy", "字"]


def prose(seed, length=300):
    """Exactly `length` characters of made-up words that repeat nothing."""
    rng = random.Random(seed)
    text = ""
    while len(text) < length:
        text += "".join(rng.choices(SYLLABLES, k=rng.randint(1, 4))) + rng.choice("     ,\n")
    return text[: length - 1] + "."


def reworded(text):
    middle = len(text) // 2
    return text[:middle] + "not" + text[middle + 3 :]


def split(text, rng, longest=40):
    cuts = [0]
    while cuts[-1] < len(text):
        cuts.append(cuts[-1] + rng.randint(1, longest))
    return [text[start:end] for start, end in pairwise(cuts)]


seeds = st.integers(0, 2**32)
passages = st.builds(prose, seeds, st.integers(MIN_PASSAGE, 400))
distinct_passages = st.lists(seeds, min_size=3, max_size=3, unique=True).map(lambda seeds: [prose(s) for s in seeds])
splitters = st.builds(
    lambda seed, longest: lambda text: split(text, random.Random(seed), longest),
    seeds,
    st.sampled_from([2000, 40, 15, 3]),
)

CODE = "```python\n" + "".join(f"def step_{n}(value):\n    return value * {n} + offset\n\n" for n in range(8)) + "```"
HONEST = {
    "a recurring token": "ha " * 400,
    "a rule of dashes": "-" * 1500,
    "short replies": "Done. Done.",
    "a refrain": "All work and no play makes Jack a dull boy, or so they say.\n" * 30,
    "equal table rows": "| name | state |\n|---|---|\n" + "| worker | waiting for the lock on the queue |\n" * 40,
    "wide rows of zeros": ("[" + "0, " * 90 + "],\n") * 4,
    "a numbered list": "".join(f"Step {n}: check that the service answers on its port.\n\n" for n in range(30)),
    "code before and after": f"Before:\n\n{CODE}\n\nAfter:\n\n{CODE.replace('* 7', '* 9')}",
    "the same code twice": f"Put this in both files:\n\n{CODE}\n\n{CODE}",
    "a quotation": f"{prose(1)}\n\n{prose(2)}\n\n{prose(3)}\n\nAs I said:\n\n{prose(2)}",
}
