"""Chooses which versions go when the archive is over its size or age limit."""

import time
from collections.abc import Container

from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.transcript.times import DAY_SECONDS


def over_the_limits(
    catalog: Catalog, undo_data: Container[tuple[str, int]], max_bytes: float, max_days: float, only_copies: bool
) -> list[tuple[Entry, Version]]:
    """The oldest versions that may go, until both limits hold.

    A limit of zero is none. `undo_data` holds the keys and version numbers that repairs need.
    """
    candidates = [
        (entry, version)
        for entry in list(catalog.entries.values())
        for version in entry.versions
        if (entry.key, version.number) not in undo_data and _may_go(entry, version, only_copies)
    ]
    excess = catalog.stored_bytes - max_bytes if max_bytes else 0
    oldest_kept = time.time() - max_days * DAY_SECONDS if max_days else 0
    chosen = []
    for entry, version in sorted(candidates, key=lambda candidate: candidate[1].saved_at):
        if excess <= 0 and version.saved_at >= oldest_kept:
            break
        chosen.append((entry, version))
        excess -= version.stored
    return chosen


def _may_go(entry: Entry, version: Version, only_copies: bool) -> bool:
    if version is entry.current and entry.on_disk:
        # It would be copied again at once, unless the file has been emptied since.
        return only_copies and entry.stamp is not None and entry.stamp.size == 0
    return only_copies or not entry.is_only_copy(version)
