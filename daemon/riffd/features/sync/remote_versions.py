"""Sees that the archive holds the editions of a file that were never on this disk."""

from collections.abc import Iterable
from dataclasses import dataclass

from riffd.features.sync.contents import Contents
from riffd.features.sync.files import TrackedFile
from riffd.features.sync.group import Group
from riffd.features.sync.history import FileHistory, Revision
from riffd.features.sync.places import Places, shelf_path
from riffd.features.sync.placing import Placer
from riffd.features.sync.relay import MissingError
from riffd.storage.catalog import Catalog
from riffd.transcript.agent import Kind


@dataclass
class RemoteVersions:
    """A shelf is an entry beside the file's own that is never put on the disk."""

    _catalog: Catalog
    _group: Group
    _places: Places
    _contents: Contents
    _placer: Placer

    def path_of(self, file: TrackedFile, copy_id: str = "") -> str:
        """A copy may grow, and has a shelf to itself. Each stays where it was made, though the file moves."""
        label = copy_id[:8] or "earlier"
        return self._places.existing_shelf(file.path, label) or shelf_path(file.path, label)

    async def keep_all(self, file: TrackedFile, history: FileHistory) -> None:
        for edition in _new_to(file, history.editions):
            await self._keep(file, history, edition, self.path_of(file))

    async def keep_last(self, file: TrackedFile, history: FileHistory, path: str) -> None:
        await self._keep(file, history, history.last, path)

    async def keep_earlier(self, file: TrackedFile, history: FileHistory, *, as_versions: bool = False) -> None:
        """One that cannot be had holds nothing up. `as_versions` is for a file that is only in the archive."""
        for edition in _new_to(file, history.editions[:-1]):
            try:
                await self._keep(file, history, edition, file.path if as_versions else self.path_of(file))
            except MissingError as missing:
                self._group.ask_for(missing.streams)
                file.lacking = list(dict.fromkeys([*file.lacking, edition]))

    async def keep_lacking(self, file: TrackedFile, history: FileHistory) -> None:
        for edition in (each for each in history.editions if each in file.lacking):
            await self._keep(file, history, edition, self.path_of(file))

    async def _keep(self, file: TrackedFile, history: FileHistory, edition: Revision, path: str) -> None:
        async with self._contents.held(file, edition) as held:
            is_held = held is not None
        if not is_held:
            async with self._contents.open(file, edition) as source:
                entry = await self._placer.archive(path, source, history, None if path == file.path else Kind.SIDE_FILE)
            if path == file.path:  # It ended in a rewrite that lost nothing.
                self._catalog.note_outgrown(entry, entry.versions[-1].number)
        if path != file.path:
            file.shelved = [*(each for each in file.shelved if not edition.extends(each)), edition]
        file.lacking = [each for each in file.lacking if each != edition]


def _new_to(file: TrackedFile, editions: Iterable[Revision]) -> list[Revision]:
    known = dict.fromkeys(file.editions)
    return [each for each in editions if each not in known and not any(other.extends(each) for other in known)]
