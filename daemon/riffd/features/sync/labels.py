"""Gives a separate history to each local copy of a file that has diverged from another local copy.

Sync treats two copies as one file while one is an older version of the other. Once copies diverge, all but one get a
*sync label*. It is part of the file's key and address, so the other machines keep the same copies apart.
"""

from collections.abc import Callable
from hashlib import sha256

from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.resolver import AddressResolver, key_of
from riffd.features.sync.state import SyncState
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.places import is_shared
from riffd.transcript.agent import SYNC_LABELS


class CopyLabels:
    def __init__(
        self, deps: SyncDependencies, state: SyncState, resolver: AddressResolver, is_held_back: Callable[[str], bool]
    ) -> None:
        self._catalog, self._bus, self._files, self._resolver = deps.catalog, deps.bus, state.files, resolver
        self._is_held_back = is_held_back

    def is_due(self, entry: Entry) -> bool:
        """Return whether `separate` would assign a label."""
        return bool(self._inherited_labels(entry) or self._new_labels(entry))

    def separate(self, entry: Entry) -> None:
        copies = self._catalog.copies_of(entry)
        if len(copies) > 1 and not entry.is_main and (owner := self._owner_of(entry)) is not None:
            self._apply(self._new_labels(owner))
        self._apply(self._inherited_labels(entry))
        self._apply(self._new_labels(entry))

    def _owner_of(self, entry: Entry) -> Entry | None:
        """Return the copy of the entry's session that is in the same project folder."""
        owner, folder_of = self._catalog.at(entry.owner), entry.agent.projects.project_folder_of
        return owner if owner and owner is not entry and folder_of(owner.path) == folder_of(entry.path) else None

    def _inherited_labels(self, entry: Entry) -> list[tuple[Entry, str]]:
        """Give subagents and side files the label of their session, so that each copy arrives complete."""
        if not SYNC_LABELS or entry.is_main or entry.sync_label or self._is_held_back(key_of(entry.path)):
            return []
        owners = ((copy, self._owner_of(copy)) for copy in self._resolver.copies_with_label(entry.path))
        return [(copy, owner.sync_label) for copy, owner in owners if owner and owner.sync_label]

    def _new_labels(self, entry: Entry) -> list[tuple[Entry, str]]:
        copies = self._resolver.copies_with_label(entry.path)
        # A file that waits for a redaction is identified by its key, so the key must not change.
        if len(copies) < 2 or is_shared(entry.path) or self._is_held_back(key := key_of(entry.path)):
            return []
        file = self._files.get(key)

        def claim_to_the_history(copy: Entry) -> tuple[bool, bool, bool, str]:
            is_first, is_followed = (copy.key == file.first_entry, copy.path == file.path) if file else (False, False)
            return not is_first, not is_followed, not copy.on_disk, copy.path

        groups: list[list[Entry]] = []
        for copy in sorted(copies, key=claim_to_the_history):
            alike = (group for group in groups if all(self._resolver.copies.are_versions(copy, each) for each in group))
            if (group := next(alike, None)) is None:
                groups.append(group := [])
            group.append(copy)
        return [(copy, sha256(group[0].key.encode()).hexdigest()[:10]) for group in groups[1:] for copy in group]

    def _apply(self, labels: list[tuple[Entry, str]]) -> None:
        for entry, label in labels:
            key = key_of(entry.path)
            others = [copy for copy in self._resolver.copies_with_label(entry.path) if copy is not entry]
            self._catalog.set_sync_label(entry, label)
            if (file := self._files.get(key)) is not None and file.path == entry.path:
                if others:
                    file.path = others[0].path
                    self._files.touch(key)
                elif key_of(entry.path) not in self._files:
                    self._files.drop(key)
                    self._files.put(key_of(entry.path), file)
            for changed in (entry, *others, *self._catalog.belonging_to(entry)):
                self._bus.publish(EntryChanged(changed.key))
