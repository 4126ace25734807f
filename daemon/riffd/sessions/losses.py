"""Notices that a transcript no longer has messages which an archived version of it does."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from riffd.archive.frames import DamagedArchiveError
from riffd.archive.manifest import Version
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.transcript.agent import Checker
from riffd.transcript.source import chunks
from riffd.transcript.summary import Past


class Losses:
    """Messages are told by their ids, since a cut transcript may since have grown past its old length."""

    def __init__(self) -> None:
        self._earlier: dict[int, Checker] = {}

    def read(
        self, catalog: Catalog, entry: Entry, versions: Iterable[Version], repaired: Container[int]
    ) -> Iterator[None]:
        """What a repair rewrote has lost nothing that the audit trail does not show."""
        for version in versions:
            if version.messages and version.number not in repaired and version.number not in entry.outgrown:
                earlier = entry.agent.checker(())
                with suppress(DamagedArchiveError), catalog.open(entry, version) as stored:
                    for data in chunks(stored):
                        earlier.feed(data)
                        yield
                    self._earlier[version.number] = earlier

    def note(self, entry: Entry, now: Checker) -> None:
        lost = {number: now.count_lost(earlier) for number, earlier in self._earlier.items()}
        for number in [number for number, count in lost.items() if not count]:
            entry.outgrown += (number,)
            del self._earlier[number]
        most = max(
            ((count, number) for number, count in lost.items() if count and entry.version(number)), default=(0, 0)
        )
        entry.past = Past(entry.held_messages, *most)
