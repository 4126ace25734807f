"""Makes a data folder consistent after it was restored from a backup that was taken while riffd ran.

A backup copies one file after another, so an index may list more than the copy of its version holds, and a repair may
be in only one of the journal and the archive. Only what was written during the backup is settled in this way.
Anything older is damage, which `riffd verify` reports.
"""

from loguru import logger

from riffd.editing.healing import can_replay
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.journal import PARTLY_COPIED, Journal, Noted
from riffd.transcript.times import DAY_SECONDS

_LONGEST_BACKUP_SECONDS = DAY_SECONDS


def settle(data: DataFolder, catalog: Catalog, journal: Journal) -> None:
    entries = list(catalog.entries.values())
    since = max((each.saved_at for entry in entries for each in entry.versions), default=0) - _LONGEST_BACKUP_SECONDS
    journalled, partial = {*journal.changes, *journal.unfinished, *journal.aborted}, list[str]()
    for entry in entries:
        for version in (recent := [each for each in entry.versions if each.saved_at > since]):
            if catalog.shorten_to_its_file(entry, version):
                catalog.request_check(entry)
                catalog.save(entry, sync=True)
                logger.info("{} was being written during the backup, which lacks its last lines", entry.path)
        partial += (each for each in catalog.patch_ids(entry) if each not in journalled) if recent else ()
    recent_changes = (change for change in journal.changes.values() if change.at.timestamp() > since)
    partial += (
        each.id for each in recent_changes if each.key not in journal.erased_keys and not can_replay(catalog, each)
    )
    if new := tuple(each for each in partial if each not in journal.without_undo_data):
        logger.info("these repairs were made during the backup, and cannot be undone: {}", ", ".join(new))
        journal.record(Noted("", PARTLY_COPIED, new))
    data.note_settled()
