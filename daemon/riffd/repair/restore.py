"""Brings archived files back to where they were."""

import os

from riffd import durable
from riffd.archive.frames import DamagedArchiveError
from riffd.archive.manifest import Version
from riffd.repair.editor import Proposal
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.source import Patched, Source, Splice, chunks


def check_intact(catalog: Catalog, entry: Entry, version: Version) -> None:
    if not catalog.is_intact(entry, version):
        intact = next((other for other in reversed(entry.versions) if catalog.is_intact(entry, other)), None)
        instead = f"`--version {intact.number}` is intact" if intact else "`zstd -dc` reads it up to the damage"
        raise DamagedArchiveError(catalog.path_of(entry, version), f"does not match its checksum; {instead}")


def restore_missing(catalog: Catalog, entry: Entry, version: Version) -> None:
    """Write a file that is gone. Its mtime is now, or the client's next sweep would delete it again."""
    check_intact(catalog, entry, version)
    durable.make_private_folder(os.path.dirname(entry.path))
    with catalog.open(entry, version) as stored:
        durable.write_durably(entry.path, chunks(stored), replace=False)


def propose_restore(catalog: Catalog, entry: Entry, version: Version, current: Source) -> Proposal:
    """Replacing a file that exists is a repair like any other, so it is on record and can be undone."""
    check_intact(catalog, entry, version)
    with catalog.open(entry, version) as stored:
        whole = Splice(0, current.size, stored.read(0, stored.size))
    reason = Issue(
        key=f"restore-{version.number}",
        rule="restore",
        severity=Severity.LOSES_HISTORY,
        line=1,
        message="The user asked for an archived version.",
        fix="unsafe",
        fix_summary=f"put version {version.number} in place of the file",
    )
    return Proposal(Patched(current, [whole]), [reason], max(0, version.messages - entry.summary.messages))
