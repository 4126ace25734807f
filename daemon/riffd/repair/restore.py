"""Brings archived files back to the disk."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from riffd import durable
from riffd.archive.frames import DamagedArchiveError
from riffd.archive.manifest import Version
from riffd.repair.editor import Proposal, Propose
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.places import kind_of
from riffd.transcript.agent import Kind
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.source import Excerpt, Patched, Splice, chunks

_DAY_SECONDS = 86400
_STEP_SECONDS = 0.01


def check_intact(catalog: Catalog, entry: Entry, version: Version) -> None:
    if not catalog.is_intact(entry, version):
        intact = next((other for other in reversed(entry.versions) if catalog.is_intact(entry, other)), None)
        instead = f"`--version {intact.number}` is intact" if intact else "`zstd -dc` reads it up to the damage"
        raise DamagedArchiveError(catalog.path_of(entry, version), f"does not match its checksum; {instead}")


def restore_missing(catalog: Catalog, entry: Entry, version: Version, mtime: float | None = None) -> None:
    """Write a file that is gone. By default its mtime is now, or the client's next sweep would delete it again."""
    check_intact(catalog, entry, version)
    durable.make_private_folder(os.path.dirname(entry.path))
    with catalog.open(entry, version) as stored:
        durable.write_durably(entry.path, chunks(stored), replace=False, mtime=mtime)
    if entry.agent.project_folder_of(entry.path) is None:  # A rewind gives a file the mode of its backup.
        os.chmod(entry.path, entry.mode)


@contextmanager
def proposing_restore(catalog: Catalog, entry: Entry, version: Version) -> Iterator[Propose]:
    """Replacing a file that exists is a repair like any other, so it is on record and can be undone."""
    reason = Issue(
        key=f"restore-{version.number}",
        rule="restore",
        severity=Severity.LOSES_HISTORY,
        line=1,
        message="The user asked for an archived version.",
        fix="unsafe",
        fix_summary=f"put version {version.number} in place of the file",
    )
    with catalog.open(entry, version) as stored:
        whole, back = Excerpt(stored, range(stored.size)), max(0, version.messages - entry.summary.messages)
        yield lambda current: Proposal(Patched(current, [Splice(0, current.size, whole)]), [reason], back)


class Mtimes:
    """The client continues the session with the newest mtime, and deletes those with an old one.

    So a restored transcript gets the newest time that is behind any later session's. Ask for the newest first.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._last_given: dict[str, float] = {}

    def choose(self, main: Entry) -> float:
        folder, now = os.path.dirname(main.path), time.time()
        if folder in self._last_given:
            mtime = self._last_given[folder] - _STEP_SECONDS
        else:
            retention = main.agent.retention_seconds(os.path.dirname(folder))
            oldest_safe = now - retention + min(_DAY_SECONDS, retention / 4)
            later = max(self._later_than(main), default=None)
            mtime = now if later is None else min(now, max(later - 1, oldest_safe))
        self._last_given[folder] = mtime
        return mtime

    def _later_than(self, main: Entry) -> Iterator[float]:
        with suppress(FileNotFoundError), os.scandir(os.path.dirname(main.path)) as files:
            for file in (file for file in files if file.path != main.path and kind_of(file.path) is Kind.TRANSCRIPT):
                status, entry = file.stat(follow_symlinks=False), self._catalog.at(file.path)
                is_restored = entry and entry.restored and entry.restored[0] == status.st_mtime_ns
                changed_at = entry.modified_at if entry and is_restored else status.st_mtime
                if changed_at >= main.modified_at and not (entry and entry.is_subagent):
                    yield status.st_mtime
