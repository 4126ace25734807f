"""Asks the full-text index which sessions hold some words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from riffd.store.database import Database
from riffd.store.rpc import record_id

IN_TITLE = -1
"""Stands in for a prompt's offset."""


@dataclass(frozen=True, slots=True)
class Hits:
    stems: list[str]
    places: dict[str, tuple[int, ...]]
    """For each session key that has every word, where each of them is: a prompt's offset, or IN_TITLE."""


async def look_up(database: Database, words: Sequence[str]) -> Hits:
    """The words may be in different prompts, so each is looked up alone."""
    stems: list[str] = []
    places: dict[str, tuple[int, ...]] | None = None
    for word in words:
        stem, prompts, titles = await database.execute(
            "RETURN search::analyze('stems', $word);"
            "SELECT VALUE id FROM prompt WHERE words @@ $word;"
            "SELECT VALUE id FROM title WHERE words @@ $word",
            word=word,
        )
        stems += stem
        found = dict(row.value[1] for row in prompts)
        found.update((row.value[1][0], IN_TITLE) for row in titles)
        if places is None:
            places = {key: (place,) for key, place in found.items()}
        else:
            places = {key: (*places[key], found[key]) for key in places.keys() & found.keys()}
        if not places:
            break
    return Hits(stems, places or {})


async def prompts_at(database: Database, places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], tuple[int, str]]:
    """The line and the text of each prompt, by session key and offset."""
    ids = [record_id("prompt", list(place)) for place in places]
    [rows] = await database.execute("SELECT VALUE [record::id(id), line, text] FROM $ids", ids=ids)
    return {(key, offset): (line, text) for (key, offset), line, text in rows}
