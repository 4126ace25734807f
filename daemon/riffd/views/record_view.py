"""The simplest kind of view: it follows the records of each session's newest version."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import closing

import anyio.lowlevel
from msgspec import Struct

from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.views import EraseReason, View
from riffd.views.decoder import DecodedLine, Decoder

_BYTES_PER_UPDATE, _BYTES_PER_BATCH = 256 << 10, 4 << 20


class Position(Struct, frozen=True):
    """How far a view has read a file. The view stores the position with its data, and can treat it as opaque."""

    version: int
    offset: int = 0
    line: int = 0
    frame: tuple[int, int] = (0, 0)
    """The version's size and compressed size when it was last read to its end."""
    sha256: str = ""
    """The version's hash at that size."""


class RecordView(View):
    """A subclass implements `load`, `position`, `apply`, `erase` and `commit`."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._bytes_in_batch = 0
        self._verified: set[str] = set()

    @abstractmethod
    def position(self, entry: Entry) -> Position | None:
        """Returns the position that `apply` was last given for the entry."""

    @abstractmethod
    def apply(self, entry: Entry, lines: Sequence[DecodedLine], position: Position) -> None:
        """Applies the entry's next complete lines. `position` is the position after them."""

    async def begin(self) -> Iterable[str]:
        self._bytes_in_batch = 0
        return ()

    @property
    def is_full(self) -> bool:
        return self._bytes_in_batch >= _BYTES_PER_BATCH

    async def update(self, entry: Entry) -> bool:
        version, position = entry.versions[-1], self.position(entry)
        if position is not None and not await self._continues(entry, version, position):
            await self.erase([entry.key], EraseReason.OBSOLETE)
            position = self.position(entry)
        position = position or Position(version.number)
        if position.sha256 == version.sha256:
            return True
        taken, is_complete = list[DecodedLine](), True
        with closing(self._decoder.lines(entry, version, position.offset, position.line, frame=position.frame)) as new:
            for line in new:
                taken += [line] * line.is_whole
                if line.end - position.offset >= _BYTES_PER_UPDATE and line.end < version.size:
                    is_complete = False
                    break
        offset, number = (taken[-1].end, taken[-1].number) if taken else (position.offset, position.line)
        end = ((version.size, version.stored), version.sha256) if is_complete else (position.frame, position.sha256)
        self._verified.add(entry.key)
        self._bytes_in_batch += offset - position.offset
        self.apply(entry, taken, Position(version.number, offset, number, *end))
        await anyio.lowlevel.checkpoint()
        return is_complete

    async def _continues(self, entry: Entry, version: Version, position: Position) -> bool:
        """Whether the position is valid for this version. Restoring the archive from a backup can reuse its number."""
        if position.version != version.number or position.offset > version.size:
            return False
        if position.sha256 in ("", version.sha256) or entry.key in self._verified:
            return True
        for answer in self._decoder.files.checking(entry, version, position.frame[0], position.sha256):  # noqa: B007
            await anyio.lowlevel.checkpoint()
        return answer
