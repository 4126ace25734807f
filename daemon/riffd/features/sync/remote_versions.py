"""Archives the revisions of a file that were never on this disk."""

from collections.abc import Iterable
from dataclasses import dataclass

from riffd.features.sync.group import Group
from riffd.features.sync.history import FileHistory, Revision
from riffd.features.sync.placing import Placer
from riffd.features.sync.relay import MissingStreamError
from riffd.features.sync.resolver import AddressResolver, remote_version_path
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.catalog import Catalog
from riffd.transcript.agent import FileKind


@dataclass
class RemoteVersions:
    """Stores revisions in remote-version entries: archive entries beside the file's own that never reach the disk."""

    _catalog: Catalog
    _group: Group
    _resolver: AddressResolver
    _reader: RevisionReader
    _placer: Placer

    def path_of(self, file: TrackedFile, copy_id: str = "") -> str:
        """Return the path of a remote-version entry, which stays the same when the file moves.

        A diverged copy may grow, so each has an entry of its own.
        """
        label = copy_id[:8] or "earlier"
        return self._resolver.find_remote_version(file.path, label) or remote_version_path(file.path, label)

    async def keep_all(self, file: TrackedFile, history: FileHistory) -> None:
        for revision in _new_to(file, history.revisions):
            await self._keep(file, history, revision, self.path_of(file))

    async def keep_last(self, file: TrackedFile, history: FileHistory, path: str) -> None:
        await self._keep(file, history, history.last, path)

    async def keep_earlier(self, file: TrackedFile, history: FileHistory, *, as_versions: bool = False) -> None:
        """Archive all revisions but the last. One that is unavailable is requested again, and does not block the pull.

        `as_versions` stores them as versions of the file itself, and is for a file that is only in the archive.
        """
        for revision in _new_to(file, history.revisions[:-1]):
            try:
                await self._keep(file, history, revision, file.path if as_versions else self.path_of(file))
            except MissingStreamError as missing:
                self._group.request_resend(missing.streams)
                file.missing = list(dict.fromkeys([*file.missing, revision]))

    async def keep_missing(self, file: TrackedFile, history: FileHistory) -> None:
        for revision in (each for each in history.revisions if each in file.missing):
            await self._keep(file, history, revision, self.path_of(file))

    async def _keep(self, file: TrackedFile, history: FileHistory, revision: Revision, path: str) -> None:
        async with self._reader.open_archived(file, revision) as archived:
            is_archived = archived is not None
        if not is_archived:
            async with self._reader.open(file, revision) as source:
                entry = await self._placer.archive(
                    path, source, history, None if path == file.path else FileKind.SIDE_FILE
                )
            if path == file.path:  # The revision ended in a rewrite that lost nothing.
                self._catalog.note_outgrown(entry, entry.versions[-1].number)
        if path != file.path:
            file.remote_versions = [*(each for each in file.remote_versions if not revision.extends(each)), revision]
        file.missing = [each for each in file.missing if each != revision]


def _new_to(file: TrackedFile, revisions: Iterable[Revision]) -> list[Revision]:
    known = dict.fromkeys(file.revisions)
    return [each for each in revisions if each not in known and not any(other.extends(each) for other in known)]
