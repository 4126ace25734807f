"""Forks and their bases. A fork has no copy of its first turns, and continues from the bytes of its base."""

from collections.abc import Iterator
from itertools import chain

from riffd.agents import agent_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.places import shared_id
from riffd.transcript.agent import BASE, SharedFiles


def built_on(catalog: Catalog, path: str) -> list[Entry]:
    """Return the transcripts on the disk that depend on the one at `path`, directly or transitively."""
    found: dict[str, Entry] = {}
    paths, agent = [path], agent_of(path)
    while paths:
        for entry in catalog.users_of(shared_id(agent.name, SharedFiles(BASE, agent.layout.part_id_of(paths.pop())))):
            if entry.key not in found:
                found[entry.key] = entry
                paths.append(entry.path)
    return [entry for entry in found.values() if entry.on_disk]


def bases_of(catalog: Catalog, entry: Entry) -> Iterator[Entry]:
    """Yield the transcripts that the entry depends on, nearest first, as far as the archive has them."""
    agent, seen = entry.agent, set[str]()
    while (base := entry.summary.base) is not None and base not in seen:
        seen.add(base)
        candidates = chain(catalog.in_conversation(f"{agent.name}:{base}"), list(catalog.entries.values()))
        matches = (e for e in candidates if base in e.path and e.is_session and agent.layout.part_id_of(e.path) == base)
        if (match := next(matches, None)) is None:
            return
        yield (entry := max(catalog.copies_of(match), key=lambda copy: (copy.on_disk, copy.modified_at)))
