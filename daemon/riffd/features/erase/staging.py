"""Removes a secret from the archive and the journal.

Masking moves no bytes, so the splices of every repair still apply. Only hashes change. Each old hash is replaced
wherever it is stored, because it could confirm a guess of the secret.
"""

import errno
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from riffd.base import durable
from riffd.base.errors import RiffdError, describe
from riffd.base.source import BytesSource, Source, chunks, digest
from riffd.editing.editor import replay
from riffd.editing.masking import masked_content
from riffd.editing.writing import starts_with
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.frames import compress, compress_all, scan_intact_frames, unpacked
from riffd.storage.journal import Change, Journal, Redacted, now
from riffd.storage.manifest import Version
from riffd.storage.redaction_jobs import RedactionJob, RedactionStep, Staged
from riffd.transcript.agent import FileKind, Inspector
from riffd.transcript.secret import Secret
from riffd.transcript.splices import Excerpt, Patched, Splice, bounded_lines
from riffd.transcript.structure import MAX_PARSED_BYTES

_STAGED = ".redacted"
_PACKED = re.compile(r".*\.(zst|damaged-[0-9a-f]+)")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_T = TypeVar("_T")


def packed_files(folder: Path) -> list[Path]:
    """List an entry's version and patch files, including those that were set aside as damaged."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return [folder / name for name in sorted(os.listdir(folder)) if _PACKED.fullmatch(name)]
    return []


class Stager:
    """Writes a redacted copy of each of an entry's files beside the original, and changes nothing else."""

    def __init__(self, catalog: Catalog, journal: Journal, secret: Secret) -> None:
        self._catalog, self._journal, self._secret = catalog, journal, secret
        self.renamed: dict[str, str] = {}

    def stage(self, key: str, sizes: Iterable[int]) -> Staged:
        """Stage the entry's redacted files. `sizes` lists additional lengths at which a hash of the file is kept.

        An entry that cannot be staged raises a RiffdError, and leaves no staged file and no renamed hash. A full disk
        stays an OSError, because it is no fault of this entry and a later attempt can succeed.
        """
        renamed_before = len(self.renamed)
        try:
            self._remove_staged(key)
            return self._stage(key, sizes)
        except Exception as error:
            self.renamed = dict(islice(self.renamed.items(), renamed_before))
            with suppress(OSError):
                self._remove_staged(key)
            if isinstance(error, OSError) and error.errno in _DISK_FULL:
                raise
            raise RiffdError(describe(error)) from None

    def _remove_staged(self, key: str) -> None:
        for path in (self._catalog.folder / key).glob(f"*{_STAGED}"):
            durable.remove(path)

    def _stage(self, key: str, sizes: Iterable[int]) -> Staged:
        folder, staged, intact_paths = self._catalog.folder / key, Staged(), set[Path]()
        if (entry := self._catalog.entries.get(key)) is not None:
            sizes = {*sizes, *(size for c in self._journal.of(key) for size in (c.before.size, c.after.size))}
            intact = [version for version in entry.versions if self._catalog.is_intact(entry, version)]
            intact_paths.update(self._catalog.path_of(entry, version) for version in intact)
            for version in intact:
                self._stage_version(entry, version, sizes, staged)
            for change in self._journal.of(key):
                with suppress(RiffdError):
                    intact_paths.add(self._stage_patch(entry, change))
        for path in set(packed_files(folder)) - intact_paths:
            if any(self._secret.splices(unpacked(path))):
                # The unreadable part of a damaged file may hold the secret too, so it is dropped.
                self._write(path, map(compress, filter(None, masked_content(self._secret, path))))
        return staged

    def _write(self, path: Path, frames: Iterable[bytes]) -> Path:
        durable.write_durably(staged := Path(f"{path}{_STAGED}"), frames, scratch=self._catalog.folder)
        return staged

    def _stage_version(self, entry: Entry, version: Version, sizes: set[int], staged: Staged) -> None:
        with self._catalog.open(entry, version) as old:
            new = self._secret.masked(old)
            ends = sorted(size for size in {*sizes, version.size} if size <= version.size)
            self.renamed.update(zip(_hashes(old, ends), _hashes(new, ends), strict=True))
            if entry.kind is FileKind.TRANSCRIPT:
                staged.title = self._compare_issues(entry, old, new) or staged.title
            if new.splices:
                path = self._write(self._catalog.path_of(entry, version), map(compress, chunks(new)))
                written = replace(
                    scan_intact_frames(path, version.number), saved_at=version.saved_at, messages=version.messages
                )
                staged.versions.append((version.sha256, written))

    def _compare_issues(self, entry: Entry, old: Source, new: Source) -> str | None:
        """Record how the redaction changes each issue's key and message, and return the new title.

        Both can depend on the secret, because a key may be a hash of a line and a message may quote the API.
        """
        # The checker holds a whole line in memory, so overlong lines are passed to it as empty lines.
        overlong = (span for span, line in bounded_lines(old, MAX_PARSED_BYTES) if line is None)
        if emptied := [Splice(span.start, len(span), b"\n") for span in overlong]:
            old, new = Patched(old, emptied), Patched(new, emptied)
        inspector = Inspector(entry.agent, [rule for rule in entry.agent.format.rules if not rule.on_request])
        before = {(issue.rule, issue.line): issue for issue in inspector.read(old).check(old).issues}
        checker = inspector.read(new)
        after = checker.check(new).issues
        kept = {issue.key for issue in after} & {issue.key for issue in before.values()}
        for issue in after:
            if (was := before.get((issue.rule, issue.line))) and (
                was.key == issue.key or not kept & {was.key, issue.key}
            ):
                self.renamed |= {was.key: issue.key, was.message: issue.message}
        return checker.summarise(new).title

    def _stage_patch(self, entry: Entry, change: Change) -> Path:
        """Stage a repair's patch.

        Its bytes are taken from the masked result of the repair, because the secret may cross the edge of a splice.
        """
        path = self._catalog.patch_path(entry.key, change.id)
        with replay(self._catalog, change) as old:
            if not starts_with(old, change.after):
                raise RiffdError("its undo data is damaged")
            result, splices, shift = self._secret.masked(old), [], 0
            for offset, size, data in old.splices:
                splices.append(Splice(offset, size, Excerpt(result, range(offset + shift, offset + shift + len(data)))))
                shift += len(data) - size
            self._write(path, compress_all(Patched(old.base, splices).inserted()))
            self.renamed.setdefault(change.before.sha256, change.before.sha256)
            self.renamed[change.after.sha256] = self._hash_after(entry, change, splices)
        return path

    def _hash_after(self, entry: Entry, change: Change, splices: list[Splice]) -> str:
        if (version := entry.version(change.version)) is None:
            return digest(Patched(BytesSource(b""), splices))
        with self._catalog.open(entry, version) as stored:
            later = Splice(change.before.size, version.size - change.before.size, b"")
            return digest(Patched(self._secret.masked(stored), [*splices, later]))


