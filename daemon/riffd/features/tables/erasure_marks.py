"""Records on a database server which erasure jobs have been applied to its rows.

The marks are in this data folder's `machine` row, so they are backed up and restored with the rows. If the journal has
a job without a mark, the server is behind. If the server has a mark without a job, the data folder is from a backup,
and would write the erased text again.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from riffd.features.tables.projection import Projection
from riffd.features.tables.rows import RowFactory
from riffd.storage.journal import Journal
from riffd.surreal.database import Database


class ErasureMark(Struct, frozen=True, omit_defaults=True):
    id: str
    """The id of a `forget` job, or of one step of a redaction."""
    job: str = ""
    is_forget: bool = False
    sessions: tuple[str, ...] = ()
    machines: tuple[str, ...] = ()
    """The other machines whose rows this machine has cleared for the job."""


class ErasureMarks:
    """One comparison of the server's marks with the journal."""

    def __init__(self, projection: Projection, stored: dict[str, list[ErasureMark]]) -> None:
        self._projection, self._stored = projection, stored
        self.own = {mark.id: mark for mark in stored.get(projection.rows.origin, ())}
        self.missed: dict[ErasureMark, set[str]] = {}
        """The marks of jobs that this data folder has not applied, each with the entries that it may cover."""
        journal, keys = projection.journal, [entry.key for entry in projection.catalog.sessions()]
        for origin, marks in stored.items():
            if unknown := [mark for mark in marks if self._is_missed(journal, origin, mark)]:
                rows = RowFactory("", origin, False)  # A copy of a data folder has a new origin, and the same entries.
                by_session = {rows.session_key(key): key for key in keys}
                self.missed |= {
                    m: found for m in unknown if (found := {by_session[s] for s in m.sessions if s in by_session})
                }

    @classmethod
    async def read(cls, database: Database, projection: Projection) -> "ErasureMarks":
        found = [] if database.is_embedded else await database.select(_SELECT)
        return cls(projection, dict(msgspec.convert(found, list[tuple[str, list[ErasureMark]]])))

    def _is_missed(self, journal: Journal, origin: str, mark: ErasureMark) -> bool:
        if mark.id in journal.redactions or ((state := journal.jobs.get(mark.job)) is not None and state.is_applied):
            return False
        return origin == self._projection.rows.origin or (
            bool(mark.job) and not mark.is_forget and mark.id not in self.own
        )

    def accept_repeated_redactions(self) -> None:
        """Accepts each new local redaction as a repeat of the missed one whose sessions overlap with it most.

        Without sync, nothing tells which secret a mark refers to.
        """
        journal, marked_ids = self._projection.journal, {mark.id for marks in self._stored.values() for mark in marks}
        for redaction in (redaction for redaction in journal.redactions.values() if redaction.id not in marked_ids):
            state = journal.jobs.get(journal.job_of_redaction.get(redaction.id, ""))
            open_marks = [m for m in self.missed if not m.is_forget and journal.jobs.get(m.job) is None]
            best = max(open_marks, key=lambda mark: len(self.missed[mark].intersection(redaction.keys)), default=None)
            if (
                best
                and state
                and not state.job.host
                and (self.missed[best].intersection(redaction.keys) or not redaction.keys)
            ):
                for mark in (each for each in open_marks if each is best or (best.job and each.job == best.job)):
                    del self.missed[mark]
                    self.own[mark.id] = replace(mark, sessions=())

    def add_journal_jobs(self) -> None:
        """Adds a mark for every job in the journal. Call it only after all of them were applied to the rows."""
        journal, key_of = self._projection.journal, self._projection.rows.session_key
        for redaction in journal.redactions.values():
            mark = ErasureMark(
                redaction.id, journal.job_of_redaction.get(redaction.id, ""), False, tuple(map(key_of, redaction.keys))
            )
            self.own.setdefault(redaction.id, mark)
        for state in (state for state in journal.jobs if state.forgets):
            self.own.setdefault(
                state.job.id, ErasureMark(state.job.id, state.job.id, True, tuple(map(key_of, state.keys)))
            )

    def cleared_machines(self, job_id: str) -> tuple[str, ...]:
        return self.own.get(job_id, ErasureMark(job_id)).machines

    def note_cleared(self, job_id: str, machines: tuple[str, ...]) -> None:
        mark = self.own.get(job_id, ErasureMark(job_id))
        self.own[job_id] = replace(mark, machines=(*mark.machines, *machines))

    def as_field(self) -> dict[str, object]:
        return {"erasures": msgspec.json.decode(msgspec.json.encode(list(self.own.values())))} if self.own else {}


_SELECT = "SELECT VALUE [origin, erasures] FROM machine WHERE erasures"
