"""Sessions with a chosen age and size."""

import re
from datetime import UTC, datetime, timedelta
from random import Random

from tests.builder import Transcript


def dated(data, days_ago):
    time = (datetime.now(UTC) - timedelta(days=days_ago)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return re.sub(rb'"timestamp":"[^"]*"', b'"timestamp":"%b"' % time.encode(), bytes(data))


def session(word, days_ago, size=0, **options):
    """Its prompt holds the word. Its reply has about `size` bytes that do not compress well."""
    transcript, random = Transcript(), Random(word)
    transcript.user(f"about {word}", **options)
    transcript.assistant(" ".join(["done", *(random.randbytes(4).hex() for _ in range(size // 9))]))
    return dated(transcript, days_ago)


def archive_and_delete(home, *paths):
    assert home.riffd("run", "--once").code == 0
    for path in paths:
        path.unlink()
