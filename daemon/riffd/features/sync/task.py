"""The daemon's entry point to sync. Sync is off, and costs nothing, until the data folder has a key."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import anyio.lowlevel
from loguru import logger

from riffd.base import durable
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.logs import explain
from riffd.features.erase.peers import JobRunner, Peers
from riffd.features.sync.dependencies import SyncDependencies
from riffd.ingest.liveness import MAX_QUIET_WAIT_SECONDS
from riffd.storage.bus import Subscription
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.jobs import Machine
from riffd.storage.redaction_jobs import RedactionJob
from riffd.surreal.database import Database

if TYPE_CHECKING:
    from riffd.features.sync.key import Key
    from riffd.features.sync.member import Member

_SUBJECT = "sync"
_GATHER_SECONDS = 0.15
_MAX_RETRY_SECONDS = 5
_NEEDS_A_SERVER = "sync needs a SurrealDB server that all machines reach: set `url` under [database] (see docs/sync.md)"


class Sync(Peers):
    def __init__(self, deps: SyncDependencies, data_folder: Path, origin: str) -> None:
        super().__init__()
        self.deps = deps
        # Sync has its own connection, so that neither an initial load of the tables nor a user's query delays it.
        self.database = Database(deps.settings.database, data_folder / "store", origin)
        self._folder, self._origin = data_folder / "sync", origin
        self._key_path = self._folder / "key"
        self.is_on = self._key_path.exists()
        self._member: Member | None = None
        self._events: Subscription[EntryChanged] | None = None
        self._switched = anyio.Event()

    @classmethod
    def build(cls, app: App) -> Self:
        data = app.get(DataFolder)
        app.resources.push_async_callback((sync := cls(app.get(SyncDependencies), data.path, data.origin)).close)
        return sync

    @property
    def problem(self) -> str | None:
        return self.deps.problems.current.get(_SUBJECT)

    def problems_with_files(self) -> list[str]:
        """Return the problems with single files or other machines, which do not stop the rest of sync."""
        problems = self.deps.problems.current.items()
        return [
            f"{subject}: {text}" for subject, text in problems if subject.startswith(_SUBJECT) and subject != _SUBJECT
        ]

    def pulse(self) -> object:
        """Return a value that changes whenever the dashboard's sync section does."""
        return self._member and self._member.pulse

    def key(self) -> "Key":
        from riffd.features.sync.key import Key

        if not self.is_on:
            raise RiffdError("sync is off; `riffd sync init` starts a group, and `riffd sync join` enters one")
        try:
            return Key.parse(self._key_path.read_text(errors="replace"))
        except (RiffdError, FileNotFoundError):
            raise RiffdError(
                f"the key in {self._key_path} is damaged or gone; `riffd sync join` takes it again"
            ) from None

    @property
    def member(self) -> "Member":
        """The member, with all local changes so far in its outbox. This raises if no server is configured."""
        member = self._opened
        self._require_server()
        return member

    @property
    def _opened(self) -> "Member":
        """The member, for work that needs no server."""
        if self._member is None:
            self._member = self._open()
        self._events = self._events or self.deps.bus.subscribe(EntryChanged)
        self._member.outbox.note_changed(self._events.take_keys(self.deps.catalog.entries))
        return self._member

    def _open(self) -> "Member":
        from riffd.features.sync.member import Member
        from riffd.features.sync.state import DamagedStateError, SyncState

        key, path = self.key(), self._folder / "state.sqlite"
        try:
            state = SyncState(path)
        except DamagedStateError as error:
            logger.warning("sync: {}, so this machine joins again under a new id", error)
            self._remove_state()
            state = SyncState(path)
        try:
            return Member(self.deps, state, self.database, key, self._folder, self._origin)
        except BaseException:
            state.close()
            raise

    def _require_server(self) -> None:
        if self.database.is_embedded:
            raise RiffdError(_NEEDS_A_SERVER)

    def _close_member(self) -> None:
        if self._member is not None:
            self._member.state.close()
        self._member = None

    async def close(self) -> None:
        self._close_member()
        await self.database.close()

    def skip_reason(self, entry: Entry) -> str | None:
        with suppress(RiffdError, OSError):  # The next round reports the error, and repairs continue meanwhile.
            return self.member.skip_reason(entry) if self.is_on else None
        return None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.deps.problems.report(_SUBJECT, explain(error))
        else:
            if self.deps.problems.clear(_SUBJECT):
                logger.info("sync goes on")

    @property
    def _poll_seconds(self) -> float:
        """Polling is most of an idle machine's cost, so it is fast only while a client runs on another machine."""
        expects_changes = self._member is not None and any(
            peer.status.open for peer in self._member.state.peers.values()
        )
        return self.deps.settings.sync.poll_seconds * (1 if expects_changes else 2)

    async def run(self, jobs: JobRunner) -> None:
        retry_seconds = _GATHER_SECONDS
        while True:
            if not self.is_on:
                await self._switched.wait()
                self._switched = anyio.Event()
                continue
            is_busy = False
            async with self.lock:
                with self._reporting():
                    if self.is_on:
                        await self.member.round(
                            jobs,
                        )
                        is_busy = self.member.is_busy
            retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS) if self.problem else _GATHER_SECONDS
            if self.problem or self._events is None:
                await anyio.sleep(retry_seconds)
            elif not is_busy:
                started = time.monotonic()
                await self._events.wait(seconds := self._poll_seconds)
                if time.monotonic() - started < seconds:
                    await anyio.sleep(_GATHER_SECONDS)

    async def catch_up(self, jobs: JobRunner, *, again: bool = False) -> None:
        """Push and pull everything that is pending, and wait for recently written files to go quiet.

        With `again`, this runs only if there are new local changes and sync has no problem.
        """
        if self.is_on and not (again and (self.problem or not self.member.outbox.has_changes)):
            async with self.lock:
                with self._reporting():
                    await self._catch_up(jobs)

    async def send_last_changes(self, jobs: JobRunner) -> bool | None:
        """Push after an erasure job or at shutdown.

        Return whether the server has the changes, or None if sync is off.
        """
        if not self.is_on:
            return None
        if self.problem is None:
            async with self.lock:
                with self._reporting():
                    await self.member.round(jobs, pulls=False)
        return self.problem is None

    async def _catch_up(self, jobs: JobRunner) -> None:
        deadline = time.monotonic() + min(self.deps.settings.quiet_seconds, MAX_QUIET_WAIT_SECONDS) + 1
        await self.member.round(jobs, retry_all=True)
        while True:
            member = self.member
            soon = [
                due.retry_at for due in member.inbox.due.values() if due.clears_by_itself and due.retry_at < deadline
            ]
            untried = any(due.reason is None for due in member.inbox.due.values())
            if not (member.outbox.has_changes or untried or soon):
                return
            if not (member.outbox.has_changes or untried):
                await anyio.sleep(min(soon) - time.monotonic())
            await member.round(jobs, skip_throttle=True)

    def revision_sizes(self, path: str) -> set[int]:
        return self._opened.erasures.histories.revision_sizes(path) if self.is_on else set()

    async def note_redaction(self, redaction: RedactionJob, left: list[str]) -> None:
        """Update the sync histories after a redaction. The caller holds the lock."""
        if self.is_on:
            await self._opened.erasures.histories.update(redaction, left)
        elif redaction.keys:  # The state that is left from when sync was on contains the old hashes.
            self._remove_state()

    def _remove_state(self) -> None:
        for name in ("state.sqlite-wal", "state.sqlite"):
            durable.remove(self._folder / name)

    def machines(self) -> tuple[Machine, ...]:
        """Return the other machines that may hold copies of this machine's sessions."""
        with suppress(RiffdError, OSError):  # A job still learns of the machines in its first round.
            return self._opened.group.machines() if self.is_on else ()
        return ()

    async def pull(self, jobs: JobRunner, paths: Iterable[str] = ()) -> bool:
        """Before a job, apply the other machines' jobs and pull changes to these files.

        Return whether any was pulled.
        """
        if self.is_on and self.problem is None:
            async with self.lock:
                with self._reporting():
                    return await self.member.pull(jobs, paths)
        return False

    async def poll(self) -> None:
        """Refresh the status without pulling anything, for a command that runs without a daemon."""
        async with self.lock:
            with self._reporting():
                await self.member.poll()
                self.member.inbox.check_pending()

    async def init(self) -> "Key":
        from riffd.features.sync.key import Key

        async with self.lock:
            if self.is_on:
                raise RiffdError(
                    "sync is already on; `riffd sync key` shows the key, and `riffd sync rekey` replaces it"
                )
            await self._statuses_of(key := Key.new())
            await self._enter(key)
        return key

    async def join(self, text: str) -> None:
        from riffd.features.sync.key import Key
        from riffd.features.sync.notes import PeerStatus

        async with self.lock:
            statuses = await self._statuses_of(key := Key.parse(text))
            if not statuses:
                raise RiffdError(
                    f"no machine uses that key on {self.database.address}, in the namespace and database of the "
                    "settings; check that [database] is the same on both machines, and that the key is the current one"
                )
            if any(isinstance(status, PeerStatus) and status.replaced_key for status in statuses):
                raise RiffdError("that key has been replaced; `riffd sync key` shows the new one where that was done")
            await self._enter(key)

    async def _statuses_of(self, key: "Key") -> list[object]:
        from riffd.features.sync.relay import Relay

        self._require_server()
        return [row.status for row in (await Relay(self.database, key).statuses())[0].values()]

    async def _enter(self, key: "Key") -> None:
        durable.make_private_folder(self._folder)
        durable.write_durably(self._key_path, [f"{key.text}\n".encode()])
        self._close_member()
        self.is_on = True
        self._switched.set()
        with self._reporting():
            await self.member.announce_join()

    async def rekey(self, jobs: JobRunner) -> "Key":
        """Replace the key. Everything is pulled first, because the old key's rows are erased."""
        from riffd.features.sync.group import KeyReplacedError
        from riffd.features.sync.key import Key

        async with self.lock:
            member = self.member
            with suppress(KeyReplacedError):
                await self._catch_up(jobs)
            await member.repost_received_notes()
            await member.close_group()
            await self._enter(key := Key.new())
            with self._reporting():
                await self._catch_up(jobs)
        return key

    async def leave(self, jobs: JobRunner) -> bool:
        """Leave the group. Return whether the other machines could be told."""
        async with self.lock:
            if not self.is_on:
                self.key()
            is_told = False
            with suppress(RiffdError):
                member = self.member
                with suppress(RiffdError):
                    await self._catch_up(jobs)
                    await member.announce_leave()
                    is_told = True
                member.state.local.group = ""
                member.state.commit()
            self._close_member()
            durable.remove(self._key_path)
            self.is_on = False
            for subject in [each for each in self.deps.problems.current if each.startswith(_SUBJECT)]:
                self.deps.problems.clear(subject)
            for entry in self.deps.catalog.sessions():
                if entry.issues:  # Its repair may have been left to another machine.
                    self.deps.bus.publish(EntryChanged(entry.key))
        return is_told
