"""The daemon's entry point to sync. Sync is off, and costs nothing, until the data folder has a key."""

import random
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
from riffd.storage.events import EntryChanged, Event
from riffd.storage.jobs import Machine
from riffd.storage.redaction_jobs import RedactionJob

if TYPE_CHECKING:
    from riffd.features.sync.key import Key
    from riffd.features.sync.member import Member
    from riffd.features.sync.transport import RelayTransport, Route

_SUBJECT = "sync"
_GATHER_SECONDS = 0.15


class Sync(Peers):
    def __init__(self, deps: SyncDependencies, data_folder: Path, origin: str) -> None:
        super().__init__()
        self.deps, self.data_folder, self.origin = deps, data_folder, origin
        self.membership_lock = anyio.Lock()
        """A host holds this while it decides on its group, so that machines which connect at once get the same key."""
        self._folder = data_folder / "sync"
        self._key_path = self._folder / "key"
        self.is_on = self._key_path.exists()
        self._member: Member | None = None
        self._transport: RelayTransport | None = None
        self._events: Subscription[EntryChanged] | None = None
        self._switched = anyio.Event()
        """Set when this machine enters a group."""
        self._woken = anyio.Event()
        """Set when a file or the relay has changed since the round began."""
        self._has_local_changes = self._has_failed_before_setup = False

    @classmethod
    def build(cls, app: App) -> Self:
        data = app.get(DataFolder)
        app.resources.push_async_callback((sync := cls(app.get(SyncDependencies), data.path, data.origin)).close)
        return sync

    @property
    def transport(self) -> "RelayTransport":
        if self._transport is None:
            from riffd.features.sync.transport import open_transport

            self._transport = open_transport(self.deps.settings, self.data_folder, self.origin, self._wake)
        return self._transport

    @property
    def error(self) -> str | None:
        return self.deps.problems.current.get(_SUBJECT)

    @property
    def problem(self) -> str | None:
        """Why the last attempt to reach the relay failed, if it did."""
        return self.error or (self.setup_step if self._has_failed_before_setup else None)

    @property
    def setup_step(self) -> str | None:
        """What the user has to do if this data folder came from another machine, without that machine's settings."""
        from riffd.features.sync.transport import setup_step

        return setup_step(self.transport, self.data_folder, self.origin) if self.is_on else None

    def problems_with_files(self) -> list[str]:
        """Return the problems with single files or other machines, which do not stop the rest of sync."""
        problems = self.deps.problems.current.items()
        return [
            f"{subject}: {text}" for subject, text in problems if subject.startswith(_SUBJECT) and subject != _SUBJECT
        ]

    def pulse(self) -> object:
        """Return a value that changes whenever the dashboard's sync section does."""
        return self._member and self._member.pulse, self._has_failed_before_setup

    def key(self) -> "Key":
        from riffd.features.sync.key import Key

        if not self.is_on:
            raise RiffdError("sync is off; `riffd sync connect HOST` turns it on, or `riffd sync init` with a server")
        try:
            return Key.parse(self._key_path.read_text(errors="replace"))
        except (RiffdError, FileNotFoundError):
            raise RiffdError(
                f"the key in {self._key_path} is damaged or gone; connect again, or run `riffd sync join`"
            ) from None

    @property
    def member(self) -> "Member":
        """The member, with all local changes so far in its outbox. This raises if there is no relay."""
        member = self._opened
        self._require_relay()
        return member

    @property
    def _opened(self) -> "Member":
        """The member, for work that needs no relay."""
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
            return Member(self.deps, state, self.transport, key, self._folder, self.origin)
        except BaseException:
            state.close()
            raise

    def _require_relay(self) -> None:
        from riffd.features.sync.transport import NoTransport

        if isinstance(self.transport, NoTransport):
            raise RiffdError(self.transport.reason)

    def _close_member(self) -> None:
        if self._member is not None:
            self._member.state.close()
        self._member = None

    async def close(self) -> None:
        """Close the state and the connection. Their next use opens them again."""
        self._close_member()
        transport, self._transport = self._transport, None
        if transport is not None:
            await transport.close()

    def skip_reason(self, entry: Entry) -> str | None:
        with suppress(RiffdError, OSError):  # The next round reports the error, and repairs continue meanwhile.
            return self.member.skip_reason(entry) if self.is_on else None
        return None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (step := self.setup_step) is None:
                self.deps.problems.report(_SUBJECT, explain(error))
            elif not self._has_failed_before_setup:
                self._has_failed_before_setup = True
                logger.warning("{}", step)
        else:
            self._has_failed_before_setup = False
            if self.deps.problems.clear(_SUBJECT):
                logger.info("sync has resumed")

    @property
    def _seconds_to_next_round(self) -> float:
        """A server has to be polled, which is most of an idle machine's cost.

        So rounds are frequent only while a client runs on another machine, or when a pull is about to become possible.
        """
        if (member := self._member) is None:
            return self.deps.settings.sync.poll_seconds
        expects_changes = any(peer.status.open for peer in member.state.peers.values())
        waits = [due.retry_at - time.monotonic() for due in member.inbox.due.values() if due.clears_by_itself]
        return min([self.deps.settings.sync.poll_seconds * (1 if expects_changes else 2), *waits])

    def _wake(self) -> None:
        self._woken.set()

    def _note_event(self, event: Event) -> None:
        if self.is_on and isinstance(event, EntryChanged):
            self._has_local_changes = True
            self._wake()

    async def run(self, jobs: JobRunner) -> None:
        self.deps.bus.listen(self._note_event)
        failures = 0
        while True:
            if self._switched.is_set():
                self._switched, failures = anyio.Event(), 0
            if not self.is_on:
                await self._switched.wait()
                continue
            is_busy = await self._run_round(jobs, has_failed=failures > 0)
            failures = failures + 1 if self.problem else 0
            if failures:  # The jitter keeps the machines of a group from reconnecting all at once.
                with anyio.move_on_after(self.transport.retry_seconds(failures) * random.uniform(0.8, 1)):
                    await self._switched.wait()
            elif not is_busy:
                with anyio.move_on_after(self._seconds_to_next_round):
                    await self._woken.wait()
                if self._has_local_changes:
                    await anyio.sleep(_GATHER_SECONDS)

    async def _run_round(self, jobs: JobRunner, *, has_failed: bool) -> bool:
        """Return whether another round is due at once."""
        async with self.lock:
            self._woken, self._has_local_changes = anyio.Event(), False
            polls = self.transport.take_news() or has_failed or self.problem is not None
            with self._reporting():
                if self.is_on:
                    await self.member.round(jobs, polls=polls)
                    return self.member.is_busy
        return False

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

    def has_left_machine(self, path: str, size: int) -> bool:
        with suppress(RiffdError, OSError):
            return self.is_on and self._opened.erasures.histories.is_on_relay(path, size)
        return False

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
            await self._forget_route()
            await self._statuses_of(key := Key.new())
            await self._enter(key)
        return key

    async def join(self, text: str) -> None:
        from riffd.features.sync.key import Key
        from riffd.features.sync.notes import PeerStatus

        async with self.lock:
            if not self.is_on:
                await self._forget_route()
            statuses = await self._statuses_of(key := Key.parse(text))
            if not statuses:
                raise RiffdError(
                    f"no machine uses that key on {self.transport.address}, in the namespace and database of the "
                    "settings; check that both machines have the same relay, and that the key is the current one"
                )
            if any(isinstance(status, PeerStatus) and status.replaced_key for status in statuses):
                raise RiffdError("that key has been replaced; `riffd sync key` shows the new one where that was done")
            await self._enter(key)

    async def _statuses_of(self, key: "Key") -> list[object]:
        from riffd.features.sync.relay import Relay

        self._require_relay()
        return [row.status for row in (await Relay(self.transport, key).statuses())[0].values()]

    async def enter_through(self, route: "Route", key: "Key") -> None:
        """Enter a group whose relay is on an SSH host, which may be this machine."""
        from riffd.features.sync.transport import write_route

        async with self.lock:
            durable.make_private_folder(self._folder)
            write_route(self.data_folder, route, self.origin)
            await self.close()
            await self._enter(key)
            if self.problem is not None:
                raise RiffdError(self.problem)

    async def _forget_route(self) -> None:
        from riffd.features.sync.transport import remove_route

        if remove_route(self.data_folder):
            await self.close()

    async def _enter(self, key: "Key") -> None:
        durable.make_private_folder(self._folder)
        durable.write_durably(self._key_path, [f"{key.text}\n".encode()])
        self._close_member()
        self.is_on = True
        self._switched.set()
        self._wake()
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
            await self._forget_route()
            for subject in [each for each in self.deps.problems.current if each.startswith(_SUBJECT)]:
                self.deps.problems.clear(subject)
            for entry in self.deps.catalog.sessions():
                if entry.issues:  # Its repair may have been left to another machine.
                    self.deps.bus.publish(EntryChanged(entry.key))
        return is_told
