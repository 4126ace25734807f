"""Builds the follower's state for a file that has none in memory, from a checkpoint if that matches the file."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial

from riffd.agents import EnabledRules
from riffd.base.files import OpenFile, Tail
from riffd.ingest.active import FollowState
from riffd.ingest.pauses import Pause, in_thread
from riffd.storage import checkpoints
from riffd.storage.archive import Appender
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.entry import Entry
from riffd.transcript.agent import FileKind


@dataclass
class ColdReads:
    _catalog: Catalog
    _checkpoints: Checkpoints
    _rules: EnabledRules

    def state_for(self, entry: Entry, file: OpenFile) -> Generator[Pause, None, FollowState]:
        inspector, version = self._rules.inspector(file.path), entry.current
        if version is None or version.size < checkpoints.FROM_BYTES or entry.kind is not FileKind.TRANSCRIPT:
            return FollowState(inspector.checker())
        appender = Appender()

        def starts_with(size: int, sha256: str) -> bool:
            for _ in appender.read(file, size):
                pass
            return appender.offset == size and appender.hasher.hexdigest() == sha256

        def fits(cursor: checkpoints.CheckpointCursor) -> bool:
            return cursor.version == version.number and starts_with(cursor.size, cursor.sha256)

        if (loaded := (yield from in_thread(partial(self._checkpoints.load_checker, entry, inspector, fits)))) is None:
            return FollowState(inspector.checker())
        checker, cursor = loaded
        # Continue the hash here, so that the archive need not hash the same bytes again.
        if (yield from in_thread(partial(starts_with, version.size, version.sha256))):
            self._catalog.recover_unlisted(entry)
            appender.version = version
        return FollowState(checker, Tail.at(file, cursor.size), appender, saved_size=cursor.size)

    def save(self, entry: Entry, state: FollowState, file: OpenFile) -> Iterator[Pause]:
        """Save a checkpoint after a cold read.

        The checker and the archive read the file separately, so they agree only if the file has not changed.
        """
        version = state.appender.version
        is_due = checkpoints.is_due(file.size, state.saved_size) and entry.foreign is None
        if is_due and version and version.size == state.tail.offset and file.now().stamp == file.stamp:
            yield from in_thread(partial(self._checkpoints.save_checker, entry, version, file, state.checker))
