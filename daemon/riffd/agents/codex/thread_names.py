"""Reads the names that the user gave to threads. Current clients keep them beside the rollouts, and not in them."""

import os
from contextlib import suppress
from functools import lru_cache

from riffd.transcript.formats import object_in
from riffd.transcript.values import string_at


def name_of(home: str, thread_id: str) -> str | None:
    with suppress(OSError):
        status = os.stat(path := os.path.join(home, "session_index.jsonl"))
        return _names_in(path, status.st_size, status.st_ctime_ns).get(thread_id) if status.st_size else None
    return None


@lru_cache(2)
def _names_in(path: str, *_stamp: int) -> dict[str | None, str | None]:
    """Each renaming appends a line, so a thread's last line counts."""
    with open(path, "rb") as index:
        return {string_at(line, "id"): string_at(line, "thread_name") for line in map(object_in, index)}
