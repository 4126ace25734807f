"""The catalog: an entry for every known file, stored in the archive beside that file's versions."""

import os
import time
from collections import Counter
from collections.abc import Container, Hashable
from functools import cached_property
from pathlib import Path
from typing import Self

from riffd.agents import AGENT_OVERRIDES, agent_named, agent_of
from riffd.base.app import App
from riffd.storage.data_folder import DamageLog, DataFolder
from riffd.storage.entry import Entry
from riffd.storage.entry_updates import EntryUpdates
from riffd.storage.manifest import Version
from riffd.storage.places import conversation_of, has_short_id, original_of, portable_name, whole_id_of
from riffd.transcript.agent import SYNC_LABELS, WHOLE_IDS, FileKind, Inspector

_FORMER_PATHS_KEPT = 8
_HUGE_BYTES = 64 << 20


class _Index:
    """Groups entries by shared labels, so that finding a session's files needs no scan of the catalog."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[str, Entry]] = {}
        self._labels: dict[str, tuple[Hashable, ...]] = {}
        self._bases: dict[str, object] = {}

    def find(self, label: Hashable) -> list[Entry]:
        return list(self._groups.get(label, {}).values())

    def note(self, entry: Entry) -> None:
        summary = entry.summary
        basis = (
            entry.path,
            entry.kind,
            entry.whole_id,
            summary.is_subagent,
            summary.session_id,
            summary.plan,
            not summary.messages,
        )
        if basis == self._bases.get(entry.key):
            return
        self.drop(entry.key)
        name, conversation = portable_name(entry.path), entry.conversation
        # A subagent's records may identify its session when its path does not.
        copies = {(conversation, name), (conversation_of(entry.path) if summary.is_subagent else conversation, name)}
        self._bases[entry.key] = basis
        short = [_short_id_label(entry.path)] if entry.agent.short_ids.has_short_id(entry.path) else []
        self._labels[entry.key] = (conversation, *copies, *short, *(f"user of {each}" for each in entry.uses))
        for label in self._labels[entry.key]:
            self._groups.setdefault(label, {})[entry.key] = entry

    def copies_of(self, entry: Entry) -> list[Entry]:
        groups = (self._groups[label] for label in self._labels.get(entry.key, ()) if isinstance(label, tuple))
        return list({key: copy for group in groups for key, copy in list(group.items())}.values()) or [entry]

    def drop(self, key: str) -> None:
        self._bases.pop(key, None)
        for label in self._labels.pop(key, ()):
            del self._groups[label][key]
            if not self._groups[label]:
                del self._groups[label]


def _short_id_label(path: str) -> str:
    return f"short id {agent_of(path).name}:{agent_of(path).layout.session_id_of(path)}"


def _creation_time(path: str) -> float:
    try:
        return os.lstat(path).st_ctime
    except (OSError, ValueError):
        return time.time()


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def _publish_labels(entry: Entry) -> None:
    """Make the entry's whole id, sync label and agent available to code that has only its path."""
    for table, value in ((WHOLE_IDS, entry.whole_id), (SYNC_LABELS, entry.sync_label)):
        if value:
            table[entry.path] = value
        else:
            table.pop(entry.path, None)
    if entry.recognised_as is not None:
        AGENT_OVERRIDES[entry.path] = agent_named(entry.recognised_as)


