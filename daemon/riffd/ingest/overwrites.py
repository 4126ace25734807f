"""Keeps the archive from growing when a file is copied over with what it has held before."""

from riffd.base.source import Source, digest
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal, Pruned, now
from riffd.storage.manifest import Version


def drop_repeat(catalog: Catalog, journal: Journal, entry: Entry, file: Source, compared_size: int) -> bool:
    """Drop one version whose bytes are all in another, now that the newest has grown past `compared_size`.

    If the file is back at the version before the newest, that one goes on, and the caller must update it.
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
    spare: Version | None = None
    if repeated and repeated[-1] is entry.versions[-2] and newest.number not in needed:
        spare = newest if catalog.is_intact(entry, repeated[-1]) else None
    elif len(repeated) > 1 and catalog.is_intact(entry, newest):
        spare = repeated[-1]  # The first keeps its number, which someone may have noted.
    if spare is not None:
        journal.record(Pruned(now(), ((entry.key, spare.number),), ()))
        catalog.drop_version(entry, spare)
    return spare is newest
