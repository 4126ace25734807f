"""Keeps the archive from growing when a file is overwritten with content that it has had before."""

from riffd.base.source import Source, digest
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal, Pruned, now
from riffd.storage.manifest import Version


def drop_duplicate_version(catalog: Catalog, journal: Journal, entry: Entry, file: Source, compared_size: int) -> bool:
    """Drop one version whose bytes are all in another, now that the newest has grown past `compared_size`.

    If the file has reverted to the version before the newest, the newest is dropped and the result is True. The earlier
    version then continues, and the caller must update it.
    """
    if len(entry.versions) < 2 or (newest := entry.versions[-1]).size != file.size:
        return False
    needed = {change.version for change in (*journal.of(entry.key), *journal.unfinished.values())}
    repeated = [
        version
        for version in entry.versions[:-1]
        if compared_size < version.size <= file.size
        if version.number not in needed and digest(file, version.size) == version.sha256
    ]
    redundant: Version | None = None
    if repeated and repeated[-1] is entry.versions[-2] and newest.number not in needed:
        redundant = newest if catalog.is_intact(entry, repeated[-1]) else None
    elif len(repeated) > 1 and catalog.is_intact(entry, newest):
        redundant = repeated[-1]  # The first duplicate is kept, because someone may have noted its number.
    if redundant is not None:
        journal.record(Pruned(now(), ((entry.key, redundant.number),), ()))
        catalog.drop_version(entry, redundant)
    return redundant is newest
