"""The audit trail: an append-only file of hash-chained entries. It holds no conversation text."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from riffd.base.app import App
from riffd.base.dictionaries import SharedDict
from riffd.base.errors import RiffdError
from riffd.base.source import is_append
from riffd.storage.chain import FORMAT, ChainLine, HashChain
from riffd.storage.data_folder import DamageLog, DataFolder
from riffd.storage.job_ledger import JobLedger
from riffd.storage.jobs import Deferred, Job, Visited
from riffd.storage.redaction_jobs import RedactionJobs
from riffd.storage.tombstones import Forgotten, Tombstones
from riffd.transcript.external import ExternalEdit
from riffd.transcript.issues import Issue, Operation

PARTLY_COPIED, RESTORED = "partly_copied", "restored"
"""Topics of notes about the data folder, which `editing/restored_folder.py` records."""
_BOOKKEEPING_RULES = {"base", "move", "place", "sync"}


class Content(Struct, frozen=True):
    size: int
    sha256: str


class Change(Struct, frozen=True, tag="change"):
    """A repair or an undo, recorded before it happens."""

    id: str
    kind: Literal["repair", "undo"]
    actor: str
    at: datetime
    path: str
    key: str
    version: int
    """The archived version of entry `key` that starts with the original."""
    before: Content
    after: Content
    mtime_ns: int
    splices: tuple[tuple[int, int, int], ...]
    """Each splice's offset, bytes removed and bytes inserted. The inserted bytes are stored in the archive."""
    issues: tuple[Issue, ...]
    messages_back: int = 0
    undoes: str | None = None
    moved: tuple[str, str] | None = None
    """The old and the new working directory, if the change only records a move for the client."""
    outside: tuple[ExternalEdit, ...] = ()
    """The accompanying edits to the client's other files."""

    @property
    def inserted(self) -> int:
        return sum(added for _, _, added in self.splices)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(issue.rule for issue in self.issues))

    @property
    def is_cure(self) -> bool:
        """Whether people would call it a repair. The journal also uses that kind for the edits of moves and of sync."""
        return self.kind == "repair" and not (self.issues and _BOOKKEEPING_RULES.issuperset(self.rules))

    @property
    def operations(self) -> list[Operation]:
        return [issue.operation("take back: " if self.undoes else "") for issue in self.issues]

    @property
    def only_appends(self) -> bool:
        return is_append(self.before.size, self.after.size, (offset for offset, _, _ in self.splices))


class Transfer(Struct, frozen=True):
    """The files of one session, or a project's memory, and where each goes."""

    session: str | None
    project: str
    new_project: str
    files: tuple[tuple[str, str], ...]
    """A session's transcript comes first."""
    size: int = 0
    """The size of that transcript."""


class Move(Struct, frozen=True, tag="move"):
    """A move, recorded before its first step. The steps are idempotent, so an interrupted move is run again."""

    id: str
    at: datetime
    old: str
    new: str
    transfers: tuple[Transfer, ...]
    undoes: str | None = None


class Conversion(Struct, frozen=True, tag="conversion"):
    """A session was written as a new one. It is recorded before the write, and names no file, since files move."""

    id: str
    at: datetime
    source: str
    """The source's conversation id."""
    agent: str
    session: str
    messages: int
    """How many messages the copy had. With more, it has been used."""

    @property
    def copy(self) -> str:
        """The copy's conversation id."""
        return f"{self.agent}:{self.session}"


class ChangeOutcome(Struct, frozen=True, tag="outcome"):
    id: str
    applied: bool


class Lifted(Struct, frozen=True, tag="lifted"):
    """The session that was forgotten at this path may be archived again."""

    at: datetime
    path: str


class Pruned(Struct, frozen=True, omit_defaults=True, tag="pruned"):
    at: datetime
    versions: tuple[tuple[str, int], ...]
    keys: tuple[str, ...]
    """The entries that were removed entirely."""
    job: Job | None = None
    """None if the prune only dropped bytes that the archive holds twice."""
    size: int = 0
    """The compressed size of the versions."""
    only_copies: int = 0
    """How many sessions lost their only copy."""


class Noted(Struct, frozen=True, tag="noted"):
    """Facts that have to survive a rebuild of the database. With an empty key, they are about the data folder."""

    key: str
    topic: str
    items: tuple[Any, ...]


class Redacted(Struct, frozen=True, tag="redacted"):
    """A secret was removed from these entries. The secret itself is not recorded."""

    id: str
    at: datetime
    keys: tuple[str, ...]
    occurrences: int


