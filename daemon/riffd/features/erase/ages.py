"""When a session was last active, for a `prune` or a `forget --before`. In doubt it counts as recent."""

import os
from contextlib import suppress

from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.manifest import Version


def last_activity(entry: Entry, journal: Journal) -> float:
    """The summary knows only the newest version, and only what riffd has read of the file."""
    superseded = (
        journal.rewritten(entry.key) | {(entry.best_version or entry.versions[-1]).number} if entry.versions else ()
    )
    times = [
        each.saved_at for each in entry.versions if each.number not in superseded and _has_lost_messages(entry, each)
    ]
    with suppress(OSError):
        if (status := os.lstat(entry.path)).st_size != (entry.stamp and entry.stamp.size):
            times.append(status.st_mtime)
    return max([entry.active_at, *times])


def _has_lost_messages(entry: Entry, version: Version) -> bool:
    return bool(version.messages) and entry.is_only_copy(version)
