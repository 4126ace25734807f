"""Restores archived files to the disk, with mtimes that keep their order and survive the client's cleanup."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.files import OpenFile, open_file
from riffd.base.source import Source, chunks
from riffd.editing.editor import Proposal, Propose, synthetic_issue
from riffd.editing.format_guard import is_unknown_format
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.frames import DamagedArchiveError
from riffd.storage.manifest import Version
from riffd.storage.places import kind_of, split_place
from riffd.transcript.agent import Agent, FileKind
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.splices import Excerpt, Patched, Splice
from riffd.transcript.times import DAY_SECONDS

_STEP_SECONDS = 0.01


def check_intact(catalog: Catalog, entry: Entry, version: Version) -> None:
    if not catalog.is_intact(entry, version):
        intact = next((other for other in reversed(entry.versions) if catalog.is_intact(entry, other)), None)
        instead = f"`--version {intact.number}` is intact" if intact else "`zstd -dc` reads it up to the damage"
        raise DamagedArchiveError(catalog.path_of(entry, version), f"does not match its checksum; {instead}")


def renewed(path: str, source: Source, mtime: float) -> Patched:
    """Return the transcript with the edits that keep the client's next cleanup from deleting it."""
    splices = (agent := agent_of(path)).relocation.refresh_expiry(source, mtime, split_place(path)[0])
    return Patched(source, () if splices and is_unknown_format(agent, source) else splices)


def propose_registration(file: OpenFile) -> Proposal:
    """Propose the edits that the client's own records need in order to find a transcript that riffd has placed."""
    reason = synthetic_issue(
        "place",
        Severity.BLOCKS_RESUME,
        "The transcript was put here, and the client's own records do not agree with it.",
        "correct those records",
    )
    return Proposal(Patched(file), [reason])


def needs_registration(path: str) -> bool:
    with open_file(path) as file:
        proposal = propose_registration(file)
        return bool(agent_of(path).external.outside_edits(path, proposal.result, proposal.issues))


def restore_missing(
    catalog: Catalog, entry: Entry, version: Version, mtime: float | None = None, path: str | None = None
) -> None:
    """Write a file that is gone. The mtime defaults to now, or the client's next cleanup would delete it again."""
    check_intact(catalog, entry, version)
    durable.make_private_folder(os.path.dirname(path := path or entry.path))
    with catalog.open(entry, version) as stored:
        whole = renewed(path, stored, mtime or time.time()) if entry.kind is FileKind.TRANSCRIPT else stored
        durable.write_durably(path, chunks(whole), replace=False, mtime=mtime)
    if entry.agent.projects.project_folder_of(path) is None:  # A rewind gives a file the mode of its backup.
        os.chmod(path, entry.mode)


@contextmanager
def proposing_restore(catalog: Catalog, entry: Entry, version: Version, mtime: float) -> Iterator[Propose]:
    """Propose replacing an existing file as an ordinary repair, so that it is journalled and can be undone."""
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
        source = renewed(entry.path, stored, mtime) if entry.kind is FileKind.TRANSCRIPT else stored
        whole, back = Excerpt(source, range(source.size)), max(0, version.messages - entry.summary.messages)
        yield lambda current: Proposal(Patched(current, [Splice(0, current.size, whole)]), [reason], back)


@dataclass
class _Folder:
    others: list[tuple[float, float]]
    """For each other session in the folder that is not yet passed, the time of its last real change and its mtime."""
    oldest_safe: float
    latest: float = 0.0
    last_given: float = float("inf")


def oldest_safe_mtime(agent: Agent, watched: str) -> float:
    """With an older mtime, the client's cleanup might delete the file before the user has had time to resume it."""
    retention = agent.relocation.retention_seconds(watched)
    return time.time() - retention + min(DAY_SECONDS, retention / 4)


class Mtimes:
    """Chooses the mtimes of restored transcripts. Call `choose` for the newest transcript first.

    The client continues the session with the newest mtime, and deletes those with an old one. So a restored transcript
    gets the newest time that is earlier than the mtime of every later session.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._folders: dict[str, _Folder] = {}

    def choose(self, main: Entry) -> float:
        path, now = os.path.dirname(main.path), time.time()
        if (folder := self._folders.get(path)) is None:
            oldest_safe = oldest_safe_mtime(main.agent, split_place(main.path)[0])
            folder = self._folders[path] = _Folder(sorted(self._others(main)), oldest_safe)
        while folder.others and folder.others[-1][0] >= main.modified_at:
            folder.latest = max(folder.latest, folder.others.pop()[1])
        behind = max(folder.latest - 1, folder.oldest_safe) if folder.latest else now
        folder.last_given = min(now, behind, folder.last_given - _STEP_SECONDS)
        return folder.last_given

    def _others(self, main: Entry) -> Iterator[tuple[float, float]]:
        with suppress(FileNotFoundError), os.scandir(os.path.dirname(main.path)) as files:
            for file in (
                file for file in files if file.path != main.path and kind_of(file.path) is FileKind.TRANSCRIPT
            ):
                status, entry = file.stat(follow_symlinks=False), self._catalog.at(file.path)
                is_restored = entry and entry.restored and entry.restored[0] == status.st_mtime_ns
                if not (entry and entry.is_subagent):
                    yield entry.modified_at if entry and is_restored else status.st_mtime, status.st_mtime
