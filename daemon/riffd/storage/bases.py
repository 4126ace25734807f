"""Transcripts that hold no copy of their first turns, and go on from another's bytes."""

from collections.abc import Iterator
from itertools import chain

from riffd.agents import agent_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.places import shared_id
from riffd.transcript.agent import BASE, Shared


def built_on(catalog: Catalog, path: str) -> list[Entry]:
    """Those on the disk that need the transcript at this path, directly or through another."""
    found: dict[str, Entry] = {}
    paths, agent = [path], agent_of(path)
    while paths:
        for entry in catalog.users_of(shared_id(agent.name, Shared(BASE, agent.layout.part_id_of(paths.pop())))):
            if entry.key not in found:
                found[entry.key] = entry
                paths.append(entry.path)
    return [entry for entry in found.values() if entry.on_disk]


def bases_of(catalog: Catalog, entry: Entry) -> Iterator[Entry]:
    """Those that it needs, nearest first, as far as the archive has them."""
    agent, seen = entry.agent, set[str]()
    while (base := entry.summary.base) is not None and base not in seen:
        seen.add(base)
        candidates = chain(catalog.in_conversation(f"{agent.name}:{base}"), list(catalog.entries.values()))
        matches = (e for e in candidates if base in e.path and e.is_session and agent.layout.part_id_of(e.path) == base)
        if (match := next(matches, None)) is None:
            return
        yield (entry := max(catalog.copies_of(match), key=lambda copy: (copy.on_disk, copy.modified_at)))
