"""What a `forget` covers: the files that it erases, and those that it keeps out of the archive afterwards."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from riffd.repair.jobs import Job
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.ids import path_named
from riffd.sessions.places import conversation_of, is_main, is_same_file, is_shared, original_of, owner_of


class Target(NamedTuple):
    """The file that a forget names. A main transcript stands for its whole conversation."""

    path: str
    conversation: str

    @classmethod
    def at(cls, catalog: Catalog, path: str) -> "Target":
        return cls(path, entry.conversation if (entry := catalog.at(path)) else conversation_of(path))

    def reaches(self, path: str) -> bool:
        """Forgetting a file means every copy of it, and forgetting a main transcript the whole conversation."""
        if is_main(self.path):
            return conversation_of(self.path) == conversation_of(path)
        return is_same_file(self.path, original_of(path) or path)

    def entries(self, catalog: Catalog) -> list[Entry]:
        """The archived files that the forget erases. Files that sessions share are erased with the last session."""
        own = {e.key: e for e in list(catalog.entries.values()) if self.reaches(e.path) or self.reaches(e.owner)}
        for shared in {shared for entry in own.values() for shared in (*entry.uses, *entry.once_used)}:
            if all(user.key in own for user in catalog.users_of(shared)):
                own |= {entry.key: entry for entry in catalog.in_conversation(shared)}
        return list(own.values())


class Forgotten(Struct, frozen=True, omit_defaults=True, tag="forgotten"):
    """The journal's record of a forget."""

    at: datetime
    path: str
    keys: tuple[str, ...]
    paths: tuple[str, ...]
    conversation: str = ""
    """Empty in journal formats 1 and 2."""
    job: Job | None = None

    @property
    def target(self) -> Target:
        return Target(self.path, self.conversation or conversation_of(self.path))

    def covers(self, path: str) -> bool:
        """This includes a session without a unique id that has moved since, which only its file name identifies."""
        owner = owner_of(path := original_of(path) or path) or path
        has_moved = os.path.basename(owner) == os.path.basename(self.path) and not os.path.lexists(self.path)
        is_own = path in self.paths and not is_shared(path)
        return is_own or self.target.reaches(path) or (has_moved and is_main(self.path))


class Tombstones:
    """The forgets that have not been lifted."""

    def __init__(self) -> None:
        self._all: list[Forgotten] = []
        self._by_label: dict[str, list[Forgotten]] = {}

    def __iter__(self) -> Iterator[Forgotten]:
        return iter(list(self._all))

    def __len__(self) -> int:
        return len(self._all)

    def add(self, forgotten: Forgotten) -> None:
        self._all.append(forgotten)
        for label in {label for path in (forgotten.path, *forgotten.paths) for label in _labels(path)}:
            self._by_label.setdefault(label, []).append(forgotten)

    def lift(self, path: str) -> None:
        kept, self._all, self._by_label = [each for each in self._all if each.path != path], [], {}
        for each in kept:
            self.add(each)

    def named(self, wanted: str, cwd: str) -> list[str]:
        """The paths under which the session that the user names was forgotten, the best match first."""
        on_disk = os.path.realpath(os.path.join(cwd, wanted))
        path = path_named((each.path for each in self._all), wanted, cwd)
        if (found := next((f for f in self._all if (f.path == path if path else f.covers(on_disk))), None)) is None:
            return []
        same = (f.path for f in self._all if f.target.reaches(found.path) and found.target.reaches(f.path))
        return list(dict.fromkeys([found.path, *same]))

    def covers(self, path: str) -> bool:
        if not self._all:
            return False
        labels = _labels(original_of(path) or path)
        return any(each.covers(path) for label in labels for each in self._by_label.get(label, ()))


def _labels(path: str) -> set[str]:
    """If a forget of one path can cover another, the two paths have one of these labels in common."""
    return {path, conversation_of(path), os.path.basename(owner_of(path) or path)}