class Masked(Struct, frozen=True, tag="covered"):
    """The entries in which a redaction job found its secret, each with the first line that held it."""

    job: str
    step: str
    """The id of the `Redacted` entry."""
    lines: dict[str, int]


_Erasure = Forgotten | Lifted | Pruned | Redacted | Job | Masked | Visited | Deferred
Fact = Change | Move | Conversion | ChangeOutcome | Noted | _Erasure


class Journal:
    """The constructor writes nothing. `check_owner` raises if this process no longer owns the data folder."""

    def __init__(
        self, path: Path, damage: DamageLog | None = None, check_owner: Callable[[], None] = lambda: None
    ) -> None:
        self.path = path
        self.changes = SharedDict[str, Change]()
        """The changes that were applied, oldest first."""
        self.unfinished = SharedDict[str, Change]()
        self.moves = SharedDict[str, Move]()
        self.unfinished_moves = SharedDict[str, Move]()
        self.trail = SharedDict[str, Change | Move]()
        """The changes and the moves, in the order in which they were finished."""
        self.conversions = SharedDict[str, Conversion]()
        """The conversions, by the conversation id of their copy."""
        self.aborted: set[str] = set()
        self.damaged: set[str] = set()
        """The ids of the changes whose entry fails its hash. They are shown, but never acted on."""
        self.undone = SharedDict[str, str]()
        """For each repair that was undone, the id of its undo."""
        self.forgotten = Tombstones()
        self.times_forgotten = self.times_lifted = 0
        self.erased_keys: set[str] = set()
        """The keys of the entries that a forget or a prune has removed. No other entry is ever deleted."""
        self.pruned: set[tuple[str, int]] = set()
        self.prunes: list[Pruned] = []
        """The prunes that applied the archive's limits, oldest first."""
        self.redactions = SharedDict[str, Redacted]()
        self.jobs = JobLedger()
        self.job_of_redaction = SharedDict[str, str]()
        self.redaction_jobs = RedactionJobs(path.parent)
        self.chain = HashChain(path)
        self._damage = damage
        self._check_owner = check_owner
        self._by_key: dict[str, list[Change]] = defaultdict(list)
        self._notes: dict[tuple[str, str], list[Any]] = defaultdict(list)
        self._lock = threading.RLock()
        for line in self.chain.lines:
            self._replay(line)

    @classmethod
    def build(cls, app: App) -> Self:
        data = app.get(DataFolder)
        return cls(data.path / "journal.jsonl", data.damage, data.check_owner)

    def of(self, key: str) -> list[Change]:
        return self._by_key.get(key, [])

    def repairs(self, key: str) -> list[Change]:
        """Return the entry's changes, without the undos."""
        return [change for change in self.of(key) if change.kind == "repair"]

    def repairs_in_effect(self, key: str) -> list[Change]:
        """Return the entry's repairs that have not been undone."""
        return [repair for repair in self.repairs(key) if repair.id not in self.undone]

    def cures_in_effect(self, key: str) -> list[Change]:
        return [repair for repair in self.repairs_in_effect(key) if repair.is_cure] if key in self._by_key else []

    def undone_issues(self, keys: Iterable[str]) -> set[str]:
        """Return the keys of the issues whose repair was undone in any of these entries."""
        undone = (repair for key in keys for repair in self.repairs(key) if repair.id in self.undone)
        return {issue.key for repair in undone for issue in repair.issues}

    @property
    def originals(self) -> set[tuple[str, int]]:
        """The key and the number of each version that an undo needs."""
        return {(change.key, change.version) for change in [*self.changes.values(), *self.unfinished.values()]}

    def is_forgotten(self, path: str) -> bool:
        return self.forgotten.covers(path)

    def rewritten(self, key: str) -> set[int]:
        """Return the numbers of the entry's versions that a change has ended by rewriting the file."""
        return {change.version for change in self.of(key) if not change.only_appends}

    def notes(self, key: str, topic: str) -> list[Any]:
        return self._notes.get((key, topic), [])

    @property
    def without_undo_data(self) -> list[str]:
        """The ids of the changes that a backup caught only in part, because they were made while it was taken."""
        return self.notes("", PARTLY_COPIED)

    def record(self, fact: Fact) -> None:
        """Append the fact, and return once it is durable."""
        with self._lock:
            self._check_owner()
            if not self.chain.is_unmodified:
                self.heal()
            self.chain.append(msgspec.json.encode(fact), 1 if isinstance(fact, Change | ChangeOutcome) else FORMAT)
            self._apply(fact)

    def record_redaction(self, fact: Redacted, redacted: Callable[[Change], Change]) -> None:
        """Record a redaction, and rewrite the affected changes, whose hashes could confirm a guess of the secret.

        This is the only operation that modifies existing journal entries.
        """
        keys = set(fact.keys)

        def rewritten(entry: bytes) -> bytes:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                if isinstance(change := _decode_fact(entry), Change) and change.key in keys:
                    return msgspec.json.encode(redacted(change))
            return entry

        with self._lock:
            self._check_owner()
            self.chain.rewrite(rewritten, msgspec.json.encode(fact))
            for key in keys & self._by_key.keys():
                self._by_key[key] = list(map(redacted, self._by_key[key]))
                self.changes.update(changes := {change.id: change for change in self._by_key[key]})
                self.trail.update(changes)
            self._apply(fact)

    def heal(self) -> None:
        with self._lock:
            for path in self.redaction_jobs.drop_damaged():
                if self._damage is not None:
                    message = f"{path} was damaged, so a redaction was not finished; run `riffd redact` again"
                    self._damage.note("journal", message, healed=False)
            for message in self.chain.heal():
                if self._damage is not None:
                    self._damage.note("journal", message, healed=not any(self.chain.faults()))

    def find(self, wanted: str) -> Change | Move:
        wanted = wanted.removeprefix("repair:").strip("`⟨⟩")
        matches = [change for change in self.trail.values() if wanted and change.id.startswith(wanted)]
        if not matches:
            hint = next(self.chain.faults(), "`riffd repairs` lists them")
            raise RiffdError(f"there is no repair {wanted!r}; {hint}")
        if len(matches) > 1:
            raise RiffdError(f"{wanted!r} matches several repairs: {', '.join(change.id for change in matches)}")
        return matches[0]

    def _replay(self, line: ChainLine) -> None:
        try:
            fact = _decode_fact(line.fields.entry)
        except (msgspec.DecodeError, UnicodeDecodeError):
            fact = None
        if line.is_intact and fact is not None:
            return self._apply(fact)
        if self.unfinished:  # The damaged line may be a repair's outcome, and an applied repair must stay undoable.
            self._apply(ChangeOutcome(next(reversed(self.unfinished)), applied=True))
        if isinstance(fact, Change):
            self.damaged.add(fact.id)
            self._apply(fact)
            self._apply(ChangeOutcome(fact.id, applied=True))
        elif isinstance(fact, Forgotten):
            self.forgotten.add(fact)  # The session stays forgotten, but a damaged record never causes a deletion.
        return None

    def _apply(self, fact: Fact) -> None:
        match fact:
            case Change():
                self.unfinished[fact.id] = fact
            case Conversion():
                self.conversions[fact.copy] = fact
            case Move():
                self.unfinished_moves[fact.id] = fact
            case ChangeOutcome() if (move := self.unfinished_moves.pop(fact.id, None)) is not None:
                self.moves[move.id] = self.trail[move.id] = move
                if move.undoes is not None:
                    self.undone[move.undoes] = move.id
            case Forgotten():
                self.forgotten.add(fact)
                self.jobs.add_forget(fact)
                self.times_forgotten += 1
                self.erased_keys.update(fact.keys)
            case Redacted():
                self.redactions[fact.id] = fact
            case Job():
                self.jobs.open(fact)
            case Masked() if (state := self.jobs.get(fact.job)) is not None:
                self.job_of_redaction[fact.step], state.was_searched = fact.job, True
                self.jobs.cover(state, fact.lines)
            case Visited():
                self.jobs.visit(fact)
            case Deferred():
                self.jobs.defer(fact)
            case Noted():
                self._notes[fact.key, fact.topic] += fact.items
            case Lifted():
                self.forgotten.lift(fact.path)
                self.times_lifted += 1
            case Pruned():
                if fact.job is not None:
                    self.prunes.append(fact)
                    self.jobs.cover(self.jobs.open(fact.job), {key: 0 for key, _ in fact.versions})
                self.pruned.update(fact.versions)
                self.erased_keys.update(fact.keys)
            case ChangeOutcome(applied=False):
                self.unfinished.pop(fact.id, None)
                self.aborted.add(fact.id)
            case ChangeOutcome() if (change := self.unfinished.pop(fact.id, None)) is not None:
                self.changes[change.id] = self.trail[change.id] = change
                self._by_key[change.key].append(change)
                if change.undoes is not None:
                    self.undone[change.undoes] = change.id


_decode_fact = msgspec.json.Decoder(Fact).decode


def now() -> datetime:
    return datetime.now(UTC)
