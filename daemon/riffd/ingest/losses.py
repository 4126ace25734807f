"""Detects that a transcript has lost messages which one of its archived versions holds."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from riffd.base.source import chunks
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.frames import DamagedArchiveError
from riffd.storage.manifest import Version
from riffd.transcript.checker import Checker
from riffd.transcript.summary import ArchivedHistory


class LossTracker:
    """Messages are compared by id, because a truncated transcript may since have grown past its old length."""

    def __init__(self) -> None:
        self._earlier: dict[int, Checker] = {}

    def read(
        self, catalog: Catalog, entry: Entry, versions: Iterable[Version], repaired: Container[int]
    ) -> Iterator[None]:
        """Load the earlier versions. Those that a repair rewrote are skipped, as the journal accounts for them."""
        for version in versions:
            if version.messages and version.number not in repaired and version.number not in entry.outgrown:
                earlier = entry.agent.format.checker(())
                with suppress(DamagedArchiveError), catalog.open(entry, version) as stored:
                    for data in chunks(stored):
                        earlier.feed(data)
                        yield
                    self._earlier[version.number] = earlier

    def note(self, catalog: Catalog, entry: Entry, now: Checker) -> None:
        lost = {number: now.count_lost(earlier) for number, earlier in self._earlier.items()}
        for number in [number for number, count in lost.items() if not count]:
            catalog.note_outgrown(entry, number)
            del self._earlier[number]
        most = max(
            ((count, number) for number, count in lost.items() if count and entry.version(number)), default=(0, 0)
        )
        catalog.set_history(entry, ArchivedHistory(entry.held_messages, *most))
