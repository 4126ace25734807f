"""Checks files without any state: no lock, no archive, no database."""

import gc
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from riffd.errors import RiffdError, describe
from riffd.rules.detector import detect
from riffd.rules.rule import Issue, Rule
from riffd.transcript.past import NO_PAST, Past
from riffd.transcript.summary import summarise
from riffd.watch.clients import Clients
from riffd.watch.layout import Kind, Scope, has_subagents, kind_of
from riffd.watch.tailer import open_file

_PARALLEL_FROM_BYTES = 64 << 20
_FILES_PER_TASK = 32


@dataclass(frozen=True, slots=True)
class Scanned:
    path: str
    size: int
    issues: tuple[Issue, ...] = ()
    skipped: str | None = None
    is_foreign: bool = False
    is_subagent: bool = False
    held_by: str | None = None
    """Why its unfinished end was not judged."""


def find_transcripts(places: Sequence[str], exclude: Sequence[str]) -> tuple[dict[str, int], list[Scanned]]:
    """The size of each transcript in these files and folders, and the folders that cannot be listed."""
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
        files = Scope([place], exclude).files(on_error)
        found = (file for file in files if kind_of(file.path, place) is Kind.TRANSCRIPT)
        sizes.update(sorted((file.path, _size(file)) for file in found))
    return sizes, unlisted


def _size(file: os.DirEntry[str]) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0


def past_of(path: str, messages: int, known: Past) -> Past:
    return known if messages or known.held_messages else Past(held_messages=has_subagents(path))


def scan_file(path: str, rules: Sequence[Rule], clients: Clients | None, known: Past = NO_PAST) -> Scanned:
    """With `clients`, a call or a last line that a running client may yet finish is no issue."""
    try:
        with open_file(os.path.realpath(path) if os.path.islink(path) else path) as file:
            detector = detect(file, rules)
            session = detector.session
            is_open_ended = session.has_partial_line or session.rhythm.pending
            hold = clients and is_open_ended and clients.holder(os.path.abspath(path), summarise(session, file))
            report = detector.check(file, live=bool(hold), past=past_of(path, session.messages, known))
    except (OSError, RiffdError, MemoryError) as error:
        return Scanned(path, 0, skipped=describe(error).removesuffix(f": {path}").replace(f"{path} ", "it "))
    skipped = report.foreign or "; ".join(report.failures) or None
    is_foreign, held_by = report.foreign is not None, hold.reason if hold else None
    return Scanned(path, file.size, report.issues, skipped, is_foreign, session.is_subagent, held_by)


def scan_files(
    sizes: dict[str, int], rules: Sequence[Rule], clients: Clients, pasts: dict[str, Past]
) -> Iterator[Scanned]:
    """In the order given, on every core once there is enough to read."""

    def scan(path: str) -> Scanned:
        return scan_file(path, rules, clients, pasts.get(path, NO_PAST))

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    gc.freeze()
    if min(cores, len(sizes)) < 2 or sum(sizes.values()) < _PARALLEL_FROM_BYTES:
        yield from map(scan, sizes)
        return
    from riffd.service.processes import map_in_processes

    paths, step = list(sizes), max(1, min(_FILES_PER_TASK, len(sizes) // (4 * cores)))
    batches = [paths[start : start + step] for start in range(0, len(paths), step)]
    for scanned in map_in_processes(lambda batch: list(map(scan, batch)), batches, cores):
        yield from scanned
