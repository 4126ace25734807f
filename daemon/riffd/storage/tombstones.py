"""What a `forget` covers: the files that it erases, and those that it keeps out of the archive afterwards."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.jobs import Job
from riffd.storage.places import (
    conversation_of,
    has_random_id,
    has_short_id,
    is_main,
    is_shared,
    is_unique,
    may_be_id_of,
    original_of,
    owner_of,
    portable_name,
    session_id_of,
    whole_id_of,
)


class ForgetTarget(NamedTuple):
    """The file that a forget names. A main transcript represents its whole conversation."""

    path: str
    conversation: str

    @classmethod
    def at(cls, catalog: Catalog, path: str) -> "ForgetTarget":
        return cls(path, entry.conversation if (entry := catalog.at(path)) else conversation_of(path))

    @property
    def is_provisional(self) -> bool:
        """Whether only the start of the session's id is known, so that the file's name has to identify it."""
        return has_short_id(self.path) and not is_unique(self.conversation)

    @property
    def _identity(self) -> str:
        """A subagent that is linked to a session only by its records does not represent that session."""
        return self.conversation if has_short_id(self.path) else conversation_of(self.path)

    def reaches(self, path: str) -> bool:
        """Whether the forget covers `path`: any copy of the file or, for a main transcript, the whole conversation."""
        original = original_of(path) or path
        if agent_of(original) is not agent_of(self.path):
            return False
        if not is_main(self.path):
            is_same_name = portable_name(self.path) == portable_name(original)
            return is_same_name and (self.is_provisional or self._identity == conversation_of(path))
        if self.is_provisional or (has_short_id(path) and whole_id_of(path) is None):
            return self._matches_by_name(owner_of(original) or original, is_side_file=not is_main(original))
        return self._identity == conversation_of(path)

    def _matches_by_name(self, main: str, *, is_side_file: bool) -> bool:
        """Compare two main transcripts by name alone, because the whole id of one of them is unknown."""
        agent, is_beside = agent_of(main), os.path.dirname(main) == os.path.dirname(self.path)
        if is_side_file and is_beside and not os.path.lexists(main):  # The owner's name is then only a guess.
            return self.is_provisional and agent.layout.session_id_of(main) == agent.layout.session_id_of(self.path)
        if len({os.path.basename(each).partition(".")[0] for each in (main, self.path)}) > 1:
            return False
        if is_beside or has_random_id(main):
            return True
        return (
            os.path.lexists(main) and not os.path.lexists(self.path) and not agent.short_ids.began_in_its_project(main)
        )

    def entries(self, catalog: Catalog, among: Sequence[Entry] | None = None) -> list[Entry]:
        """Return the entries that the forget erases. A shared file is erased with the last session that uses it.

        `among` narrows the search.
        """
        candidates = catalog.entries.values() if among is None else among
        own = {e.key: e for e in candidates if self.reaches(e.path) or self.reaches(e.owner)}
        for shared in {shared for entry in own.values() for shared in (*entry.uses, *entry.formerly_used)}:
            if all(user.key in own for user in catalog.users_of(shared)):
                own |= {entry.key: entry for entry in catalog.in_conversation(shared)}
        return list(own.values())


class ForgetIndex:
    """Finds the entries of many targets with one pass over the catalog. It is not kept up to date."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._by_label = catalog, dict[str, list[Entry]]()
        for entry in catalog.entries.values():
            for label in labels_of(entry.path) | labels_of(entry.owner):
                self._by_label.setdefault(label, []).append(entry)

    def entries_of(self, target: ForgetTarget) -> list[Entry]:
        labelled = (
            e for label in labels_of(target.path) | {target.conversation} for e in self._by_label.get(label, ())
        )
        among = [*labelled, *self._catalog.in_conversation(target.conversation)]
        return target.entries(self._catalog, [entry for entry in among if entry.key in self._catalog.entries])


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
    def target(self) -> ForgetTarget:
        """If the record lacks the whole id, the id is read from the file for as long as that exists."""
        recorded = ForgetTarget(self.path, self.conversation)
        if self.conversation and not recorded.is_provisional:
            return recorded
        return ForgetTarget(self.path, conversation_of(self.path))

    @property
    def session_id(self) -> str:
        target = self.target
        if has_short_id(self.path) and not target.is_provisional:
            return target.conversation.partition(":")[2].rpartition("/")[2]
        return session_id_of(self.path)

    def covers(self, path: str) -> bool:
        """Whether the forget covers `path`. This includes a session without a unique id that has since moved."""
        if (target := self.target).reaches(path):
            return True
        path = original_of(path) or path
        if agent_of(self.path).short_ids.are_used:
            # Earlier releases also listed the files of other sessions whose ids start alike.
            is_twin = os.path.dirname(path) == os.path.dirname(self.path) and has_random_id(self.path)
            return path in self.paths and is_twin and target.is_provisional
        if path in self.paths and not is_shared(path):
            return True
        from riffd.storage.origins import may_have_moved

        return is_main(self.path) and may_have_moved(self.path, owner_of(path) or path)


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
        labels = {label for path in (forgotten.path, *forgotten.paths) for label in labels_of(path)}
        for label in labels | {forgotten.target.conversation}:
            self._by_label.setdefault(label, []).append(forgotten)

    def lift(self, path: str) -> None:
        """The other forgets stay in force throughout, since a thread may be asking about one of them."""
        self._all = [each for each in self._all if each.path != path]
        self._by_label = {label: [f for f in found if f.path != path] for label, found in self._by_label.items()}

    def named(self, wanted: str, cwd: str) -> list[str]:
        """Return the paths under which the named session was forgotten, best match first."""
        path = os.path.realpath(os.path.join(cwd, wanted))
        found = (
            [each for each in self._all if each.path == path][-1:]
            or [each for each in self._all if each.session_id == wanted]
            or [each for each in self._all if wanted and _may_have_id(each, wanted)]
            or [each for each in self._all if each.covers(path)][:1]
        )
        if (count := len(set(map(_subject_of, found)))) > 1:
            raise RiffdError(f"{wanted!r} matches {count} sessions; give more of the id, or the path")
        same = (each.path for first in found[:1] for each in self._all if _have_same_subject(first, each))
        return list(dict.fromkeys([*(each.path for each in found), *same]))

    def covers(self, path: str) -> bool:
        if not self._all:
            return False
        candidates = {id(each): each for label in labels_of(path) for each in self._by_label.get(label, ())}
        return any(each.covers(path) for each in candidates.values())


def _may_have_id(forgotten: Forgotten, typed: str) -> bool:
    if forgotten.target.is_provisional:
        return may_be_id_of(typed, forgotten.path)
    return forgotten.session_id.startswith(typed)


def _subject_of(forgotten: Forgotten) -> tuple[str, str]:
    return forgotten.target.conversation, forgotten.session_id


def _have_same_subject(one: Forgotten, other: Forgotten) -> bool:
    if is_main(one.path) and is_main(other.path) and _subject_of(one) == _subject_of(other):
        return True
    return one.target.reaches(other.path) and other.target.reaches(one.path)


def labels_of(path: str) -> set[str]:
    """If a forget of one path can cover another, the two paths have one of these labels in common."""
    original = original_of(path) or path
    return {original, conversation_of(path), agent_of(original).layout.session_id_of(owner_of(original) or original)}
