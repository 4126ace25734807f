"""Sessions that were made from others. A fork continues from the bytes of its base, and a conversion is a copy."""

from collections.abc import Iterator
from itertools import chain

from riffd.agents import agent_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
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
        candidates = chain(catalog.in_conversation(f"{agent.name}:{base}"), catalog.entries.values())
        matches = (e for e in candidates if base in e.path and e.is_session and agent.layout.part_id_of(e.path) == base)
        if (match := next(matches, None)) is None:
            return
        yield (entry := max(catalog.copies_of(match), key=lambda copy: (copy.on_disk, copy.modified_at)))


def converted_from(catalog: Catalog, journal: Journal, entry: Entry) -> Entry | None:
    """Return the session of which this one is a conversion, if the archive has it."""
    conversion = journal.conversions.get(entry.conversation) if entry.is_main else None
    return None if conversion is None else _main_of(catalog, conversion.source)


def converted_to(catalog: Catalog, journal: Journal, entry: Entry) -> list[Entry]:
    copies = (each.copy for each in journal.conversions.values() if each.source == entry.conversation)
    return list(filter(None, (_main_of(catalog, copy) for copy in copies))) if entry.is_main else []


def _main_of(catalog: Catalog, conversation: str) -> Entry | None:
    mains = (entry for entry in catalog.in_conversation(conversation) if entry.is_session and entry.is_main)
    return max(mains, key=lambda entry: (entry.on_disk, entry.modified_at), default=None)
