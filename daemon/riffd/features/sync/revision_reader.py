"""Reads the bytes of a revision: from the archive as far as it has them, and from the server for the rest."""

import hashlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

from anyio import to_thread

from riffd.base.dictionaries import put
from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource, Source, chunks
from riffd.features.sync.history import Revision, streams_of
from riffd.features.sync.relay import MissingStreamError, Relay
from riffd.features.sync.resolver import AddressResolver
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.catalog import Catalog
from riffd.storage.frames import DamagedArchiveError
from riffd.transcript.secret import Secret
from riffd.transcript.splices import Excerpt, Patched, Splice

_SPOOL_IN_MEMORY_BYTES = 8 << 20
_ON_THE_LOOP_BYTES = 1 << 18
_HASHERS_KEPT = 256


class Spool:
    """A source that is written once. Its temporary file has no name, so a kill leaves nothing behind."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def write(self, data: bytes) -> None:
        self.size += self._file.write(data)

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


class RevisionReader:
    def __init__(self, catalog: Catalog, resolver: AddressResolver, relay: Relay, scratch: Path) -> None:
        self._catalog, self._resolver, self._relay, self._scratch = catalog, resolver, relay, scratch
        self._hashers: dict[str, hashlib._Hash] = {}
        """Hash states by their current digest, so that verifying an append hashes only the appended bytes."""
        self.blocked_secrets: list[Secret] = []

    @contextmanager
    def spool(self) -> Iterator[Spool]:
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, dir=str(self._scratch)) as file:
            yield Spool(file)

    async def hash_of(self, source: Source, end: int, start: int = 0, start_hash: str = "") -> str:
        """Hash the first `end` bytes.

        If the state for `start_hash` is cached, it stands for the bytes before `start`.
        """
        known = self._hashers.get(start_hash)
        hasher, start = (known.copy(), start) if known else (hashlib.sha256(), 0)

        def feed() -> None:
            for data in chunks(source, start, end):
                hasher.update(data)

        feed() if end - start < _ON_THE_LOOP_BYTES else await to_thread.run_sync(feed)
        return put(self._hashers, hasher.hexdigest(), hasher, _HASHERS_KEPT).hexdigest()

    async def starts_with(self, source: Source, sha256: str, size: int, start_hash: str) -> bool:
        """Return whether the first `size` bytes of a source, whose whole hash is `sha256`, hash to `start_hash`."""
        if size >= source.size:
            return sha256 == start_hash
        if start_hash not in self._hashers and await self.hash_of(source, size) != start_hash:
            return False
        return await self.hash_of(source, source.size, size, start_hash) == sha256

    async def _find_archived(
        self, stack: ExitStack, file: TrackedFile, revision: Revision, size: int | None = None
    ) -> Source | None:
        """Open the revision, or its first `size` bytes, if the archive holds it."""
        for adaptation in reversed(file.adaptations):
            is_related = adaptation.revision.extends(revision) or adaptation.revision.sha256 == revision.sha256
            if is_related and (local := await self._find_exact(stack, file, adaptation.local)) is not None:
                shared, end = adaptation.shared_bytes(local), size or revision.size
                if await self.starts_with(shared, adaptation.revision.sha256, revision.size, revision.sha256):
                    return Patched(shared, [Splice(end, shared.size - end, b"")])
        return await self._find_exact(stack, file, revision, size)

    async def shared_hashes(self, file: TrackedFile, revisions: list[Revision]) -> dict[str, str]:
        """Map the hash of each revision that is archived in an adapted form to the hash that its bytes have now."""
        hashes = {}
        for adaptation in file.adaptations:
            with ExitStack() as stack:
                if (local := await self._find_exact(stack, file, adaptation.local)) is not None:
                    for revision in filter(adaptation.revision.extends, {adaptation.revision, *revisions}):
                        hashes[revision.sha256] = await self.hash_of(adaptation.shared_bytes(local), revision.size)
        return hashes

    async def _find_exact(
        self, stack: ExitStack, file: TrackedFile, revision: Revision, size: int | None = None
    ) -> Source | None:
        versions = [
            (entry, version) for entry in self._resolver.revision_entries(file.path) for version in entry.versions
        ]
        for entry, version in sorted(versions, key=lambda each: (each[1].sha256 != revision.sha256, each[1].size)):
            if version.sha256 == revision.sha256 or version.size > revision.size:
                with suppress(DamagedArchiveError):
                    with self._catalog.open(entry, version) as stored:
                        is_found = await self.starts_with(stored, version.sha256, revision.size, revision.sha256)
                    if is_found:
                        return stack.enter_context(self._catalog.open(entry, version, size or revision.size))
        return None

    @asynccontextmanager
    async def open_archived(self, file: TrackedFile, revision: Revision) -> AsyncIterator[Source | None]:
        with ExitStack() as stack:
            yield await self._find_archived(stack, file, revision)

    @asynccontextmanager
    async def open(self, file: TrackedFile, revision: Revision) -> AsyncIterator[Source]:
        """Open a revision, and download what the archive lacks. Downloads are verified against the revision's hash."""
        with ExitStack() as stack:
            source = await self._find_archived(stack, file, revision)
            base = max(file.revisions, key=revision.shared_with, default=None)
            if source is None and base is not None and (shared := revision.shared_with(base)):
                with suppress(DamagedArchiveError):
                    if (start := await self._find_archived(stack, file, base, shared)) is not None:
                        source = await self._fetch(stack, revision, start, base.sha256 if shared == base.size else "")
            if (source := source or await self._fetch(stack, revision, BytesSource(b""), "")) is None:
                raise MissingStreamError(streams_of([revision]), "does not match the file's checksum, so it is refused")
            yield source

    async def _fetch(self, stack: ExitStack, revision: Revision, start: Source, start_hash: str) -> Source | None:
        spool, spans = stack.enter_context(self.spool()), list(revision.spans(start.size))
        for index, span in enumerate(spans):
            try:
                async for data in self._relay.read(*span):
                    spool.write(data)
            except MissingStreamError as missing:
                missing.streams = [stream for stream, _, _ in spans[index:]]  # The later streams may be missing too.
                raise
        if any(any(secret.splices(chunks(spool))) for secret in self.blocked_secrets):
            raise RiffdError("it holds a secret that was redacted here, and waits until its machine has done so too")
        whole = Patched(start, [Splice(start.size, 0, Excerpt(spool, range(spool.size)))])
        return whole if await self.hash_of(whole, whole.size, start.size, start_hash) == revision.sha256 else None
