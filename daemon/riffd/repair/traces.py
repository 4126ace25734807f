"""Finds a secret in the agents' folders and in the archive, and says what removing it would do."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from riffd.agents import AGENTS, agent_of
from riffd.archive.frames import unpacked
from riffd.errors import RiffdError, describe
from riffd.paths import is_below
from riffd.repair import covering
from riffd.repair.redaction import packed_files
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.places import original_of
from riffd.sessions.scope import Scope
from riffd.text import encodable
from riffd.transcript.agent import Agent, Kind
from riffd.transcript.secret import SIGNATURE, Secret
from riffd.transcript.source import Source, lines
from riffd.transcript.values import parse
from riffd.watch.tailer import open_file, walk

_COMMON_OCCURRENCES, _COMMON_FILES = 200, 20
_LINES_NAMED = 20
_FORMAT_DEPTH = 4
_FORMAT_FIELD = re.compile(r"type|role|cwd|model|timestamp|version|uuid|.*(Uuid|UUID)|id|sessionId|parentId")
# Beside its sessions an agent keeps its prompt history, logs and caches, and also settings and credentials.
_HISTORY = re.compile(
    r"(history|session_index)\.jsonl|(state|thread_history|logs)_\d+\.sqlite"
    r"|(paste-cache|debug|log|shell[-_]snapshots|file-history|plans|tasks|todos)/.*",
    re.DOTALL,
)
_NOT_HISTORY = "it is not part of a session, and may be a setting that is in use"
IS_STRUCTURE = "there it is part of the transcript's own structure, such as an id, a folder or a field's name"


@dataclass
class Trace:
    """A file that holds the secret, on the disk or in the archive."""

    path: str
    key: str | None = None
    on_disk: int = 0
    archived: dict[str, int] = field(default_factory=dict)
    """Occurrences by the name of a version or a patch."""
    lines: list[int] = field(default_factory=list)
    thinking_removed: int = 0
    thinking_after: int = 0
    """Signed blocks, which are bound to all that came before them."""
    refusal: str | None = None
    """Why riffd leaves it as it is."""

    @property
    def occurrences(self) -> int:
        """Versions mostly repeat each other."""
        return max([self.on_disk, *self.archived.values()])


class Finder:
    """It only reads."""

    def __init__(self, catalog: Catalog, scope: Scope, secret: Secret, *, refuses_common: bool) -> None:
        self._catalog, self._scope, self._secret = catalog, scope, secret
        self._limit = _COMMON_OCCURRENCES if refuses_common and not secret.looks_random else None
        self._traces: dict[str, Trace] = {}

    def find(self) -> list[Trace]:
        for path, refusal in self._files().items():
            try:
                if count := self._count(covering.occurrences(self._secret, path)):
                    entry = self._catalog.at(path)
                    refusal = refusal if path == encodable(path) else "its name is not UTF-8"
                    self._note(Trace(path, entry.key if entry else None, count, refusal=refusal))
            except (OSError, RiffdError) as error:
                if os.path.lexists(path):
                    self._traces[path] = Trace(path, refusal=f"it could not be searched: {describe(error)}")
        for key in [*self._catalog.entries, *self._catalog.without_index]:
            self._search_archive(key)
        for trace in self._traces.values():
            with suppress(OSError, RiffdError):
                self._inspect(trace)
        return sorted(self._traces.values(), key=lambda trace: trace.path)

    def _count(self, occurrences: Iterable[object]) -> int:
        return sum(1 for _ in islice(occurrences, self._limit and self._limit + 1))

    def _note(self, trace: Trace) -> None:
        self._traces[trace.path] = trace
        found = self._traces.values()
        if self._limit and (len(found) > _COMMON_FILES or sum(each.occurrences for each in found) > self._limit):
            raise CommonError

    def _search_archive(self, key: str) -> None:
        counts = {}
        for path in packed_files(folder := self._catalog.folder / key):
            with suppress(FileNotFoundError):
                if count := self._count(self._secret.splices(unpacked(path))):
                    counts[path.name] = count
        if counts:
            name = entry.path if (entry := self._catalog.entries.get(key)) else str(folder)
            trace = self._traces.get(name) or Trace(name)
            trace.key, trace.archived = key, counts
            self._note(trace)

    def _files(self) -> dict[str, str | None]:
        """Excluded and forgotten sessions too, and a sync tool's copies. Each has the reason to leave it alone."""
        scope, files = self._scope, dict[str, str | None]()
        for home in _agents_homes(scope):
            for file in walk(home, lambda _: None):
                files[file.path] = None if _HISTORY.fullmatch(file.path, len(home) + 1) else _NOT_HISTORY
            files[os.path.realpath(f"{home}.json")] = _NOT_HISTORY
        for file in (file for folder in [*scope.folders, *scope.side_folders] for file in walk(folder, lambda _: None)):
            is_history = not scope.is_named(file.path) or scope.kind_of(original_of(file.path) or file.path)
            files[file.path] = None if is_history else _NOT_HISTORY
        files |= dict.fromkeys(map(str, self._catalog.folder.parent.glob("export-*/*")))  # A kill leaves these.
        for entry in list(self._catalog.entries.values()):
            files[entry.path] = _NOT_HISTORY if entry.foreign and entry.is_named and not entry.versions else None
        return {path: why for path, why in files.items() if not path.endswith((".sqlite-wal", ".sqlite-shm"))}

    def _inspect(self, trace: Trace) -> None:
        entry = self._catalog.entries.get(trace.key or "")
        if trace.on_disk and not covering.packing_of(trace.path):
            with open_file(trace.path) as file:
                self._read_lines(trace, file, entry)
        elif entry is not None and (held := [v for v in entry.versions if f"{v.number}.zst" in trace.archived]):
            with self._catalog.open(entry, held[-1]) as stored:
                self._read_lines(trace, stored, entry)

    def _read_lines(self, trace: Trace, source: Source, entry: Entry | None) -> None:
        is_transcript = (entry.kind if entry else self._scope.kind_of(trace.path)) is Kind.TRANSCRIPT
        covered = self._secret.covered(source)
        trace.thinking_removed = sum(bytes(splice.data).startswith(b"{") for splice in covered.splices)
        for number, ((_, old), (_, new)) in enumerate(zip(lines(source), lines(covered), strict=False), 1):
            if old != new and len(trace.lines) < _LINES_NAMED:
                trace.lines.append(number)
            if trace.lines and is_transcript:
                trace.thinking_after += len(SIGNATURE.findall(new))
            if old != new and is_transcript and _structure(agent_of(trace.path), old, new):
                trace.refusal = trace.refusal or IS_STRUCTURE


