"""Changes a transcript in a safe order: archive the original, stage the new file, journal, check again, swap."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.files import OpenFile, open_file
from riffd.base.liveness import LiveError
from riffd.base.source import CHUNK_BYTES, BytesSource, digest
from riffd.editing import writing
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import WRITE_MARKER, DataFolder
from riffd.storage.entry import Entry
from riffd.storage.frames import DamagedArchiveError
from riffd.storage.journal import Change, ChangeOutcome, Content, Journal, now
from riffd.transcript.external import ExternalEdit
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.splices import Excerpt, Patched, Splice


@dataclass(frozen=True, slots=True)
class Proposal:
    result: Patched
    issues: Sequence[Issue] = ()
    messages_back: int = 0
    undoes: str | None = None
    moved: tuple[str, str] | None = None
    outside: Sequence[ExternalEdit] = ()
    """Edits to other files, in addition to those that the agent derives from the result."""


def synthetic_issue(rule: str, severity: Severity, message: str, summary: str) -> Issue:
    """Return the issue that justifies a safe change which no rule has asked for."""
    return Issue(rule, rule, severity, 1, message, "safe", summary)


Propose = Callable[[OpenFile], Proposal | None]


class Editor:
    """The caller must ensure that only one change runs at a time."""

    def __init__(self, catalog: Catalog, journal: Journal, folder: Path) -> None:
        self.catalog = catalog
        self.journal = journal
        self._write_marker = folder / WRITE_MARKER
        """This file names the transcript that may have riffd's temporary files beside it."""

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.get(Catalog), app.get(Journal), app.get(DataFolder).path)

    def change(self, entry: Entry, propose: Propose, actor: str, why_live: Callable[[], str | None]) -> Change | None:
        """Apply the change that `propose` returns for the file, if there is one."""
        self.recover()
        if any(change.key == entry.key for change in self.journal.unfinished.values()):
            raise RiffdError("an earlier repair of it is not finished, since a process still writes to the old file")
        with open_file(entry.path) as file:
            writing.lock(file)
            before = Content(file.size, digest(file))
            if (proposal := propose(file)) is None:
                return None
            proposal = _with_outside_edits(entry, proposal)
            if not (proposal.result.splices or proposal.outside):
                return None
            writing.check_writable(file)
            change = self._describe(entry, file, before, proposal, actor)
            try:
                durable.write_durably(self._write_marker, [f"{entry.key}\0{change.id}\0{entry.path}".encode()])
                self.catalog.save_patch(entry, change.id, proposal.result.inserted())
                writing.write_beside(file, proposal.result)
                with entry.agent.client.lock(entry.path):
                    self._write(file, change, proposal.result, why_live)
            finally:
                self._remove_temporary_files()
        return change

    def _describe(self, entry: Entry, file: OpenFile, before: Content, proposal: Proposal, actor: str) -> Change:
        result = proposal.result
        return Change(
            id=change_id(),
            kind="undo" if proposal.undoes else "repair",
            actor=actor,
            at=now(),
            path=entry.path,
            key=entry.key,
            version=self.catalog.archive_durably(entry, file, before.sha256, entry.summary.messages).number
            if file.size
            else 0,
            before=before,
            after=Content(result.size, digest(result)),
            mtime_ns=file.stamp.mtime_ns,
            splices=tuple((splice.offset, splice.size, len(splice.data)) for splice in result.splices),
            issues=tuple(proposal.issues),
            messages_back=proposal.messages_back,
            undoes=proposal.undoes,
            moved=proposal.moved,
            outside=tuple(proposal.outside),
        )

    def _write(self, file: OpenFile, change: Change, result: Patched, why_live: Callable[[], str | None]) -> None:
        self.journal.record(change)
        try:
            if (reason := why_live()) is not None:
                raise LiveError(reason)
            writing.check_unchanged(file, change.before, result)
            _apply_outside(change.path, change.outside)
            writing.commit(file, result)
        except RiffdError:
            with suppress(OSError, RiffdError):  # The outside edits may be the very step that failed.
                _apply_outside(change.path, inverted_edits(change.outside))
            self.journal.record(ChangeOutcome(change.id, applied=False))
            raise
        except OSError:
            self._resolve_interrupted(change)
            raise
        writing.finish(change)
        self.journal.record(ChangeOutcome(change.id, applied=True))

    def _resolve_interrupted(self, change: Change) -> None:
        entry = self.catalog.entries.get(change.key)
        inserted = b"\0"
        if entry is not None and change.only_appends:
            # If the patch is damaged, the file's own hash still shows whether the change was written.
            with suppress(DamagedArchiveError), self.catalog.open_patch(entry, change.id, change.inserted) as patch:
                inserted = patch.read(0, patch.size)
        if applied := writing.was_written(change, inserted):
            writing.finish(change, again=True)
        else:
            _apply_outside(change.path, inverted_edits(change.outside))
        self.journal.record(ChangeOutcome(change.id, applied))

    def recover(self) -> list[tuple[Change, RiffdError | OSError]]:
        """Complete or abort the changes that a crash interrupted. Return those that are still stuck, with the error."""
        stuck: list[tuple[Change, RiffdError | OSError]] = []
        for change in self.journal.unfinished.values():
            try:
                self._resolve_interrupted(change)
                writing.remove_leftovers(change.path)
            except (OSError, RiffdError) as error:
                stuck.append((change, error))
        self._remove_temporary_files()
        return stuck

    def _remove_temporary_files(self) -> None:
        try:
            key, noted_id, path = self._write_marker.read_text().split("\0")
        except (FileNotFoundError, ValueError):
            return
        if noted_id not in self.journal.unfinished:
            writing.remove_leftovers(path)
            if noted_id not in self.journal.changes:
                self.catalog.drop_patch(key, noted_id)
        os.unlink(self._write_marker)


def _with_outside_edits(entry: Entry, proposal: Proposal) -> Proposal:
    derived = entry.agent.external.outside_edits(
        entry.path, proposal.result, () if proposal.undoes else proposal.issues
    )
    return replace(proposal, outside=list(dict.fromkeys([*proposal.outside, *derived])))


def _apply_outside(path: str, edits: Sequence[ExternalEdit]) -> None:
    if edits:
        with (agent := agent_of(path)).client.lock(path):
            agent.external.apply_outside(path, edits)


def inverted_edits(edits: Sequence[ExternalEdit]) -> list[ExternalEdit]:
    return [edit.inverse() for edit in reversed(edits)]


@contextmanager
def replay(catalog: Catalog, change: Change) -> Iterator[Patched]:
    """Reconstruct from the archive the transcript as the change left it. The result's `base` is the original."""
    entry = catalog.entries.get(change.key)
    version = entry and entry.version(change.version)
    if entry is None or (version is None and change.before.size):
        raise RiffdError(f"the archive no longer holds the original of {change.id}: it was forgotten, or lost")
    with (
        catalog.open_patch(entry, change.id, change.inserted) as patch,
        catalog.open(entry, version, change.before.size) if version else nullcontext(BytesSource(b"")) as original,
    ):
        splices, position = [], 0
        for offset, removed, added in change.splices:
            data = Excerpt(patch, range(position, position := position + added))
            splices.append(Splice(offset, removed, data if added > CHUNK_BYTES else bytes(data)))
        yield Patched(original, splices)


def change_id() -> str:
    """The id is random, because a hash of the file could confirm a guess of a secret that was redacted from it."""
    return "r" + secrets.token_hex(6)[:11]  # A leading letter lets SurrealQL accept the id unquoted.
