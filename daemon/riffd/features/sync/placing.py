"""Writes pulled content: to the agent's folder if the file belongs there, and otherwise only to the archive."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import cast

import anyio.lowlevel
from anyio import to_thread

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp, is_compressed
from riffd.base.liveness import LiveError
from riffd.base.source import Source
from riffd.editing import incoming
from riffd.editing.incoming import ChangedError
from riffd.editing.restore import needs_registration, oldest_safe_mtime, propose_registration, renewed
from riffd.editing.writing import StillOpenError
from riffd.features.sync.adaptation import Adaptation, Replacement, local_bytes, replacements_in
from riffd.features.sync.address import Address
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.history import FileHistory, Revision
from riffd.features.sync.resolver import (
    AS_RECEIVED,
    AddressResolver,
    Destination,
    identify_copies,
    key_of,
    remote_version_path,
)
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.state import SyncState
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.archive import Appender
from riffd.storage.bases import bases_of
from riffd.storage.entry import PULLS_IN_PROGRESS, Entry
from riffd.storage.events import EntryChanged
from riffd.storage.journal import Pruned, now
from riffd.storage.places import is_shared
from riffd.transcript.agent import FileKind, Inspector
from riffd.transcript.splices import Patched


class RetryLaterError(RiffdError):
    """The pull has to wait and will be retried. This is not a failure."""

    def __init__(self, reason: str, seconds: float = 0.0) -> None:
        super().__init__(reason)
        self.seconds = seconds
        """The time after which the cause is expected to clear by itself."""


class Placer:
    def __init__(
        self, deps: SyncDependencies, state: SyncState, resolver: AddressResolver, reader: RevisionReader
    ) -> None:
        self._state, self._files = state, state.files
        self._deps, self._catalog, self._resolver, self._reader = deps, deps.catalog, resolver, reader

    async def put(
        self,
        file: TrackedFile,
        destination: Destination,
        source: Source,
        sha256: str,
        history: FileHistory,
        expected: Sequence[str],
    ) -> None:
        """Store `source` as the file's content. A file on disk is changed only if its hash is in `expected`."""
        entry = self._resolver.synced_entry(file.path)
        paths = {file.path, destination.path, entry.path if entry else file.path}
        # The new messages are listed as soon as they are read, which is before `_note_writer` can record their machine.
        if history.host and history.machine != self._state.local.machine:
            PULLS_IN_PROGRESS.update(dict.fromkeys(paths, (history.host, entry.summary.messages if entry else 0)))
        try:
            await self._put(file, entry, destination, source, sha256, history, expected)
        finally:
            for path in paths:
                PULLS_IN_PROGRESS.pop(path, None)

    async def _put(
        self,
        file: TrackedFile,
        entry: Entry | None,
        destination: Destination,
        source: Source,
        sha256: str,
        history: FileHistory,
        expected: Sequence[str],
    ) -> None:
        is_created, sent = False, sha256
        before = (entry.summary.messages, entry.other_machine) if entry else (0, None)
        if entry is not None and entry.on_disk:
            destination = destination._replace(path=entry.path, project=entry.summary.project)
            source, sha256, adaptation = await self._adapt(file, destination, source, sha256, history)
            with self._expecting(file, sha256, sent, adaptation):
                await self._update(entry, expected, source, sha256, history)
        elif file.is_unplaced and destination.may_place and self._deps.settings.mode != "observe":
            if not history.has_messages:  # The follower might not recognise it as a transcript, and skip it.
                await self.archive(file.path, source, history)
            source, sha256, adaptation = await self._adapt(file, destination, source, sha256, history)
            with self._expecting(file, sha256, sent, adaptation):
                await self._create(file, destination, source, history)
            self._files.drop(key_of(file.path))
            file.path, file.is_unplaced, is_created = destination.path, False, True
            identify_copies(file)
            if adaptation and (entry := self._resolver.synced_entry(file.path)):
                await self._drop_unadapted(entry, adaptation)
        else:
            entry = await self.archive(file.path, source, history)
            if file.is_unplaced:
                self._note_project(entry, destination.project if entry.path == destination.path else None, file.address)
                self._catalog.save(entry)
        if (entry := self._resolver.synced_entry(file.path)) is not None:
            hashes = [version.sha256 for version in entry.versions]
            file.seen = hashes if hashes[-1] == sha256 else hashes[:-1]  # A client may have added to it already.
            if hashes[-1] == sha256 and entry.kind is FileKind.TRANSCRIPT:
                self._note_writer(entry, history, *before)
            self._deps.bus.publish(EntryChanged(entry.key))
        self._files.put(key_of(file.path), file)
        if is_created and entry is not None and entry.is_main:
            await self._make_resumable(entry)

    def _note_writer(self, entry: Entry, history: FileHistory, messages_before: int, writer_before: str | None) -> None:
        """Record the machine that wrote last. Adding no message, as a client does when it exits, does not count."""
        host = None if history.machine == self._state.local.machine else history.host
        is_unchanged = entry.summary.messages == messages_before
        self._catalog.note_written_on(entry, writer_before if is_unchanged else host)
        self._catalog.save(entry)

    def note_branch(self, file: TrackedFile, address: Address) -> None:
        """Adopt the sender's git branch for a session that it wrote last, if the records name none."""
        entry = self._resolver.synced_entry(file.path)
        if entry and entry.other_machine and not entry.summary.branch and entry.seen_branch != address.git_branch:
            self._catalog.set_seen_branch(entry, address.git_branch)
            self._catalog.save(entry)
            self._deps.bus.publish(EntryChanged(entry.key))

    async def _adapt(
        self, file: TrackedFile, destination: Destination, source: Source, sha256: str, history: FileHistory
    ) -> tuple[Source, str, Adaptation | None]:
        """Return the bytes as the local client needs them, and their hash. This change is not pushed to the peers."""
        if self._deps.scope.kind_of(path := destination.path) is not FileKind.TRANSCRIPT:
            return source, sha256, None
        known = (each.last for each in (history, file.history) if each and each.revisions and not file.copy_of)
        revision = next((each for each in known if each.sha256 == sha256), None)
        local, adaptation = await self._localise(file, destination, source, revision)
        adapted = await to_thread.run_sync(renewed, path, local, self._mtime(path, history))
        if not (local.splices or adapted.splices):
            return source, sha256, None
        if adaptation and not adapted.splices:
            return adapted, adaptation.local.sha256, adaptation
        sha256 = await self._reader.hash_of(adapted, adapted.size)
        if file.copy_of:
            file.copy_hashes += (sha256,)
        elif not (local.only_appends and adapted.only_appends):
            # Keep the received bytes, so that the next append downloads only its own.
            await self.archive(
                self._resolver.as_received_path(path) or remote_version_path(path, AS_RECEIVED),
                source,
                history,
                FileKind.SIDE_FILE,
            )
        return adapted, sha256, None

    async def _localise(
        self, file: TrackedFile, destination: Destination, source: Source, revision: Revision | None
    ) -> tuple[Patched, Adaptation | None]:
        """Write this machine's folder into the records. Those already on the disk stay as they are, if possible."""
        localise, project = agent_of(destination.path).relocation.localise, destination.project
        splices = await to_thread.run_sync(localise, source, project, destination.project_there) if project else []
        if revision is None:
            return Patched(source, splices), None
        kept, start = tuple[Replacement, ...](), None
        if (old := self._revision_on_disk(file)) is not None and revision.extends(old):
            adapted = file.adaptation_of(old)
            if await self._reader.starts_with(source, revision.sha256, old.size, old.sha256):
                kept, start = adapted.replacements if adapted else (), file.as_local(old)
        new = [each for each in splices if not (old and start) or each.offset >= old.size]
        if not (kept or new):
            return Patched(source), None
        try:
            replacements = (*kept, *await to_thread.run_sync(lambda: list(replacements_in(source, new))))
        except UnicodeDecodeError:
            return Patched(source, splices), None
        local = local_bytes(source, replacements)
        sha256 = await self._reader.hash_of(
            local, local.size, start.size if start else 0, start.sha256 if start else ""
        )
        return local, Adaptation(revision, Revision.new(local.size, sha256), replacements)

    def _revision_on_disk(self, file: TrackedFile) -> Revision | None:
        entry = self._resolver.synced_entry(file.path)
        if not (file.history and entry and entry.on_disk and entry.current):
            return None
        return file.history.last if entry.current.sha256 == file.as_local(file.history.last).sha256 else None

    @contextmanager
    def _expecting(self, file: TrackedFile, sha256: str, sent: str, adaptation: Adaptation | None) -> Iterator[None]:
        """Record the adapted bytes' hash before the write, or after a kill they would look like a local change."""
        seen, adaptations = file.seen, file.adaptations
        if sha256 != sent:
            file.seen, file.adaptations = [*seen, sha256], [*adaptations, *filter(None, [adaptation])]
            self._state.save(file)
        try:
            yield
        except (OSError, RiffdError):
            file.seen, file.adaptations = seen, adaptations
            self._files.touch(key_of(file.path))
            raise
        if adaptation is not None:
            file.keep_adaptation(adaptation)

    async def _drop_unadapted(self, entry: Entry, adaptation: Adaptation) -> None:
        """Drop the version that waited in the archive, now that its bytes can be rebuilt from the placed file's."""
        async with self._deps.lock, self._deps.paused(entry.path):
            hashes = [version.sha256 for version in entry.versions[-2:]]
            if hashes != [adaptation.revision.sha256, adaptation.local.sha256] or self._deps.journal.of(entry.key):
                return
            waited, placed = entry.versions[-2:]
            if await to_thread.run_sync(self._catalog.is_intact, entry, placed):
                await to_thread.run_sync(durable.flush, self._catalog.path_of(entry, placed))
                self._deps.journal.record(Pruned(now(), ((entry.key, waited.number),), ()))
                self._catalog.drop_version(entry, waited)

    async def _make_resumable(self, main: Entry) -> None:
        """Make a new session resumable.

        Its client needs the sessions that it is based on, whatever their project, and the external records that point
        to it.
        """
        for base in bases_of(self._catalog, main):
            if (waiting := self._files.get(key_of(base.path))) is not None and waiting.is_unplaced:
                await self.place(waiting)
        with suppress(OSError, RiffdError):  # A rule keeps reporting the problem.
            if await to_thread.run_sync(needs_registration, main.path):
                await self._deps.change(main.path, lambda _: propose_registration, "sync")

    async def place(self, file: TrackedFile) -> None:
        """Write a file that has been waiting in the archive to the disk, if it now has a destination."""
        destination, entry = self._resolver.locate(file.address), self._resolver.synced_entry(file.path)
        if destination is None or not destination.may_place or entry is None or entry.on_disk or entry.current is None:
            return
        occupant = self._catalog.at(destination.path)
        if occupant is not None and occupant.sync_label != entry.sync_label:
            return  # Another copy of the file occupies that path.
        if self._deps.settings.mode != "observe" and not os.path.lexists(destination.path):
            history = FileHistory((), "", "", entry.modified_at, entry.mode)
            with self._catalog.open(entry, entry.current) as stored:
                await self.put(file, destination, stored, entry.current.sha256, history, ())

    def check_writable(self, entry: Entry | None) -> None:
        if entry is None or not entry.on_disk:
            return
        if self._deps.settings.mode == "observe":
            raise RetryLaterError("riffd is in observe mode")
        if any(change.key == entry.key for change in self._deps.journal.unfinished.values()):
            raise RetryLaterError("a repair of it is not finished")
        if (live := self._liveness(entry, fresh=False)) is not None:
            raise RetryLaterError(*live)

    def _liveness(self, entry: Entry, *, fresh: bool) -> tuple[str, float] | None:
        clients = self._deps.clients
        mains = [] if entry.is_main or is_shared(entry.path) else self._resolver.sessions_of(entry.conversation)
        for each in (entry, *mains):
            if (live := clients.why_live(each.path, each.summary, fresh=fresh)) is not None:
                return live.reason, live.seconds_left
        return None

    def _entry_for(self, path: str, kind: FileKind | None = None) -> Entry:
        if (entry := self._catalog.at(path)) is None:
            kind = kind or self._deps.scope.kind_of(path) or FileKind.SIDE_FILE
            entry = self._catalog.add(path, kind, self._deps.journal.erased_keys)
            self._catalog.note_not_on_disk(entry)
            self._catalog.set_home(entry, self._deps.scope.home)
        return entry

    async def archive(self, path: str, source: Source, history: FileHistory, kind: FileKind | None = None) -> Entry:
        """Archive `source` as the newest version of a file that is not on the disk."""
        async with self._deps.lock, self._deps.paused(path):
            self._check_not_forgotten(path)
            if os.path.lexists(path):
                raise ChangedError
            entry = self._entry_for(path, kind)
            try:
                summary = entry.summary
                if entry.kind is FileKind.TRANSCRIPT:
                    inspector = Inspector(entry.agent, ())
                    summary = await to_thread.run_sync(lambda: inspector.read(source).summarise(source))
                steps = self._catalog.update(entry, source, Appender(), summary.messages)
                # On cancellation, closing the generator truncates its frames at once, and not later.
                with closing(cast("Generator[None, None, None]", steps)):
                    for _ in steps:
                        await anyio.lowlevel.checkpoint()
                stamp = FileStamp(0, source.size, int(max(0, min(history.mtime, time.time())) * 1e9), 0)
                self._catalog.set_summary(entry, summary)
                self._catalog.note_archived_only(entry, stamp, history.mode & 0o777 | 0o600)
                await to_thread.run_sync(durable.flush, self._catalog.path_of(entry, entry.versions[-1]))
                self._catalog.save(entry, sync=True)
            finally:
                self._drop_if_empty(entry)
            self._deps.bus.publish(EntryChanged(entry.key))
        return entry

    def _check_not_forgotten(self, path: str) -> None:
        """Raise if the file is forgotten, because a forget may have arrived during the download."""
        self._deps.check_owner()
        if self._deps.journal.is_forgotten(path):
            raise ChangedError

    def _drop_if_empty(self, entry: Entry) -> None:
        if not entry.versions and not entry.on_disk:
            self._catalog.remove(entry.key)

    def _note_project(self, entry: Entry, here: str | None, address: Address) -> None:
        """Record the session's local project.

        Its records name the folder that it had on the machine that wrote them.
        """
        if entry.kind is FileKind.TRANSCRIPT and (project := here or address.project):
            summary = entry.summary
            self._catalog.note_relocated(entry, project, self._deps.scope.home if here else address.home)
            self._catalog.set_summary(entry, summary)
            self._catalog.set_checkout(entry, address.checkout or entry.checkout)

    async def _create(self, file: TrackedFile, destination: Destination, source: Source, history: FileHistory) -> None:
        """Write a file that has never been on this disk. Its entry, if it has one, moves to the destination."""
        async with self._deps.lock, self._deps.paused(destination.path):
            self._check_not_forgotten(destination.path)
            if os.path.lexists(destination.path):
                raise ChangedError
            if (waiting := self._resolver.synced_entry(file.path)) is not None:
                self._catalog.move(waiting, destination.path)
            entry = self._entry_for(destination.path)
            self._catalog.note_received(entry)
            try:
                self._note_project(entry, destination.project, file.address)
                if entry.versions:
                    self._catalog.save(entry, sync=True)
                if destination.project is not None:
                    entry.agent.projects.note_project(destination.path, destination.project)
                await to_thread.run_sync(
                    incoming.create, destination.path, source, self._mtime(destination.path, history)
                )
                # A rewind gives a file the mode of its backup.
                if entry.agent.projects.project_folder_of(destination.path) is None:
                    os.chmod(destination.path, history.mode & 0o777 | 0o600)
                await self._follow(entry)
            finally:
                self._drop_if_empty(entry)

    async def _update(
        self, entry: Entry, expected: Sequence[str], source: Source, sha256: str, history: FileHistory
    ) -> None:
        """Update a file on disk to `source`, if the hash of its newest version is still in `expected`."""
        path, deps = entry.path, self._deps

        def why_live() -> str | None:
            return live[0] if (live := self._liveness(entry, fresh=True)) else None

        try:
            if is_compressed(path):
                if entry.current and entry.current.sha256 == sha256:
                    return None
                await deps.change(path, lambda _: lambda _: None, "sync")  # An empty change unpacks the file.
                path = entry.path
            async with deps.lock, deps.paused(path):
                await deps.follow(path)
                self._check_not_forgotten(path)
                stamp, current = entry.stamp, entry.current
                is_there = entry.on_disk and self._catalog.at(path) is entry
                if not is_there or stamp is None or current is None or current.sha256 not in expected:
                    raise ChangedError
                if stamp.size not in (0, current.size):
                    raise RiffdError("its newest bytes could not be archived, so it is left as it is")
                if stamp.size and current.sha256 == sha256:
                    return None
                self.check_writable(entry)
                mtime = max(self._mtime(path, history), min(stamp.mtime_ns / 1e9, time.time()))
                # Any unfinished last line now belongs to the other machine.
                self._catalog.set_client_inode(entry, None)
                if not stamp.size or await self._reader.starts_with(source, sha256, current.size, current.sha256):
                    await to_thread.run_sync(incoming.append, path, stamp, source, mtime, why_live)
                    return await self._follow(entry)
                if entry.kind is not FileKind.TRANSCRIPT:
                    replace = partial(incoming.replace_side_file, self._catalog, entry, stamp, source, mtime, why_live)
                    await to_thread.run_sync(replace)
                    return await self._follow(entry)
            await deps.change(path, lambda _: partial(incoming.propose_rewrite, stamp, source), "sync")
            incoming.set_mtime(path, source.size, mtime)
            await self._follow(entry)
        except (LiveError, StillOpenError) as live:
            raise RetryLaterError(str(live)) from None

    async def _follow(self, entry: Entry) -> None:
        self._deps.clients.note_exit(entry.path)  # Sync's own recent write must not be mistaken for a live client.
        await self._deps.follow(entry.path)

    def _mtime(self, path: str, history: FileHistory) -> float:
        """Return the other machine's mtime, which keeps sessions in order.

        It is clamped, so that neither a wrong clock nor the agent's sweep of old files does harm.
        """
        oldest_safe = oldest_safe_mtime(agent := agent_of(path), self._deps.scope.watched_for(agent))
        return min(time.time(), max(history.mtime, oldest_safe, 0))
