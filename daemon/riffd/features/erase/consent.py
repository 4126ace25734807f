"""The two cases in which the archive's limits would erase more than the user expects, and so wait for consent."""

import time

from riffd.storage.entry import Entry
from riffd.storage.journal import RESTORED, Journal, Noted

_UPGRADED, _AGREED = "upgraded", "limits_agreed"


def note_upgrade(journal: Journal) -> None:
    if not journal.notes("", _UPGRADED):
        journal.record(Noted("", _UPGRADED, (time.time(),)))


def note_consent(journal: Journal) -> None:
    if awaits_consent_to_upgrade(journal) or _unconfirmed_restore(journal):
        journal.record(Noted("", _AGREED, (time.time(),)))


def awaits_consent_to_upgrade(journal: Journal) -> bool:
    """Earlier releases counted `max_days` from archiving, and never erased undo data."""
    return bool(journal.notes("", _UPGRADED)) and not journal.notes("", _AGREED)


def is_missing_since_restore(journal: Journal, entry: Entry) -> bool:
    """Whether the file was on the disk when a backup was taken, and is only missing because nobody has restored it."""
    if (restored_at := _unconfirmed_restore(journal)) is None or entry.stamp is None:
        return False
    return entry.stamp.ctime_ns / 1e9 < restored_at <= entry.gone_at


def _unconfirmed_restore(journal: Journal) -> float | None:
    latest: float = max(journal.notes("", RESTORED), default=0)
    return latest if latest > max(journal.notes("", _AGREED), default=0) else None
