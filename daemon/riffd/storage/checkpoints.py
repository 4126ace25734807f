"""Checkpoints: a reader's saved state after a long transcript's first bytes, so that it need not read them again.

A checkpoint is stored in its entry's folder, and may quote the conversation. It is a cache: if anything is wrong with
it, the reader starts from the first byte. No repair is planned from a checkpoint.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard
from msgspec import Struct

from riffd.base import durable, saved
from riffd.base.build import BUILD
from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.storage.catalog import Catalog
from riffd.storage.disk import Disk
from riffd.storage.entry import Entry
from riffd.storage.frames import compress_all
from riffd.storage.manifest import Version
from riffd.storage.scope import Scope
from riffd.transcript.agent import Inspector
from riffd.transcript.checker import Checker

FROM_BYTES = 4 << 20
"""Rereading a shorter transcript takes about as long as using its checkpoints would."""
_REFRESH_GROWTH_SHARE = 1 / 32
_EDGE_BYTES = 8192
_END = b"end\n"
_CHECKER, _DETECTORS = "checker", "detectors"
_Reader = TypeVar("_Reader")


class CheckpointCursor(Struct, frozen=True):
    """Identifies the bytes that a checkpoint covers."""

    made_by: str
    version: int
    size: int
    sha256: str
    edges: str

    def starts(self, version: Version, stored: Source) -> bool:
        """Whether the version starts with these bytes.

        A version only grows, so comparing the first and last bytes is enough. A file on the disk needs the whole hash.
        """
        return self.version == version.number and self.size <= version.size and self.edges == _edges(stored, self.size)


def is_due(size: int, saved_size: int) -> bool:
    return size >= FROM_BYTES and size - saved_size > size * _REFRESH_GROWTH_SHARE


@dataclass
class Checkpoints:
    """Saves and loads checkpoints. Any thread may call it."""

    _catalog: Catalog
    _scope: Scope
    _disk: Disk

    def save_checker(self, entry: Entry, version: Version, source: Source, checker: Checker) -> None:
        self._save(entry, _CHECKER, version, source, checker.save())

    def load_checker(
        self, entry: Entry, inspector: Inspector, fits: Callable[[CheckpointCursor], bool]
    ) -> tuple[Checker, CheckpointCursor] | None:
        def restore(cursor: CheckpointCursor, parts: Iterator[bytes]) -> tuple[Checker, CheckpointCursor] | None:
            if not fits(cursor):
                return None
            (checker := inspector.checker()).load(parts)
            return checker, cursor

        return self._load(entry, _CHECKER, restore)

    def save_detectors(
        self, entry: Entry, version: Version, stored: Source, lines: int, detectors: Sequence[saved.Saved]
    ) -> None:
        if entry.agent.records.reader() is None:  # A stateful reader cannot resume from a checkpoint.
            self._save(entry, _DETECTORS, version, stored, chain([b"%d" % lines], map(saved.dump, detectors)))

    def load_detectors(
        self, entry: Entry, version: Version, detectors: Sequence[saved.Saved], up_to: int
    ) -> tuple[int, int] | None:
        """Restore the detectors, and return how many bytes and lines they have read.

        After a result of None they may be partly loaded, and must be discarded.
        """

        def restore(cursor: CheckpointCursor, parts: Iterator[bytes]) -> tuple[int, int] | None:
            with self._catalog.open(entry, version) as stored:
                if cursor.size > up_to or not cursor.starts(version, stored):
                    return None
            lines = int(next(parts, b""))
            for detector, part in zip(detectors, parts, strict=True):
                saved.load(detector, part)
            return cursor.size, lines

        return self._load(entry, _DETECTORS, restore)

    def _save(self, entry: Entry, name: str, version: Version, source: Source, parts: Iterable[bytes]) -> None:
        """Save the state after all of `version`, whose bytes `source` holds. No part may contain a newline."""
        # The disk may be full, the session may be forgotten meanwhile, and JSON cannot hold a lone surrogate.
        with suppress(OSError, RiffdError, UnicodeEncodeError):
            is_unwanted = self._scope.excludes(entry.path) or self._disk.space().is_low
            if is_unwanted or (first := next(parts := iter(parts), None)) is None:
                return
            edges = _edges(source, version.size)
            cursor = msgspec.json.encode(
                CheckpointCursor(_producer_id(entry), version.number, version.size, version.sha256, edges)
            )
            lines = chain((part + b"\n" for part in chain([cursor, first], parts)), [_END])
            durable.write_durably(
                self._path(entry, name), compress_all(lines), sync=False, scratch=self._catalog.folder
            )

    def _load(
        self, entry: Entry, name: str, restore: Callable[[CheckpointCursor, Iterator[bytes]], _Reader | None]
    ) -> _Reader | None:
        """Return the result of `restore` if the checkpoint is intact. `restore` raises ValueError for invalid parts."""
        with (
            suppress(OSError, RiffdError, ValueError, msgspec.DecodeError, zstandard.ZstdError),
            self._path(entry, name).open("rb") as file,
            io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file)) as lines,
        ):
            cursor = msgspec.json.decode(lines.readline(), type=CheckpointCursor)
            is_usable = cursor.made_by == _producer_id(entry) and not self._scope.excludes(entry.path)
            if is_usable and (reader := restore(cursor, _parts(lines))) is not None:
                return None if lines.read() else reader  # Reading to the end verifies the zstd checksum.
        return None

    def _path(self, entry: Entry, name: str) -> Path:
        return self._catalog.checkpoint_path(entry.key, name)


def _parts(lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        if line == _END:
            return
        yield line
    raise ValueError("it is cut short")


def _producer_id(entry: Entry) -> str:
    return f"{BUILD} {entry.agent.name}"


def _edges(source: Source, size: int) -> str:
    edge = min(size, _EDGE_BYTES)
    return sha256(source.read(0, edge) + source.read(size - edge, edge)).hexdigest()
