"""Implements `riffd scan` in the calling process. It takes no lock, writes nothing, and needs no daemon."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from riffd.agents import EnabledRules
from riffd.base import paths
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.settings import Settings
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.scanning import Scanned, find_transcripts, scan_files
from riffd.transcript.agent import Inspector
from riffd.transcript.summary import ArchivedHistory

if TYPE_CHECKING:
    from riffd.storage.catalog import Catalog
    from riffd.storage.journal import Journal


def scan_places(
    places: Sequence[str], settings: Settings, on_progress: Callable[[int, int], None], agent: str | None = None
) -> list[Scanned]:
    sizes, scanned = find_transcripts(places, settings, agent)
    done, total, histories = 0, sum(sizes.values()), dict(_load_histories(paths.data_folder(), sizes))
    for file in scan_files(sizes, EnabledRules(settings.rules.disabled), ClientLiveness(0, settings.watch), histories):
        scanned.append(file)
        on_progress(done := done + file.size, total)
    return scanned


def _load_histories(folder: Path, sizes: dict[str, int]) -> Iterator[tuple[str, ArchivedHistory]]:
    if not (folder / "archive").is_dir():
        return
    from riffd.storage.catalog import Catalog
    from riffd.storage.data_folder import DamageLog
    from riffd.storage.journal import Journal

    yield from archived_histories(
        Catalog(folder, DamageLog(folder)), cache(partial(Journal, folder / "journal.jsonl")), sizes
    )


def archived_histories(
    catalog: "Catalog", journal: Callable[[], "Journal"], sizes: dict[str, int]
) -> Iterator[tuple[str, ArchivedHistory]]:
    """Yields the archived history of each path. It updates the catalog's entries in memory, and saves none."""
    from riffd.ingest.losses import LossTracker

    for path, size in sizes.items():
        if (entry := catalog.at(os.path.abspath(path))) is not None and entry.current is not None:
            if size < entry.current.size or entry.past.lost_messages:
                with suppress(OSError, RiffdError), open_file(path) as file:
                    deque(
                        (losses := LossTracker()).read(catalog, entry, entry.versions, journal().rewritten(entry.key)),
                        0,
                    )
                    losses.note(catalog, entry, Inspector(entry.agent, ()).read(file))
            yield path, entry.past
