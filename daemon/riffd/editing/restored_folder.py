"""Makes a data folder consistent after it was restored from a backup that was taken while riffd ran.

A backup copies one file after another, so an index may list more than the copy of its version holds, and a repair may
be in only one of the journal and the archive. Only transcripts and repairs that were being written during the backup
are settled in this way. Anything else is damage, which `riffd verify` reports.
"""

import os
import time

from loguru import logger

from riffd.editing.healing import Healer
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.journal import PARTLY_COPIED, RESTORED, Change, Journal, Noted

_LONGEST_BACKUP_SECONDS = 6 * 3600


def settle(data: DataFolder, catalog: Catalog, journal: Journal) -> None:
    entries = catalog.entries.values()
    since = max((each.saved_at for entry in entries for each in entry.versions), default=0) - _LONGEST_BACKUP_SECONDS
    recent_changes = [change for change in journal.changes.values() if change.at.timestamp() > since]
    journalled, changed = {*journal.changes, *journal.unfinished, *journal.aborted}, {c.key for c in recent_changes}
    written = (entry for entry in entries if any(version.saved_at > since for version in entry.versions))
    partial = [each for entry in written for each in catalog.patch_ids(entry) if each not in journalled]
    for entry in entries:
        was_active = entry.on_disk and (entry.modified_at > since or entry.seen_active or entry.key in changed)
        for version in [each for each in entry.versions if each.saved_at > since and was_active]:
            if catalog.shorten_to_its_file(entry, version):
                catalog.request_check(entry)
                catalog.save(entry, sync=True)
                logger.warning("{} was being written during the backup, which lacks its last lines", entry.path)
    healer = Healer(catalog, journal, None)
    partial += (change.id for change in recent_changes if _lacks_undo_data(healer, catalog, journal, change))
    if new := tuple(each for each in partial if each not in journal.without_undo_data):
        logger.warning("these repairs were made during the backup, and cannot be undone: {}", ", ".join(new))
        journal.record(Noted("", PARTLY_COPIED, new))
    if any(entry.on_disk and not os.path.lexists(entry.path) for entry in entries):
        journal.record(Noted("", RESTORED, (time.time(),)))
    data.note_settled()


def _lacks_undo_data(healer: Healer, catalog: Catalog, journal: Journal, change: Change) -> bool:
    if (entry := catalog.entries.get(change.key)) is None:
        return change.key not in journal.erased_keys
    return not healer.heal_patch(entry, change)
