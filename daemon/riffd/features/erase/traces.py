"""Finds a secret in the agents' folders and in the archive, and reports what removing it would do."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from riffd.agents import agent_of
from riffd.base.errors import RiffdError, describe
from riffd.base.files import open_file
from riffd.base.source import BytesSource, Source, chunks
from riffd.base.text import encodable
from riffd.editing import masking
from riffd.features.erase.scan_targets import scan_targets, unsearchable_folders
from riffd.features.erase.staging import packed_files
from riffd.storage.archive import INDEX_NAMES
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.frames import unpacked
from riffd.storage.scope import Scope
from riffd.transcript.agent import Agent, FileKind
from riffd.transcript.secret import SIGNATURE, Secret
from riffd.transcript.splices import Patched, Splice, bounded_lines
from riffd.transcript.structure import MAX_PARSED_BYTES, alters_structure, may_alter_structure

_COMMON_OCCURRENCES, _COMMON_FILES = 200, 20
_LINES_NAMED = 20
IS_STRUCTURE = "there it is part of the transcript's own structure, such as an id, a folder or a field's name"


@dataclass
class SecretMatch:
    """A file that holds the secret, on the disk or in the archive."""

    path: str
    key: str | None = None
    on_disk: int = 0
    archived: dict[str, int] = field(default_factory=dict)
    """The number of occurrences in each archived version or patch, by file name."""
    lines: list[int] = field(default_factory=list)
    thinking_removed: int = 0
    thinking_after: int = 0
    """The number of signed thinking blocks after the secret. A signature is bound to all the text before it."""
    refusal: str | None = None
    """The reason why riffd leaves the file unchanged."""

    @property
    def occurrences(self) -> int:
        """The highest count in any one copy. A sum would mislead, because versions mostly repeat each other."""
        return max([self.on_disk, *self.archived.values()])


class SecretFinder:
    """Searches the files on disk and the archive, and changes neither."""

    def __init__(self, catalog: Catalog, scope: Scope, secret: Secret, *, refuses_common: bool) -> None:
        self._catalog, self._scope, self._secret = catalog, scope, secret
        self._limit = _COMMON_OCCURRENCES if refuses_common and not secret.looks_random else None
        self._matches: dict[str, SecretMatch] = {}

    def find(self) -> list[SecretMatch]:
        for path, refusal in scan_targets(
            self._catalog, self._scope, lambda error: self._fail(error.filename, error)
        ).items():
            with self._recording_failure(path):
                if count := self._count(masking.occurrences(self._secret, path)):
                    entry = self._catalog.at(path)
                    self._add_match(SecretMatch(path, entry.key if entry else None, count, refusal=refusal))
        for key in [*self._catalog.entries, *self._catalog.without_index]:
            with self._recording_failure(str(self._catalog.folder / key)):
                self._search_archive(key)
        for match in self._matches.values():
            try:
                with suppress(OSError, RiffdError):
                    self._inspect(match)
            except Exception as error:
                match.refusal = match.refusal or f"it could not be checked: {describe(error)}"
        self._matches |= {
            path: SecretMatch(path, refusal=why) for path, why in unsearchable_folders(self._scope).items()
        }
        return sorted(self._matches.values(), key=lambda match: match.path)

    @contextmanager
    def _recording_failure(self, path: str) -> Iterator[None]:
        """Record any failure, even a MemoryError, against this file, so that the search can continue."""
        try:
            yield
        except TooCommonError:
            raise
        except Exception as error:
            self._fail(path, error)

    def _fail(self, path: str, error: Exception) -> None:
        if os.path.lexists(path):
            self._matches[path] = SecretMatch(path, refusal=f"it could not be searched: {describe(error)}")

    def _count(self, occurrences: Iterable[object]) -> int:
        return sum(1 for _ in islice(occurrences, self._limit and self._limit + 1))

    def _add_match(self, match: SecretMatch) -> None:
        self._matches[match.path] = match
        if self._limit is not None and is_too_common(self._secret, self._matches.values()):
            raise TooCommonError

    def _search_archive(self, key: str) -> None:
        counts = {}
        for path in packed_files(folder := self._catalog.folder / key):
            with self._recording_failure(str(path)):
                if count := self._count(self._secret.splices(unpacked(path))):
                    counts[path.name] = count
        entry = self._catalog.entries.get(key)
        # The title can outlive a lost version, and may be truncated in the middle of the secret.
        if not counts and entry and self._secret.is_in(encodable(f"{entry.summary.title or ''}…").encode()):
            counts[INDEX_NAMES[0]] = 1
        if counts:
            name = entry.path if entry else str(folder)
            match = self._matches.get(name) or SecretMatch(name)
            match.key, match.archived = key, counts
            self._add_match(match)

    def _inspect(self, match: SecretMatch) -> None:
        entry = self._catalog.entries.get(match.key or "")
        if match.on_disk and not masking.packing_of(match.path):
            with open_file(match.path) as file:
                self._read_lines(match, file, entry)
        elif entry is not None and (versions := [v for v in entry.versions if f"{v.number}.zst" in match.archived]):
            with self._catalog.open(entry, versions[-1]) as stored:
                self._read_lines(match, stored, entry)

    def _read_lines(self, match: SecretMatch, source: Source, entry: Entry | None) -> None:
        is_transcript = (entry.kind if entry else self._scope.kind_of(match.path)) is FileKind.TRANSCRIPT
        masked = self._secret.masked(source)
        splices, agent = masked.splices, agent_of(match.path)
        match.thinking_removed = sum(map(_replaces_thinking, splices))
        if is_transcript and match.path.endswith(".json"):
            document = source.read(0, source.size) if source.size <= MAX_PARSED_BYTES else None
            if _alters_structure(agent, source, range(source.size), document, splices):
                match.refusal = match.refusal or IS_STRUCTURE
        for number, (span, line) in enumerate(bounded_lines(source, MAX_PARSED_BYTES), 1):
            first, last = (bisect_left(splices, end, key=lambda each: each.offset) for end in (span.start, span.stop))
            line_splices = splices[first:last]
            if line_splices and len(match.lines) < _LINES_NAMED:
                match.lines.append(number)
            if match.lines and is_transcript:
                parts = [_masked(line, span, line_splices)] if line else chunks(masked, span.start, span.stop)
                match.thinking_after += sum(len(SIGNATURE.findall(part)) for part in parts)
            if line_splices and is_transcript and _alters_structure(agent, source, span, line, line_splices):
                match.refusal = match.refusal or IS_STRUCTURE


def _replaces_thinking(splice: Splice) -> bool:
    return bytes(splice.data).startswith(b"{")


def _masked(data: bytes, span: range, splices: Sequence[Splice]) -> bytes:
    """Apply splices, given in the file's offsets, to the bytes of one span of it."""
    if not splices:
        return data
    shifted = [splice._replace(offset=splice.offset - span.start) for splice in splices]
    return Patched(BytesSource(data), shifted).read(0, len(data))


def _alters_structure(agent: Agent, source: Source, span: range, data: bytes | None, splices: Sequence[Splice]) -> bool:
    """Return whether the splices change the transcript's structure.

    `data` is the content of the span, or None if it is too long to parse.
    """
    if data is not None:
        return alters_structure(agent, data, _masked(data, span, splices))
    return any(may_alter_structure(source, splice) for splice in splices if not _replaces_thinking(splice))


def is_too_common(secret: Secret, matches: Iterable[SecretMatch]) -> bool:
    counts = [match.occurrences for match in matches if match.occurrences]
    return not secret.looks_random and (len(counts) > _COMMON_FILES or sum(counts) > _COMMON_OCCURRENCES)


class TooCommonError(Exception):
    """Aborts the search. It is not a RiffdError, because that would be handled as the failure of a single file."""
