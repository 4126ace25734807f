"""Processes erasure jobs at the start of every sync round, before anything is pushed or pulled."""

from riffd.base.logs import explain
from riffd.features.erase.peers import JobRunner
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.forgetting import Forgetter
from riffd.features.sync.group import Group
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.migrations import move_jobs_to_the_journal
from riffd.features.sync.notes import ForgetNote, RedactNote
from riffd.features.sync.redacting import RedactedHistories
from riffd.features.sync.redaction_exchange import RedactionExchange
from riffd.features.sync.relay import Relay
from riffd.features.sync.resolver import AddressResolver
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import JobTarget, Visited
from riffd.surreal.rpc import DatabaseError


class Erasures:
    def __init__(
        self,
        deps: SyncDependencies,
        state: SyncState,
        group: Group,
        resolver: AddressResolver,
        reader: RevisionReader,
        sender: Sender,
        relay: Relay,
    ) -> None:
        self._deps, self._state, self._group, self._journal = deps, state, group, deps.journal
        self._reader, self._sender, self._relay = reader, sender, relay
        move_jobs_to_the_journal(state, deps.journal)
        self.notes = notes = JobNotes(deps, state, group)
        self.histories = RedactedHistories(deps, state, group, resolver, reader, sender, notes)
        self._forgetter = Forgetter(deps, state, group, resolver, notes)
        self._redactions = RedactionExchange(deps, state, resolver, relay, notes)
        self._seen: object = None
        self._swept: dict[str, set[str]] = {}
        """The streams of which the relay is known to have no unerased chunks, by job id."""
        self._rollbacks = 0
        self._hold_back()

    @property
    def _shared(self) -> list[JobState]:
        return [state for state in self._journal.jobs if state.job.is_shared]

    def _fingerprint(self) -> object:
        peers = [(peer.has_read, peer.status.has_left) for peer in self._state.peers.values()]
        return (
            self._journal.chain.head,
            len(self._journal.redaction_jobs),
            peers,
            set(self._group.incomplete_peers),
            self._group.rollbacks,
        )

    def invalidate_sweeps(self, streams: set[str]) -> None:
        """Sweep these streams again.

        A machine could not read them, so the server may have been restored from a backup.
        """
        for swept in self._swept.values():
            if swept & streams:
                swept -= streams
                self._seen = None

    async def process(self, jobs: JobRunner) -> bool:
        """Receive, apply and announce the jobs. Return False if nothing has changed since the last call."""
        if self._seen == self._fingerprint():
            return False
        for job_id in self.notes.job_ids:
            await self._receive(jobs, job_id)
        self._record_confirmations()
        await jobs.advance(tables=False)
        self._record_confirmations()
        await self._forgetter.announce(jobs, [state for state in self._shared if state.job.kind == "forget"])
        withdrawn = set[str]()
        for state in self._shared:
            if state.job.kind != "forget":
                withdrawn |= self._redactions.announce(state)
        await jobs.advance(tables=False)
        self._hold_back()
        self._sender.post_pulled_histories(withdrawn)
        self._state.commit()
        await self._clear_relay()
        self._seen = self._fingerprint()
        return True

    async def _receive(self, jobs: JobRunner, job_id: str) -> None:
        notes, subject = list(self.notes.received(job_id).values()), f"sync, erasure job {job_id}"
        try:
            if forgets := [note for note in notes if isinstance(note, ForgetNote)]:
                await self._forgetter.receive(jobs, forgets)
            elif redactions := [note for note in notes if isinstance(note, RedactNote)]:
                await self._redactions.receive(redactions)
            self._deps.problems.clear(subject)
        except (OSError, DatabaseError):
            raise
        except Exception as error:
            self._deps.problems.report(subject, explain(error))

    def _record_confirmations(self) -> None:
        for state in self._shared:
            self.notes.record_confirmations(state)

    def _hold_back(self) -> None:
        journal, entries = self._journal, self._deps.catalog.entries
        paths = [path for redaction in journal.redaction_jobs for path in redaction.waiting]
        for state in self._shared:
            subject = f"sync, {state.job.kind} {state.job.id}"
            if state.deferred is None:
                self._deps.problems.clear(subject)
            else:
                self._deps.problems.report(subject, state.deferred.reason)
                paths += [*state.deferred.paths, *(entries[key].path for key in state.deferred.keys if key in entries)]
        self._sender.held_back = set(map(self.histories.key_of, paths))
        redactions = {state.job.id: state for state in self._shared if state.job.kind == "redact"}
        self._relay.redactions = [each for each, state in redactions.items() if state.is_applied or state.was_searched]
        # A text that some machine found too common to be a secret may still be synced.
        declined = {each for each, s in redactions.items() if any(v.is_done and v.note for v in s.visits.values())}
        self._reader.blocked_secrets = [
            redaction.secret for redaction in journal.redaction_jobs if redaction.id not in declined
        ]

    async def _clear_relay(self) -> None:
        """Erase the jobs' data from the relay.

        Each chunk lists the redactions applied to it, so later chunks are spared.
        """
        if streams := self._state.local.to_erase:
            self._group.cancel_resend(streams)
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
        """Record that the jobs have cleared the relay. Call this once the notes that `process` posted are published."""
        for state in self._shared:
            if not (state.deferred or state.is_done(JobTarget.RELAY)):
                self._journal.record(Visited(state.job.id, (JobTarget.RELAY,)))