class CommonError(Exception):
    """Not a RiffdError, which would pass for one file's fault."""


def _agents_homes(scope: Scope) -> Iterator[str]:
    """Not the parent of a folder of sessions that the user has put among other things."""
    for agent in AGENTS:
        for folder in (each for each in agent.folders() if str(each) in scope.watched_folders()):
            home = os.path.realpath(folder.parent)
            is_usual = is_below(str(folder), scope.home) and "/." in str(folder.parent).removeprefix(scope.home)
            if (is_usual or str(folder.parent) in agent.variables().values()) and not is_below(scope.home, home):
                yield home


def _structure(agent: Agent, old: bytes, new: bytes) -> bool:
    """Whether more than text differs between two lines."""
    try:
        before = parse(old)
    except (ValueError, RecursionError):
        return False
    try:
        return _format(before) != _format(parse(new)) or _links(agent, old) != _links(agent, new)
    except ValueError:
        return True


def _format(value: Any, depth: int = _FORMAT_DEPTH, *, is_outer: bool = True) -> object:
    """The names of the fields above a tool's own, and the values that say what a record is."""
    if not isinstance(value, dict) or not depth:
        return None
    return [
        (
            name,
            part
            if is_outer and _FORMAT_FIELD.fullmatch(name)
            else _format(part, depth - 1, is_outer=name == "payload"),
        )
        for name, part in value.items()
    ]


def _links(agent: Agent, line: bytes) -> object:
    if (record := agent.read_record(line)) is None:
        return None
    calls = [*((call.id, call.name) for call in record.calls), *(result.call_id for result in record.results)]
    return record.parent, record.role, record.model, record.directory, calls
