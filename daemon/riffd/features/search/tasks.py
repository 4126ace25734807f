"""The work that the search index hands to an indexer, in this process or in another."""

from typing import NamedTuple

from riffd.storage.entry import Entry


class IndexingTask(NamedTuple):
    entry: Entry
    serves: str | None
    """The key of a side file's session."""
    limit: int
    """About this many bytes are read at most."""


class IndexingResult(NamedTuple):
    is_complete: bool
    error: str | None
    """Why a version could not be read to its end."""
