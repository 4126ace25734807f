"""Runs the detectors of duplicates and repeated reads on what has been archived, with or without the database."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio.lowlevel

from riffd.archive.manifest import Version
from riffd.bounded import put
from riffd.duplicates.detector import DuplicateDetector
from riffd.errors import RiffdError
from riffd.reads.detector import ReadDetector
from riffd.sessions import checkpoints
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.checkpoints import Checkpoints
from riffd.sessions.entry import Entry
from riffd.sessions.events import EntryChanged
from riffd.sessions.pace import gathering_seconds
from riffd.sessions.scope import Scope
from riffd.store.task import StoreTask
from riffd.transcript.agent import reader_of
from riffd.transcript.reading import RecordReader
from riffd.transcript.source import Source, lines

_MAX_READINGS = 64
_RECORDS_PER_PAUSE = 200
_OUTAGE_SECONDS = 5


Detector = ReadDetector | DuplicateDetector


@dataclass
class _Reading:
    version: int
    read: RecordReader
    detectors: list[Detector]
    offset: int = 0
    line: int = 0
    frame: tuple[int, int] = (0, 0)


@dataclass
class Detection:
    """The store writer has the same detectors make rows. Old sessions are left to it for as long as it works,
    which spares a first sync a second reading of everything."""

    _catalog: Catalog
    _scope: Scope
    _checkpoints: Checkpoints
    _bus: Bus
    _store: StoreTask
    _detectors_for: Sequence[Callable[[Entry], Detector]]

    def __post_init__(self) -> None:
        self._events = self._bus.subscribe(EntryChanged)
        self._started_at = time.time()
        self._readings: dict[str, _Reading] = {}
        self._read: dict[str, str] = {}
        """The hash of what was last read of each entry."""
        self._lock = anyio.Lock()

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    async def run(self) -> None:
        while True:
            await self._bus.pace.doze()
            await self._events.wait(_OUTAGE_SECONDS)
            await anyio.sleep(gathering_seconds(await self.catch_up()))

    async def catch_up(self) -> int:
        """Returns how many live sessions had changed."""
        async with self._lock:
            changed = filter(None, map(self._catalog.entries.get, self._events.take_keys(self._catalog.entries)))
            keys = [entry.key for entry in changed if entry.modified_at >= self._started_at - 1]
            for key in [*keys, *(self._store.keys_behind() if self._store.problem else ())]:
                entry = self._catalog.entries.get(key)
                if not (entry and entry.is_session) or self._scope.excludes(entry.path):
                    continue
                if self._read.get(key) != (version := entry.versions[-1]).sha256:
                    self._read[key] = version.sha256
                    with suppress(RiffdError, OSError):  # The archive's upkeep reports a copy that cannot be read.
                        await self._go_on(entry, version)
        return len(keys)

    def _begin(self, entry: Entry, version: Version, stored: Source) -> _Reading:
        """From the store writer's checkpoint, whose detectors have announced all that came before it."""

        def fresh() -> list[Detector]:
            return [make(entry) for make in self._detectors_for]

        if version.size >= checkpoints.FROM_BYTES:
            detectors = fresh()
            if position := self._checkpoints.load_detectors(entry, version, stored, detectors, version.size):
                return _Reading(version.number, reader_of(entry.agent), detectors, *position)
        return _Reading(version.number, reader_of(entry.agent), fresh())

    async def _go_on(self, entry: Entry, version: Version) -> None:
        reading = self._readings.pop(entry.key, None)
        reading = reading if reading and reading.version == version.number else None
        with self._catalog.open(entry, version, seek_point=reading.frame if reading else (0, 0)) as stored:
            reading = reading or self._begin(entry, version, stored)
            for offset, line in lines(stored, reading.offset):
                if line.endswith(b"\n"):
                    reading.offset, reading.line = reading.offset + len(line), reading.line + 1
                    for read in reading.read(line, offset, reading.line):
                        if read.news is not None:
                            for detector in reading.detectors:
                                detector.read(read.line, read.news)
                    if reading.line % _RECORDS_PER_PAUSE == 0:
                        await anyio.lowlevel.checkpoint()
        for detector in reading.detectors:
            detector.announce()
        reading.frame = (version.size, version.stored)
        put(self._readings, entry.key, reading, _MAX_READINGS)
