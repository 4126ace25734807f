"""Verifies an archive entry against its checksums and the journal, and rebuilds damaged parts from intact ones."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source, chunks
from riffd.editing.editor import replay
from riffd.editing.writing import starts_with
from riffd.storage.archive import INDEX_NAMES
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DamageLog
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Content, Journal
from riffd.storage.manifest import Version
from riffd.storage.places import kind_of
from riffd.transcript.agent import FileKind

_KEY = re.compile(r"([\w-]*)\.[0-9a-f]{8}")


class Healer:
    def __init__(self, catalog: Catalog, journal: Journal, damage: DamageLog | None) -> None:
        """Without `damage`, it heals without a report."""
        self.unhealed: set[tuple[str, int]] = set()
        """Every version of the entries that could not be healed. An older version may be all that is left."""
        self._catalog = catalog
        self._journal = journal
        self._damage = damage

    def _note(self, message: str, *, healed: bool) -> None:
        if self._damage is not None:
            self._damage.note("archive", message, healed=healed)

    def rebuild_indexes(self, known_paths: Callable[[], Iterable[str]], unknown_folder: str) -> None:
        """Rebuild lost or damaged indexes at startup. An entry whose path is unknown is listed in `unknown_folder`."""
        catalog = self._catalog
        paths = catalog.copies_without_index(known_paths()) if catalog.without_index else {}
        paths |= {change.key: change.path for change in self._journal.changes.values()}
        for key in sorted(catalog.without_index):
            folder, name = catalog.folder / key, _KEY.fullmatch(key)
            path = paths.get(key) or os.path.join(unknown_folder, f"{name and name[1]}.jsonl")
            if name is None or not folder.is_dir() or catalog.at(path) is not None:
                continue
            entry = catalog.add(path, kind_of(path) or FileKind.TRANSCRIPT, key=key)
            catalog.recover_unlisted(entry)
            if key not in paths:
                catalog.note_not_on_disk(entry)
                if not entry.held_messages:
                    catalog.demote_to_side_file(entry)
            # If a crash interrupted the first archiving, there is no index yet and the file still exists.
            if any((folder / each).exists() for each in INDEX_NAMES) or (entry.versions and not os.path.exists(path)):
                self._note(
                    f"{folder / INDEX_NAMES[0]} and its spare were lost; the copy is listed as {path}", healed=True
                )
            catalog.save(entry, sync=True)
        for entry in (entry for entry in catalog.loaded_from_spare if entry.key in catalog.entries):
            catalog.recover_unlisted(entry)
            index = catalog.folder / entry.key / INDEX_NAMES[0]
            self._note(f"{index} was damaged, and is made again from its spare and the copies", healed=True)
            catalog.save(entry, sync=True)

    def is_sound(self, entry: Entry) -> bool:
        """Read back all of the entry. This changes nothing, so it may run while the file is being followed."""
        catalog = self._catalog
        return (
            (not entry.versions or all(catalog.read_index(entry.key, name) for name in INDEX_NAMES))
            and all(catalog.is_intact(entry, version) for version in entry.versions)
            and all(map(self._can_replay, self._with_undo_data(entry)))
        )

    def heal(self, entry: Entry) -> None:
        """The caller must ensure that nothing else is writing the entry."""
        catalog = self._catalog
        for path in (catalog.folder / entry.key / name for name in INDEX_NAMES):
            # The first release wrote a spare for only some entries.
            if catalog.read_index(entry.key, path.name) is None and (path.exists() or entry.verified_at):
                self._note(f"{path} was damaged, and is written again", healed=True)
        catalog.recover_unlisted(entry)
        self.unhealed = {each for each in self.unhealed if each[0] != entry.key}
        changes = [change for change in self._with_undo_data(entry) if change.id not in self._journal.damaged]
        unlisted = {c.version: c for c in changes if c.version and entry.version(c.version) is None}
        originals = [Version(n, c.before.size, 0, c.before.sha256, c.at.timestamp()) for n, c in unlisted.items()]
        damaged = [*originals, *(version for version in entry.versions if not catalog.is_intact(entry, version))]
        broken = [change for change in changes if not self._can_replay(change)]
        # Repeat, because a patch can be rebuilt from the version after it, and that version from the patch.
        while damaged or broken:
            left = (
                [v for v in damaged if not self._heal_version(entry, v)],
                [c for c in broken if not self.heal_patch(entry, c)],
            )
            if left == (damaged, broken):
                break
            damaged, broken = left
        for version in (version for version in damaged if version in entry.versions):
            self._report_unhealable(entry, version)
            self.unhealed.update((entry.key, each.number) for each in entry.versions)
        for change in broken:
            self._note(f"the undo data of repair {change.id} is damaged ({entry.path})", healed=False)
        catalog.save(entry, sync=True)

    def _heal_version(self, entry: Entry, version: Version) -> bool:
        if (entry.key, version.number) in self._journal.pruned:
            self._catalog.drop_version(entry, version)
            return True
        for source in self._sources_of(entry, Content(version.size, version.sha256)):
            self._catalog.rewrite(entry, version, source)
            path = self._catalog.path_of(entry, version)
            self._note(f"{path} did not match its checksum, and is copied again ({entry.path})", healed=True)
            return True
        return False

    def heal_patch(self, entry: Entry, change: Change) -> bool:
        if self._can_replay(change):
            return True
        for source in self._sources_of(entry, change.after):
            spans, shift = [], 0
            for offset, removed, added in change.splices:
                spans.append((offset + shift, offset + shift + added))
                shift += added - removed
            inserted = (data for span in spans for data in chunks(source, *span))
            self._catalog.save_patch(entry, change.id, inserted)
            break
        if is_healed := self._can_replay(change):
            self._note(f"the undo data of repair {change.id} was damaged, and is made again", healed=True)
        return is_healed

    def _report_unhealable(self, entry: Entry, version: Version) -> None:
        """Keep a damaged file, since `zstd` can read part of it. A version whose file is gone is unlisted."""
        if (path := self._catalog.path_of(entry, version)).exists():
            self._note(f"{path} does not match its checksum, and no other copy does ({entry.path})", healed=False)
        else:
            self._note(
                f"{path} is gone, and no other copy holds version {version.number} of {entry.path}", healed=False
            )
            self._catalog.drop_version(entry, version)

    def _sources_of(self, entry: Entry, wanted: Content) -> Iterator[Source]:
        """Yield each source that starts with the wanted bytes: the file itself, a version, or a repair's result."""
        openers: list[Callable[[], AbstractContextManager[Source]]] = [
            partial(open_file, entry.path),
            *(partial(self._catalog.open, entry, version) for version in entry.versions),
            *(partial(replay, self._catalog, change) for change in self._journal.of(entry.key)),
        ]
        for opener in openers:
            with suppress(OSError, RiffdError), opener() as source:
                if starts_with(source, wanted):
                    yield source

    def _can_replay(self, change: Change) -> bool:
        with suppress(RiffdError), replay(self._catalog, change) as result:
            return starts_with(result.base, change.before) and starts_with(result, change.after)
        return False

    def _with_undo_data(self, entry: Entry) -> list[Change]:
        return [change for change in self._journal.of(entry.key) if change.id not in self._journal.without_undo_data]
