"""Counts the waste in the given transcripts. It takes no lock, and uses neither the archive nor the database."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import UTC, datetime

from riffd.agents import agent_of
from riffd.base import paths
from riffd.base.errors import RiffdError, describe
from riffd.base.files import open_file
from riffd.base.settings import Settings
from riffd.features.reads.finder import ReadFinder
from riffd.features.reads.history import RepeatedRead
from riffd.features.reads.learning import StalenessThreshold
from riffd.features.reads.staleness import StalenessReport
from riffd.features.reads.waste import Waste, WasteReport, report
from riffd.ingest.scanning import Skipped, find_transcripts
from riffd.storage.places import session_id_of
from riffd.transcript.reading import records_in


class ScannedWaste(WasteReport):
    staleness: StalenessReport
    files: int
    skipped: list[Skipped]


def scan_waste(
    places: Sequence[str], settings: Settings, on_progress: Callable[[int, int], None], agent: str | None = None
) -> ScannedWaste:
    found, unlisted = find_transcripts(places, settings, agent)
    sizes = {os.path.realpath(path): size for path, size in found.items()}
    skipped: list[Skipped] = [{"path": folder.path, "reason": folder.skipped or ""} for folder in unlisted]
    waste, legitimate = list[Waste](), set[tuple[str, Hashable]]()
    staleness = StalenessThreshold(settings.reads, paths.data_folder())
    files, done, total = 0, 0, sum(sizes.values())
    for path, size in sizes.items():
        try:
            repeats = list(_repeats_in(path, float(staleness)))
        except (OSError, RiffdError) as error:
            skipped.append({"path": path, "reason": describe(error).removesuffix(f": {path}")})
            continue
        # As in the table, a call counts once however often its record was written.
        for project, repeat in {repeat.attempt.id: (project, repeat) for project, repeat in repeats}.values():
            identity = repeat.attempt.id, repeat.attempt.at, repeat.attempt.call.path
            if repeat.reason is not None:
                legitimate.add((repeat.reason.value, identity))
                continue
            day, call = datetime.fromtimestamp(repeat.attempt.at, UTC).date().isoformat(), repeat.attempt.call
            session = agent_of(path).name, session_id_of(path)
            waste.append(Waste(identity, day, *session, project, call.path, call.tool, repeat.tokens))
        files += 1
        on_progress(done := done + size, total)
    reasons = Counter(reason for reason, _ in legitimate)
    return {**report(waste, reasons), "staleness": staleness.report(), "files": files, "skipped": skipped}


def _repeats_in(path: str, stale_seconds: float) -> Iterator[tuple[str | None, RepeatedRead]]:
    """Yields each repeat together with the session's project."""
    finder, project = ReadFinder(agent_of(path), stale_seconds), None
    with open_file(path) as file:
        for _, record in records_in(agent_of(path).records, file):
            project = project or record.directory
            yield from ((project, repeat) for repeat in finder.feed(record))
