"""Chooses which versions to delete when the archive exceeds its size or age limit."""

import time
from collections.abc import Container

from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.transcript.times import DAY_SECONDS


def versions_to_prune(
    catalog: Catalog, undo_data: Container[tuple[str, int]], max_bytes: float, max_days: float, only_copies: bool
) -> list[tuple[Entry, Version]]:
    """Select the oldest prunable versions, until the archive is within both limits.

    A limit of zero means no limit. `undo_data` holds the keys and version numbers that are needed to undo repairs.
    """
    candidates = [
        (entry, version)
        for entry in list(catalog.entries.values())
        for version in entry.versions
        if (entry.key, version.number) not in undo_data and _is_prunable(entry, version, only_copies)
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


def _is_prunable(entry: Entry, version: Version, only_copies: bool) -> bool:
    if version is entry.current and entry.on_disk:
        # The version would be archived again at once, unless the file has been emptied since.
        return only_copies and entry.stamp is not None and entry.stamp.size == 0
    return only_copies or not entry.is_only_copy(version)
