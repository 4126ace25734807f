"""Sync's visit to the erasure jobs. It comes first in every round, before anything is sent or taken."""

from riffd.base.logs import explain
from riffd.features.erase.peers import JobRunner
from riffd.features.sync.contents import Contents
from riffd.features.sync.forgetting import Forgetter
from riffd.features.sync.group import Group
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.migrations import move_jobs_to_the_journal
from riffd.features.sync.notes import Forget, Redact
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Places
from riffd.features.sync.redacting import RedactedHistories
from riffd.features.sync.redaction_exchange import RedactionExchange
from riffd.features.sync.relay import Relay
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import JobTarget, Visited
from riffd.surreal.rpc import DatabaseError


class Erasures:
    def __init__(
        self,
        parts: Parts,
        state: SyncState,
        group: Group,
        places: Places,
        contents: Contents,
        sender: Sender,
        relay: Relay,
    ) -> None:
        self._parts, self._state, self._group, self._journal = parts, state, group, parts.journal
        self._contents, self._sender, self._relay = contents, sender, relay
        move_jobs_to_the_journal(state, parts.journal)
        self.notes = notes = JobNotes(parts, state, group)
        self.histories = RedactedHistories(parts, state, group, places, contents, sender, notes)
        self._forgetter = Forgetter(parts, state, group, places, notes)
        self._redactions = RedactionExchange(parts, state, places, relay, notes)
        self._seen: object = None
        self._swept: dict[str, set[str]] = {}
        """By job, the streams that the relay is known to have no old pieces of."""
        self._rollbacks = 0
        self._hold_back()

    @property
    def _shared(self) -> list[JobState]:
        return [state for state in self._journal.jobs if state.job.is_shared]

    def _news(self) -> object:
        peers = [(peer.has_read, peer.card.has_left) for peer in self._state.peers.values()]
        return (
            self._journal.chain.head,
            len(self._journal.redaction_jobs),
            peers,
            set(self._group.doubted),
            self._group.rollbacks,
        )

    def distrust_relay(self, streams: set[str]) -> None:
        """A machine could not read these streams, which a server that was restored from a backup would explain."""
        for swept in self._swept.values():
            if swept & streams:
                swept -= streams
                self._seen = None

    async def process(self, jobs: JobRunner) -> bool:
        """Returns whether there was news."""
        if self._seen == self._news():
            return False
        for job_id in self.notes.job_ids:
            await self._receive(jobs, job_id)
        self._record_confirmations()
        await jobs.advance(tables=False)
        self._record_confirmations()
        withdrawn = set[str]()
        for state in self._shared:
            if state.job.kind == "forget":
                await self._forgetter.announce(jobs, state)
            else:
                withdrawn |= self._redactions.announce(state)
        await jobs.advance(tables=False)
        self._hold_back()
        self._sender.post_taken_histories(withdrawn)
        self._state.commit()
        await self._clear_relay()
        self._seen = self._news()
        return True

    async def _receive(self, jobs: JobRunner, job_id: str) -> None:
        notes, subject = list(self.notes.received(job_id).values()), f"sync, erasure job {job_id}"
        try:
            if forgets := [note for note in notes if isinstance(note, Forget)]:
                await self._forgetter.receive(jobs, forgets)
            elif redactions := [note for note in notes if isinstance(note, Redact)]:
                await self._redactions.receive(redactions)
            self._parts.problems.clear(subject)
        except (OSError, DatabaseError):
            raise
        except Exception as error:
            self._parts.problems.report(subject, explain(error))

    def _record_confirmations(self) -> None:
        for state in self._shared:
            self.notes.record_confirmations(state)

    def _hold_back(self) -> None:
        journal, entries = self._journal, self._parts.catalog.entries
        paths = [path for order in journal.redaction_jobs for path in order.waiting]
        for state in self._shared:
            subject = f"sync, {state.job.kind} {state.job.id}"
            if state.deferred is None:
                self._parts.problems.clear(subject)
            else:
                self._parts.problems.report(subject, state.deferred.reason)
                paths += [*state.deferred.paths, *(entries[key].path for key in state.deferred.keys if key in entries)]
        self._sender.held_back = set(map(self.histories.key_of, paths))
        redactions = {state.job.id: state for state in self._shared if state.job.kind == "redact"}
        self._relay.redactions = [each for each, state in redactions.items() if state.is_applied or state.was_searched]
        # A text that some machine has found too common to be a secret may go on travelling.
        declined = {each for each, s in redactions.items() if any(v.is_done and v.note for v in s.visits.values())}
        self._contents.unwanted = [order.secret for order in journal.redaction_jobs if order.id not in declined]

    async def _clear_relay(self) -> None:
        """A piece names the redactions that it has been through, so none that was sent afterwards is erased."""
        if streams := self._state.own.to_erase:
            self._group.stop_asking(streams)
            await self._relay.erase_streams(streams)
            streams.clear()
        if self._rollbacks != self._group.rollbacks:
            self._swept, self._rollbacks = {}, self._group.rollbacks
        applied = [state.job.id for state in self._shared if state.is_applied]
        due = {each: self.notes.streams(each) - self._swept.get(each, set()) for each in applied}
        if any(due.values()):
            self._sender.send_again(await self._relay.erase_from_before(due))
            for job_id, swept in due.items():
                self._swept.setdefault(job_id, set()).update(swept)
        await self._redactions.erase_released_secrets()

    def record_relay_visits(self) -> None:
        """Call it once the notes that `process` posted have been published."""
        for state in self._shared:
            if not (state.deferred or state.is_done(JobTarget.RELAY)):
                self._journal.record(Visited(state.job.id, (JobTarget.RELAY,)))