class Catalog(EntryUpdates):
    def __init__(self, data_folder: Path, damage: DamageLog, *, is_watched: bool = False) -> None:
        super().__init__(data_folder / "archive", damage, Entry)
        self.is_watched = is_watched
        self._by_path = {entry.path: entry for entry in self.entries.values()}
        for entry in self.loaded_from_spare:
            self.request_check(entry)
        for entry in self.entries.values():
            if entry.whole_id or entry.sync_label or entry.recognised_as:
                _publish_labels(entry)

    @classmethod
    def build(cls, app: App) -> Self:
        data = app.get(DataFolder)
        return cls(data.path, data.damage, is_watched=app.is_daemon)

    @cached_property
    def _index(self) -> _Index:
        index = _Index()
        for entry in self.entries.values():
            index.note(entry)
        return index

    @cached_property
    def _stems(self) -> Counter[str]:
        """Counts of the file name stems at startup. Any later change builds `_index`, which supersedes them."""
        return Counter(map(_stem, self._by_path))

    def at(self, path: str) -> Entry | None:
        return self._by_path.get(path)

    def sessions(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.is_session]

    def in_conversation(self, conversation: str) -> list[Entry]:
        return self._index.find(conversation)

    def copies_at(self, path: str) -> list[Entry]:
        """Return the entries of every copy of the file at `path`. That file need not have an entry itself."""
        entry = self.at(path)
        return self.copies_of(entry) if entry else self._index.find((conversation_of(path), portable_name(path)))

    def copies_of(self, entry: Entry) -> list[Entry]:
        """The result includes the entry itself. A read-only command skips building the index if the name is unique."""
        if "_index" not in vars(self) and self._stems[_stem(entry.path)] < 2:
            return [entry]
        return self._index.copies_of(entry)

    def with_short_id_of(self, path: str) -> list[Entry]:
        """Return the files whose names contain the same short id as `path`, in any conversation."""
        return self._index.find(_short_id_label(path))

    def reserve(self, path: str, whole_id: str) -> None:
        """Record the whole id of a file with a short id that does not exist yet, or has no header."""
        WHOLE_IDS[path] = whole_id
        if (entry := self.at(path)) is not None and not entry.whole_id:
            self._set(entry, whole_id=whole_id)
            self._index.note(entry)

    def set_sync_label(self, entry: Entry, sync_label: str) -> None:
        self._set(entry, sync_label=sync_label)
        _publish_labels(entry)
        self.save(entry, sync=True)

    def users_of(self, conversation: str) -> list[Entry]:
        """Return the main transcripts of the sessions that use the files of this `conversation`."""
        owners = (entry for entry in self.in_conversation(conversation) if entry.is_main)
        return [*owners, *self._index.find(f"user of {conversation}")]

    def session_served_by(self, file: Entry) -> Entry:
        """Return the session that a side file counts towards: its owner, its latest user, or else the file itself."""
        if file.is_session:
            return file
        users = [user for user in self.users_of(file.conversation) if user.is_session]
        return max(users, key=lambda user: (user.path == file.owner, user.modified_at), default=file)

    def belonging_to(self, main: Entry) -> list[Entry]:
        """Return a session's subagents, side files and plans, except those that belong to another copy of it."""
        if not main.is_main:
            return []
        others = {copy.path for copy in self.copies_of(main)} - {main.path}
        own = (e for e in self.in_conversation(main.conversation) if not e.is_main and e.owner not in others)
        return [
            *own,
            *(entry for entry in self._shared_by(main) if entry.agent.projects.project_folder_of(entry.path) is None),
        ]

    def memory_of(self, main: Entry) -> list[Entry]:
        """Return the memory files, which all sessions of the project share."""
        return [
            entry for entry in self._shared_by(main) if entry.agent.projects.project_folder_of(entry.path) is not None
        ]

    def _shared_by(self, main: Entry) -> list[Entry]:
        return [entry for shared in main.uses for entry in self.in_conversation(shared)]

    def add(self, path: str, kind: FileKind, retired_keys: Container[str] = (), key: str | None = None) -> Entry:
        entry = Entry(
            key=key or self.new_key(path, retired_keys),
            path=path,
            kind=kind,
            verified_at=time.time(),
            first_seen_at=_creation_time(path),
            sync_label=SYNC_LABELS.get(path) or SYNC_LABELS.get(original_of(path) or path, ""),
            whole_id=(whole_id_of(path) or "") if has_short_id(path) else "",
            recognised_as=AGENT_OVERRIDES[path].name if path in AGENT_OVERRIDES else None,
        )
        _publish_labels(entry)
        self.without_index.discard(entry.key)
        self.entries[entry.key] = self._by_path[path] = entry
        self._index.note(entry)
        return entry

    def save(self, entry: Entry, *, sync: bool = False) -> None:
        if entry.agent.short_ids.are_used and (entry.on_disk or not entry.whole_id) and has_short_id(entry.path):
            self._set(entry, whole_id=whole_id_of(entry.path) or entry.whole_id)
            _publish_labels(entry)
        self._index.note(entry)
        super().save(entry, sync=sync)

    def move(self, entry: Entry, path: str) -> None:
        """If another entry has the new path, its file must be gone, and the two entries swap paths."""
        if path == entry.path:
            return
        del self._by_path[entry.path]
        if (displaced := self.at(path)) is not None:
            self._set(displaced, path=entry.path)
            self._by_path[entry.path] = displaced
            _publish_labels(displaced)
            self.save(displaced, sync=True)
        former_paths = (*(each for each in entry.former_paths if each != path), entry.path)[-_FORMER_PATHS_KEPT:]
        self._set(entry, path=path, former_paths=former_paths)
        self._by_path[path] = entry
        _publish_labels(entry)
        self._index.note(entry)

    def remove(self, key: str) -> None:
        if key in self.entries:
            self._by_path.pop(self.entries[key].path, None)
            self._index.drop(key)
        super().remove(key)

    def count_messages(self, entry: Entry, found: Version) -> int:
        if entry.kind is not FileKind.TRANSCRIPT:
            return 0
        with self.open(entry, found) as stored:
            summary = Inspector(entry.agent, ()).read(stored).summarise(stored)
        if found.number >= entry.last_number:
            self.set_summary(entry, summary)
            self.request_check(entry)
        return summary.messages

    def is_worth_keeping_state(self, size: int) -> bool:
        """A command never sees a later append, and lacks the memory for two checker states of a huge transcript."""
        return self.is_watched or size < _HUGE_BYTES

    def is_on_disk(self, entry: Entry) -> bool:
        """Without a daemon, a deletion may not have been recorded, so the file system is checked too."""
        return entry.on_disk and (self.is_watched or os.path.lexists(entry.path))

    def is_archive_only(self, entry: Entry) -> bool:
        """Whether the transcript was deleted or emptied."""
        return (not entry.summary.messages and entry.held_messages) or not self.is_on_disk(entry)