def _hashes(source: Source, ends: list[int]) -> Iterator[str]:
    hasher = hashlib.sha256()
    for start, end in zip([0, *ends], ends, strict=False):
        for data in chunks(source, start, end):
            hasher.update(data)
        yield hasher.hexdigest()


def commit_step(catalog: Catalog, journal: Journal, redaction: RedactionJob, step: RedactionStep) -> None:
    """Move the staged files into place. This is safe to interrupt at any point and to run again."""
    for key, staged in step.entries.items():
        catalog.erase_checkpoints(key)
        for path in list((folder := catalog.folder / key).glob(f"*{_STAGED}")):
            os.replace(path, path.with_suffix(""))
        if (entry := catalog.entries.get(key)) is not None:
            new = {(version.number, old): version for old, version in staged.versions}
            versions = [new.get((version.number, version.sha256), version) for version in entry.versions]
            issues = tuple(redacted_record(issue, redaction) for issue in entry.issues)
            title = entry.summary.title and staged.title
            catalog.note_redacted(entry, versions, title, issues, redaction.secret.mask_text)
            catalog.save(entry, sync=True)
        elif folder.is_dir():
            durable.flush(folder)
    for aside in journal.path.parent.glob("journal.damaged-*"):
        if any(key.encode() in aside.read_bytes() for key in step.entries):
            durable.remove(aside)
    # Each `Redacted` record triggers a rebuild of the embedded store, so a job's steps that change no entry share one
    # record.
    fact = Redacted(step.id if step.entries else redaction.id, now(), tuple(step.entries), step.occurrences)
    if fact.id not in journal.redactions:
        journal.record_redaction(fact, lambda change: _redacted(change, redaction))


def _redacted(change: Change, redaction: RedactionJob) -> Change:
    """Return the change with its new hashes.

    A hash of bytes that the archive no longer has cannot be recomputed, and is left empty.
    """
    before, after = (
        replace(each, sha256=redaction.renamed.get(each.sha256, "")) for each in (change.before, change.after)
    )
    return replace(
        change, before=before, after=after, issues=tuple(redacted_record(each, redaction) for each in change.issues)
    )


def redacted_record(value: _T, redaction: RedactionJob) -> _T:
    """Return a copy of one of riffd's records, with the secret and every value derived from it replaced."""

    def renamed(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: renamed(each) for name, each in part.items()}
        if isinstance(part, list | tuple):
            return list(map(renamed, part))
        return redaction.secret.mask_text(redaction.renamed.get(part, part)) if isinstance(part, str) else part

    return msgspec.convert(renamed(msgspec.to_builtins(value)), type(value))
