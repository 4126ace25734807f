"""The bytes of an edition: from the archive where it has them, and from the server for the rest."""

import hashlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

from anyio import to_thread

from riffd.base.bounded import put
from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource, Source, chunks
from riffd.features.sync.files import TrackedFile
from riffd.features.sync.history import Revision, streams_of
from riffd.features.sync.places import Places
from riffd.features.sync.relay import MissingError, Relay
from riffd.storage.catalog import Catalog
from riffd.storage.frames import DamagedArchiveError
from riffd.transcript.secret import Secret
from riffd.transcript.splices import Excerpt, Patched, Splice

_SPOOL_IN_MEMORY_BYTES = 8 << 20
_ON_THE_LOOP_BYTES = 1 << 18
_HASHERS_KEPT = 256


class Spool:
    """A source that is written once. It has no name on the disk, so nothing is left of it after a kill."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def write(self, data: bytes) -> None:
        self.size += self._file.write(data)

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


class Contents:
    def __init__(self, catalog: Catalog, places: Places, relay: Relay, scratch: Path) -> None:
        self._catalog, self._places, self._relay, self._scratch = catalog, places, relay, scratch
        self._hashers: dict[str, hashlib._Hash] = {}
        """By their digest so far, so that proving an append costs its own size."""
        self.unwanted: list[Secret] = []

    @contextmanager
    def spool(self) -> Iterator[Spool]:
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, dir=str(self._scratch)) as file:
            yield Spool(file)

    async def hash_of(self, source: Source, end: int, start: int = 0, start_hash: str = "") -> str:
        """Of the first `end` bytes. Those before `start` are taken to have `start_hash`, if that was seen before."""
        known = self._hashers.get(start_hash)
        hasher, start = (known.copy(), start) if known else (hashlib.sha256(), 0)

        def feed() -> None:
            for data in chunks(source, start, end):
                hasher.update(data)

        feed() if end - start < _ON_THE_LOOP_BYTES else await to_thread.run_sync(feed)
        return put(self._hashers, hasher.hexdigest(), hasher, _HASHERS_KEPT).hexdigest()

    async def starts_with(self, source: Source, sha256: str, size: int, start_hash: str) -> bool:
        """Whether a source, whose own hash is known, starts with `size` bytes that have another."""
        if size >= source.size:
            return sha256 == start_hash
        if start_hash not in self._hashers and await self.hash_of(source, size) != start_hash:
            return False
        return await self.hash_of(source, source.size, size, start_hash) == sha256

    async def _held(
        self, stack: ExitStack, file: TrackedFile, edition: Revision, size: int | None = None
    ) -> Source | None:
        """The edition, or its first `size` bytes, if the archive holds it."""
        versions = [(entry, version) for entry in self._places.holders_of(file.path) for version in entry.versions]
        for entry, version in sorted(versions, key=lambda each: (each[1].sha256 != edition.sha256, each[1].size)):
            if version.sha256 == edition.sha256 or version.size > edition.size:
                with suppress(DamagedArchiveError):
                    with self._catalog.open(entry, version) as stored:
                        is_found = await self.starts_with(stored, version.sha256, edition.size, edition.sha256)
                    if is_found:
                        return stack.enter_context(self._catalog.open(entry, version, size or edition.size))
        return None

    @asynccontextmanager
    async def held(self, file: TrackedFile, edition: Revision) -> AsyncIterator[Source | None]:
        with ExitStack() as stack:
            yield await self._held(stack, file, edition)

    @asynccontextmanager
    async def open(self, file: TrackedFile, edition: Revision) -> AsyncIterator[Source]:
        """Whatever comes from the server has been checked against the edition's hash."""
        with ExitStack() as stack:
            source = await self._held(stack, file, edition)
            base = max(file.editions, key=edition.shared_with, default=None)
            if source is None and base is not None and (shared := edition.shared_with(base)):
                with suppress(DamagedArchiveError):
                    if (start := await self._held(stack, file, base, shared)) is not None:
                        source = await self._fetch(stack, edition, start, base.sha256 if shared == base.size else "")
            if (source := source or await self._fetch(stack, edition, BytesSource(b""), "")) is None:
                raise MissingError(streams_of([edition]), "does not match the file's checksum, so it is refused")
            yield source

    async def _fetch(self, stack: ExitStack, edition: Revision, start: Source, start_hash: str) -> Source | None:
        spool, spans = stack.enter_context(self.spool()), list(edition.spans(start.size))
        for index, span in enumerate(spans):
            try:
                async for data in self._relay.read(*span):
                    spool.write(data)
            except MissingError as missing:
                missing.streams = [stream for stream, _, _ in spans[index:]]  # Those after it may be gone too.
                raise
        if any(any(secret.splices(chunks(spool))) for secret in self.unwanted):
            raise RiffdError("it holds a secret that was redacted here, and waits until its machine has done so too")
        whole = Patched(start, [Splice(start.size, 0, Excerpt(spool, range(spool.size)))])
        return whole if await self.hash_of(whole, whole.size, start.size, start_hash) == edition.sha256 else None
