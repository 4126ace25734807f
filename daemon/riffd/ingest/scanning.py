"""Checks files without any state: no lock, no archive, no database."""

import gc
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

from riffd.agents import EnabledRules, agent_of, matches_agent_filter
from riffd.base.errors import RiffdError, describe
from riffd.base.files import open_file
from riffd.base.paths import is_below
from riffd.base.settings import Settings
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.recognising import recognise
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind, Inspector
from riffd.transcript.issues import Issue
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory

_PARALLEL_FROM_BYTES = 64 << 20
_FILES_PER_TASK = 32


class Skipped(TypedDict):
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Scanned:
    path: str
    size: int
    issues: tuple[Issue, ...] = ()
    skipped: str | None = None
    is_foreign: bool = False
    is_subagent: bool = False
    """This is determined only for a transcript with issues."""
    why_live: str | None = None
    """Why the file's unfinished end was not checked."""


def find_transcripts(
    places: Sequence[str], settings: Settings, agent: str | None = None
) -> tuple[dict[str, int], list[Scanned]]:
    """Return the size of each transcript in these files and folders, and the folders that cannot be listed."""
    sizes: dict[str, int] = {}
    unlisted: list[Scanned] = []

    def on_error(error: OSError) -> None:
        unlisted.append(Scanned(str(error.filename), 0, skipped=error.strerror))

    for place in places:
        if not os.path.exists(place):
            raise RiffdError(f"there is no such file or folder: {place}")
        if not os.path.isdir(place):
            sizes[place] = os.path.getsize(place)
            continue
        root = (scope := Scope([place], settings.exclude, settings.agents.disabled)).folders[0]
        found = (file for file in scope.files(on_error) if scope.kind_of(file.path) is FileKind.TRANSCRIPT)
        sizes.update(sorted((_as_typed(file.path, root, place), _size(file)) for file in found))
    for path in sizes:
        recognise(path)
    return {path: size for path, size in sizes.items() if matches_agent_filter(agent, os.path.abspath(path))}, unlisted


def _as_typed(path: str, root: str, place: str) -> str:
    return os.path.join(place, path[len(root) :].lstrip("/")) if is_below(path, root) else path


def _size(file: os.DirEntry[str]) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0


def history_of(path: str, history: ArchivedHistory) -> ArchivedHistory:
    """Fill in `held_messages` from the agent's layout. A checker uses that field only if it finds no messages."""
    return history if history.held_messages else ArchivedHistory(agent_of(path).layout.has_held_messages(path))


def scan_file(
    path: str, inspector: Inspector, clients: ClientLiveness | None, history: ArchivedHistory = NO_HISTORY
) -> Scanned:
    """With `clients`, a tool call or a last line that a running client may still finish is not an issue."""
    try:
        with open_file(os.path.realpath(path) if os.path.islink(path) else path) as file:
            checker, client = inspector.read(file), None
            if clients is not None and checker.is_open_ended:
                client = clients.client_of(os.path.abspath(path), checker.summarise(file))
            report = checker.check(file, live=client is not None, past=history_of(path, history))
            is_subagent = bool(report.issues) and checker.summarise(file).is_subagent
    except (OSError, RiffdError, MemoryError) as error:
        return Scanned(path, 0, skipped=describe(error).removesuffix(f": {path}").replace(f"{path} ", "it "))
    skipped = report.foreign or "; ".join(report.failures) or None
    is_foreign, why_live = report.foreign is not None, client.reason if client else None
    return Scanned(path, file.size, report.issues, skipped, is_foreign, is_subagent, why_live)


def scan_files(
    sizes: dict[str, int], rules: EnabledRules, clients: ClientLiveness, histories: dict[str, ArchivedHistory]
) -> Iterator[Scanned]:
    """Yield the results in the given order. A large scan uses every core."""

    def scan(path: str) -> Scanned:
        return scan_file(path, rules.inspector(path), clients, histories.get(path, NO_HISTORY))

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    gc.freeze()  # A collection in a forked worker would copy every page of the parent.
    if min(cores, len(sizes)) < 2 or sum(sizes.values()) < _PARALLEL_FROM_BYTES:
        yield from map(scan, sizes)
        return
    from riffd.base.parallel import map_in_processes

    paths, step = list(sizes), max(1, min(_FILES_PER_TASK, len(sizes) // (4 * cores)))
    batches = [paths[start : start + step] for start in range(0, len(paths), step)]
    for scanned in map_in_processes(lambda batch: list(map(scan, batch)), batches, cores):
        yield from scanned
