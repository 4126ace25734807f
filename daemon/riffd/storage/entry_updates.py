"""One named method for each way in which an entry can change. The methods change memory only; `save` stores it."""

import time
from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from riffd.base.files import FileStamp
from riffd.storage.archive import Archive
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.storage.repositories import Checkout
from riffd.transcript.agent import FileKind
from riffd.transcript.issues import Issue
from riffd.transcript.summary import ArchivedHistory, Summary


class EntryUpdates(Archive[Entry]):
    """The part of the catalog that changes the fields of an entry."""

    def request_check(self, entry: Entry) -> None:
        """Mark the file to be read and checked again, even if it has not changed."""
        self._set(entry, checked_with="")

    def note_read(self, entry: Entry, stamp: FileStamp, checked_with: str, *, mode: int, edges_only: bool) -> None:
        """Record that the file, as it was at `stamp`, is checked and archived."""
        self._set(entry, stamp=stamp, checked_with=checked_with, mode=mode, edges_only=edges_only)
        self._set(entry, on_disk=True, gone_at=0.0)

    def note_gone(self, entry: Entry) -> None:
        self._set(entry, on_disk=False, awaits_client=False, gone_at=time.time())

    def note_active(self, entry: Entry) -> None:
        """Record that the file has changed while the daemon was running."""
        self._set(entry, seen_active=True)

    def note_liveness(self, entry: Entry, *, awaits_client: bool, open_until: float) -> None:
        self._set(entry, awaits_client=awaits_client, open_until=open_until)
        self._set(entry, seen_active=entry.seen_active or awaits_client)

    def set_client_inode(self, entry: Entry, inode: int | None) -> None:
        self._set(entry, client_inode=inode)

    def set_summary(self, entry: Entry, summary: Summary) -> None:
        """Store the summary with the project that the session is in now."""
        self._set(entry, summary=entry.placed(summary))

    def clear_summary(self, entry: Entry, kept: Summary) -> None:
        """Store `kept` unchanged. The file is no longer a transcript, so its project is not derived again."""
        self._set(entry, summary=kept)

    def set_issues(self, entry: Entry, issues: tuple[Issue, ...]) -> None:
        self._set(entry, issues=issues)

    def set_foreign(self, entry: Entry, reason: str | None) -> None:
        self._set(entry, foreign=reason)

    def set_history(self, entry: Entry, history: ArchivedHistory) -> None:
        self._set(entry, past=history)

    def note_outgrown(self, entry: Entry, version: int) -> None:
        """Record that all of this version's messages are in a later one."""
        self._set(entry, outgrown=(*entry.outgrown, version))

    def note_repeats_announced(self, entry: Entry, count: int) -> None:
        self._set(entry, repeats_announced=max(entry.repeats_announced, count))

    def demote_to_side_file(self, entry: Entry) -> None:
        self._set(entry, kind=FileKind.SIDE_FILE, issues=())

    def set_home(self, entry: Entry, home: str) -> None:
        self._set(entry, home=home)

    @cached_property
    def clones(self) -> dict[str, Checkout]:
        """One location in each clone that a session has run in, by its main checkout."""
        checkouts = (entry.checkout for entry in self.entries.values())
        return {checkout.main: checkout for checkout in checkouts if checkout and checkout.main}

    def set_checkout(self, entry: Entry, checkout: Checkout | None) -> None:
        self._set(entry, checkout=checkout)
        if checkout and checkout.main:
            self.clones[checkout.main] = checkout

    def set_seen_branch(self, entry: Entry, branch: str) -> None:
        self._set(entry, seen_branch=branch)

    def note_written_on(self, entry: Entry, host: str | None) -> None:
        """Record which other machine wrote the last of the messages that the session has now."""
        self._set(entry, written_on=(host, entry.summary.messages) if host else None)

    def set_named(self, entry: Entry, is_named: bool) -> None:
        self._set(entry, is_named=is_named)

    def note_relocated(self, entry: Entry, project: str | None, home: str) -> None:
        """Record that riffd has put the session in this project."""
        self._set(entry, moved_to=project, home=home)
        if entry.summary.project is not None and project is not None:
            self._set(entry, summary=replace(entry.summary, project=project))

    def note_restored(self, entry: Entry, mtime_ns: int) -> None:
        """Record the mtime that a restore gave the file, which does not count as a change to the session."""
        self._set(entry, restored=(mtime_ns, entry.modified_at))

    def note_received(self, entry: Entry) -> None:
        """Record that sync is writing the file to the disk."""
        self._set(entry, is_received=True)

    def note_not_on_disk(self, entry: Entry) -> None:
        """Record that the file was never at its path. `note_gone` is for a file that was deleted."""
        self._set(entry, on_disk=False)

    def note_archived_only(self, entry: Entry, stamp: FileStamp, mode: int) -> None:
        """Record that another machine's version is in the archive, and not on the disk."""
        self._set(entry, on_disk=False, stamp=stamp, mode=mode)

    def note_merged(self, kept: Entry, removed: Entry) -> None:
        """Record that two entries turned out to be one file before and after a move."""
        if kept.on_disk:
            self._set(kept, former_paths=(*kept.former_paths, *removed.former_paths, removed.path))
        else:
            self._set(kept, seen_active=kept.seen_active or removed.seen_active)
            self._set(kept, moved_to=removed.moved_to or kept.moved_to)

    def note_redacted(
        self,
        entry: Entry,
        versions: list[Version],
        title: str | None,
        issues: tuple[Issue, ...],
        mask: Callable[[str], str],
    ) -> None:
        summary, checkout = entry.summary, entry.checkout
        branch, remote = (text and mask(text) for text in (summary.branch, summary.remote))
        self._set(entry, summary=replace(summary, title=title, branch=branch, remote=remote))
        self._set(entry, checkout=checkout and checkout._replace(remote=mask(checkout.remote)))
        self._set(entry, versions=versions, issues=issues, seen_branch=mask(entry.seen_branch))
        self.request_check(entry)
