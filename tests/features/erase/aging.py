"""Sessions with a chosen age and size."""

import re
from datetime import UTC, datetime, timedelta
from random import Random

from tests.builder import Transcript, turns


def dated(data, days_ago):
    time = (datetime.now(UTC) - timedelta(days=days_ago)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return re.sub(rb'"timestamp":"[^"]*"', b'"timestamp":"%b"' % time.encode(), bytes(data))


def session(word, days_ago, size=0, **options):
    """Its prompt holds the word. Its reply has about `size` bytes that do not compress well."""
    transcript, random = Transcript(), Random(word)
    transcript.user(f"about {word}", **options)
    transcript.assistant(" ".join(["done", *(random.randbytes(4).hex() for _ in range(size // 9))]))
    return dated(transcript, days_ago)


def continued():
    """The lines of a session of more than a year ago, and those of a turn that was added just now."""
    old = dated(transcript := turns(2), 400)
    transcript.records = []
    return old, dated(transcript.turn(77), 0.01)


def archive_and_delete(home, *paths):
    assert home.riffd("run", "--once").code == 0
    for path in paths:
        path.unlink()
