"""Migrates from journal format 1, which kept each session's announced duplicates in a separate file."""

import shutil
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from riffd.features.duplicates.ledger import ANNOUNCED, RESOLVED
from riffd.storage.journal import Journal, Noted


class _SessionFile(Struct):
    logged: tuple[str, ...] = ()
    resolved: dict[str, Any] = {}


def move_files_to_the_journal(journal: Journal) -> None:
    """A crash can cause a file to be recorded twice, which is harmless."""
    if not (folder := journal.path.with_name("duplicates")).is_dir():
        return
    for path in (path for path in folder.glob("*.json") if path.stem not in journal.erased_keys):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Its duplicates are then announced again.
            stored = msgspec.json.decode(path.read_bytes(), type=_SessionFile)
            journal.record(Noted(path.stem, ANNOUNCED, stored.logged))
            journal.record(Noted(path.stem, RESOLVED, tuple(stored.resolved.values())))
    shutil.rmtree(folder)
