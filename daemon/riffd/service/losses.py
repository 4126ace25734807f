"""Notices that a transcript no longer has messages which an archived version of it does."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from riffd.archive.archive import Archive
from riffd.archive.entry import Entry, Version
from riffd.archive.frames import DamagedArchiveError
from riffd.damage_log import DamageLog
from riffd.errors import RiffdError
from riffd.repair.journal import Journal
from riffd.rules.detector import detect
from riffd.transcript.past import Past
from riffd.transcript.records import Node
from riffd.transcript.session import Session
from riffd.transcript.source import chunks
from riffd.transcript.summary import Summary
from riffd.watch.tailer import open_file


class Losses:
    """Messages are told by their ids, since a cut transcript may since have grown past its old length."""

    def __init__(self) -> None:
        self._missing: dict[int, list[Node]] = {}

    def compare(self, archive: Archive, journal: Journal, entry: Entry, versions: Iterable[Version]) -> Iterator[None]:
        """What a repair rewrote has lost nothing that the audit trail does not show."""
        explained = {change.version for change in journal.of(entry.key) if not change.only_appends}
        for version in versions:
            if version.messages and version.number not in explained and version.number not in entry.outgrown:
                then = Session()
                with suppress(DamagedArchiveError), archive.open(entry, version) as stored:
                    for data in chunks(stored):
                        then.feed(data)
                        yield
                    self._missing[version.number] = [node for node in then.nodes.values() if node.is_message]

    def note(self, entry: Entry, now: Session) -> None:
        for number, nodes in list(self._missing.items()):
            nodes = self._missing[number] = [node for node in nodes if node.uuid not in now.nodes]
            # The client takes back a response that was cut off, with its results.
            if not any(node.is_prompt for node in nodes) and len({n.response for n in nodes if n.is_from_model}) < 2:
                entry.outgrown += (number,)
                del self._missing[number]
        lost, version = max(((len(nodes), n) for n, nodes in self._missing.items() if entry.version(n)), default=(0, 0))
        entry.past = Past(entry.held_messages, lost, version)


def pasts_on_record(folder: Path, sizes: dict[str, int]) -> dict[str, Past]:
    """For `scan`, which takes no lock and writes nothing."""
    if not (folder / "archive").is_dir():
        return {}
    archive, pasts = Archive(folder / "archive", DamageLog(folder), lambda _: Summary()), {}
    journal = cache(partial(Journal, folder / "journal.jsonl"))
    for path, size in sizes.items():
        if (entry := archive.at(os.path.abspath(path))) is None or entry.current is None:
            continue
        if size < entry.current.size or entry.past.lost_messages:
            with suppress(OSError, RiffdError), open_file(path) as file:
                deque((losses := Losses()).compare(archive, journal(), entry, entry.versions), maxlen=0)
                losses.note(entry, detect(file).session)
        pasts[path] = entry.past
    return pasts
