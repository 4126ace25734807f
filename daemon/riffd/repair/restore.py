"""Brings archived files back to where they were."""

import os

from riffd import durable
from riffd.archive.archive import Archive
from riffd.archive.entry import Entry, Version
from riffd.archive.frames import DamagedArchiveError
from riffd.repair.editor import Proposal
from riffd.rules.rule import Issue, Severity
from riffd.transcript.source import Patched, Source, Splice, chunks


def check_intact(archive: Archive, entry: Entry, version: Version) -> None:
    if not archive.is_intact(entry, version):
        intact = next((other for other in reversed(entry.versions) if archive.is_intact(entry, other)), None)
        instead = f"`--version {intact.number}` is intact" if intact else "`zstd -dc` reads it up to the damage"
        raise DamagedArchiveError(archive.path_of(entry, version), f"does not match its checksum; {instead}")


def restore_missing(archive: Archive, entry: Entry, version: Version) -> None:
    """Write a file that is gone. Its mtime is now, or the client's next sweep would delete it again."""
    check_intact(archive, entry, version)
    durable.make_private_folder(os.path.dirname(entry.path))
    with archive.open(entry, version) as stored:
        durable.write_durably(entry.path, chunks(stored), replace=False)


def propose_restore(archive: Archive, entry: Entry, version: Version, current: Source) -> Proposal:
    """Replacing a file that exists is a repair like any other, so it is on record and can be undone."""
    check_intact(archive, entry, version)
    with archive.open(entry, version) as stored:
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
