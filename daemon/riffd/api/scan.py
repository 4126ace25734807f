"""`riffd scan`, which is no operation: it takes no lock, writes nothing, and needs no daemon."""

import os
import shlex
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from riffd import paths
from riffd.agents import RuleBook
from riffd.errors import RiffdError
from riffd.sessions.liveness import Clients
from riffd.sessions.scanning import Scanned, find_transcripts, scan_files
from riffd.settings import Settings
from riffd.transcript.agent import Inspector
from riffd.transcript.summary import Past
from riffd.watch.tailer import open_file

if TYPE_CHECKING:
    from riffd.repair.journal import Journal
    from riffd.sessions.catalog import Catalog


def places_named(typed: Sequence[str], settings: Settings) -> list[str]:
    """Each file or folder as it was typed, and in place of a session's id its transcript."""
    if all(os.path.exists(each) and not _is_side_folder(each) for each in typed):
        return list(typed)
    from riffd.damage_log import DamageLog
    from riffd.sessions.catalog import Catalog
    from riffd.sessions.copies import Copies
    from riffd.sessions.lookup import find_path
    from riffd.sessions.scope import Scope

    catalog = Catalog(folder := paths.data_folder(), DamageLog(folder))
    copies = Copies(catalog, scope := Scope(settings.watch, settings.exclude, settings.agents.disabled, catalog))
    places = []
    for each in typed:
        if os.path.exists(each):
            places += [f"{each}.jsonl"] * _is_side_folder(each) + [each]
        elif os.path.exists(path := find_path(catalog, scope, copies, each, ".")):
            places.append(path)
        else:
            raise RiffdError(f"only the archive holds {each}; `riffd restore {shlex.quote(each)}` brings it back")
    return places


def _is_side_folder(typed: str) -> bool:
    """In its project's folder, a session's id also names the folder of its side files."""
    return "/" not in typed and os.path.isdir(typed) and os.path.isfile(f"{typed}.jsonl")


def scan_places(
    places: Sequence[str], settings: Settings, on_progress: Callable[[int, int], None], agent: str | None = None
) -> list[Scanned]:
    sizes, scanned = find_transcripts(places, settings, agent)
    done, total, pasts = 0, sum(sizes.values()), dict(_pasts(paths.data_folder(), sizes))
    for file in scan_files(sizes, RuleBook(settings.rules.disabled), Clients(0, settings.watch), pasts):
        scanned.append(file)
        on_progress(done := done + file.size, total)
    return scanned


def _pasts(folder: Path, sizes: dict[str, int]) -> Iterator[tuple[str, Past]]:
    if not (folder / "archive").is_dir():
        return
    from riffd.damage_log import DamageLog
    from riffd.repair.journal import Journal
    from riffd.sessions.catalog import Catalog

    yield from pasts_in(Catalog(folder, DamageLog(folder)), cache(partial(Journal, folder / "journal.jsonl")), sizes)


def pasts_in(catalog: "Catalog", journal: Callable[[], "Journal"], sizes: dict[str, int]) -> Iterator[tuple[str, Past]]:
    """It changes the catalog's entries, and saves none."""
    from riffd.sessions.losses import Losses

    for path, size in sizes.items():
        if (entry := catalog.at(os.path.abspath(path))) is not None and entry.current is not None:
            if size < entry.current.size or entry.past.lost_messages:
                with suppress(OSError, RiffdError), open_file(path) as file:
                    deque((losses := Losses()).read(catalog, entry, entry.versions, journal().rewritten(entry.key)), 0)
                    losses.note(entry, Inspector(entry.agent, ()).read(file))
            yield path, entry.past
