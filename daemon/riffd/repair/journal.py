"""The audit trail: an append-only file of hash-chained entries. It holds no conversation text."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from riffd.damage_log import DamageLog
from riffd.errors import RiffdError
from riffd.repair.chain import Chain, Line
from riffd.rules.rule import Issue
from riffd.watch.layout import original_of, owner_of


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
    """Offset, bytes removed and bytes inserted. What is inserted is in the archive."""
    issues: tuple[Issue, ...]
    messages_back: int = 0
    undoes: str | None = None

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(issue.rule for issue in self.issues))

    @property
    def operations(self) -> list[dict[str, object]]:
        return [issue.operation("take back: " if self.undoes else "") for issue in self.issues]

    @property
    def only_appends(self) -> bool:
        return all(offset == self.before.size for offset, _, _ in self.splices)


class Outcome(Struct, frozen=True, tag="outcome"):
    id: str
    applied: bool


class Forgotten(Struct, frozen=True, tag="forgotten"):
    at: datetime
    path: str
    keys: tuple[str, ...]
    paths: tuple[str, ...]

    def covers(self, path: str) -> bool:
        """The session's own files, a sync tool's copies of them, and the session once it has moved."""
        path = original_of(path) or path
        owner = owner_of(path) or path
        has_moved = os.path.basename(owner) == os.path.basename(self.path) and not os.path.lexists(self.path)
        return owner == self.path or path in self.paths or has_moved


class Lifted(Struct, frozen=True, tag="lifted"):
    """The session that was forgotten at this path may be archived again."""

    at: datetime
    path: str


class Pruned(Struct, frozen=True, tag="pruned"):
    at: datetime
    versions: tuple[tuple[str, int], ...]
    keys: tuple[str, ...]
    """The entries of which nothing is left."""


Event = Change | Outcome | Forgotten | Lifted | Pruned


class Journal:
    """Opening it only reads. `check_owner` raises if the data folder is no longer this process's to write."""

    def __init__(
        self, path: Path, damage: DamageLog | None = None, check_owner: Callable[[], None] = lambda: None
    ) -> None:
        self.path = path
        self.changes: dict[str, Change] = {}
        """Those that were applied, oldest first."""
        self.unfinished: dict[str, Change] = {}
        self.called_off: set[str] = set()
        self.damaged: set[str] = set()
        """Changes whose entry fails its hash. They are shown, and never acted on."""
        self.undone: dict[str, str] = {}
        """For each repair that was undone, the id of its undo."""
        self.forgotten: list[Forgotten] = []
        """Those that have not been lifted."""
        self.times_forgotten = 0
        self.erased_keys: set[str] = set()
        """The entries that a forget or a prune has ordered away. No other is ever deleted."""
        self.pruned: set[tuple[str, int]] = set()
        self.chain = Chain(path)
        self._damage = damage
        self._check_owner = check_owner
        self._by_key: dict[str, list[Change]] = defaultdict(list)
        self._lock = threading.RLock()
        for line in self.chain.lines:
            self._replay(line)

    def of(self, key: str) -> list[Change]:
        return self._by_key.get(key, [])

    def repairs(self, key: str) -> list[Change]:
        """The entry's changes, less the undos."""
        return [change for change in self.of(key) if change.kind == "repair"]

    def standing(self, key: str) -> list[Change]:
        """The entry's repairs that have not been undone."""
        return [repair for repair in self.repairs(key) if repair.id not in self.undone]

    def record(self, event: Event) -> None:
        """Return once the entry is on the disk."""
        with self._lock:
            self._check_owner()
            if not self.chain.is_as_left:
                self.heal()
            self.chain.append(msgspec.json.encode(event), 1 if isinstance(event, Change | Outcome | Forgotten) else 2)
            self._apply(event)

    def heal(self) -> None:
        with self._lock:
            for message in self.chain.heal():
                if self._damage is not None:
                    self._damage.note("journal", message, healed=not any(self.chain.faults()))

    def find(self, wanted: str) -> Change:
        wanted = wanted.removeprefix("repair:").strip("`⟨⟩")
        matches = [change for change in self.changes.values() if wanted and change.id.startswith(wanted)]
        if not matches:
            hint = next(self.chain.faults(), "`riffd repairs` lists them")
            raise RiffdError(f"there is no repair {wanted!r}; {hint}")
        if len(matches) > 1:
            raise RiffdError(f"{wanted!r} matches several repairs: {', '.join(change.id for change in matches)}")
        return matches[0]

    def _replay(self, line: Line) -> None:
        try:
            event = _decode_event(line.fields.entry)
        except (msgspec.DecodeError, UnicodeDecodeError):
            event = None
        if line.is_intact and event is not None:
            return self._apply(event)
        if self.unfinished:  # It may be a repair's outcome, and a repair that happened must stay undoable.
            self._apply(Outcome(next(reversed(self.unfinished)), applied=True))
        if isinstance(event, Change):
            self.damaged.add(event.id)
            self._apply(event)
            self._apply(Outcome(event.id, applied=True))
        elif isinstance(event, Forgotten):
            self.forgotten.append(event)  # The session stays out, and nothing is deleted on a doubtful word.
        return None

    def _apply(self, event: Event) -> None:
        match event:
            case Change():
                self.unfinished[event.id] = event
            case Forgotten():
                self.forgotten.append(event)
                self.times_forgotten += 1
                self.erased_keys.update(event.keys)
            case Lifted():
                self.forgotten = [each for each in self.forgotten if each.path != event.path]
            case Pruned():
                self.pruned.update(event.versions)
                self.erased_keys.update(event.keys)
            case Outcome(applied=False):
                self.unfinished.pop(event.id, None)
                self.called_off.add(event.id)
            case Outcome() if (change := self.unfinished.pop(event.id, None)) is not None:
                self.changes[change.id] = change
                self._by_key[change.key].append(change)
                if change.undoes is not None:
                    self.undone[change.undoes] = change.id


_decode_event = msgspec.json.Decoder(Event).decode


def now() -> datetime:
    return datetime.now(UTC)
