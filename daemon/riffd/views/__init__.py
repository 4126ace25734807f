"""Views: everything that is derived from the archive, can be rebuilt from it, and may lag behind it.

A feature lists its views in `Feature.views`. The runner then decides what each one reads and erases, and when.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import Protocol, runtime_checkable

from riffd.storage.entry import Entry


class EraseReason(Enum):
    JOB = auto()
    """A `forget` or a `redact` covers the entries. No trace of their text may stay on the disk."""
    EXCLUDED = auto()
    """The entries' project is excluded. The archive still holds them, and the view must not."""
    OBSOLETE = auto()
    """The archive has removed or replaced the entries' bytes on purpose, as in a prune or a repair."""
    MISSING = auto()
    """The archive lacks the entries, and no job explains that. A view may keep what it could not rebuild."""


class View(ABC):
    """The base class of all views. A view that only follows each transcript's records subclasses `RecordView`.

    The runner works in batches: `begin`, then `update` or `erase` for each entry that is behind, then `commit`. It
    never passes an excluded entry to `update`. After a failure it calls `load`, and compares every entry again.
    """

    name: str
    """The view's name in error messages."""
    is_background = False
    """Whether the view collects changes for longer, and waits while riffd has any other work."""
    is_remote = False
    """Whether the view can be unreachable for a long time, so that erasure jobs have to track it separately."""
    is_cache = False
    """Whether the view takes much of the local disk. It gets no new records while space is low."""
    is_disposable = False
    """Whether `discard` loses nothing and needs no space, so that it is called when the disk is full."""
    poll_seconds: float | None = None
    """How often the runner calls `due` and `rest` while no entry changes."""

    @abstractmethod
    async def load(self) -> Iterable[str]:
        """Reads the stored positions, and returns the keys of the entries that have one."""

    @abstractmethod
    async def update(self, entry: Entry) -> bool:
        """Applies the entry's new records. Returns False if some are left for a later batch."""

    @abstractmethod
    async def erase(self, keys: Collection[str], reason: EraseReason) -> None:
        """Removes the entries' data and positions.

        A job may call this before `load`, and with keys unknown to the view.
        """

    @abstractmethod
    async def commit(self) -> None:
        """Stores the batch's data together with its positions."""

    async def begin(self) -> Iterable[str]:
        """Starts a batch. Returns more keys to update."""
        return ()

    @property
    def is_full(self) -> bool:
        """Whether the batch should be committed before it takes another entry."""
        return False

    @property
    def needs_loading(self) -> bool:
        """Whether the stored positions may have changed since `load`."""
        return False

    @property
    def has_other_work(self) -> bool:
        """Whether `begin` would find something to store that belongs to no entry."""
        return False

    def runs_in_another_process(self) -> bool:
        """Whether the next batch leaves the interpreter free, so that a background view need not wait."""
        return False

    def exists(self) -> bool:
        """`riffd run --once` does not build a view that does not exist yet."""
        return True

    def covers(self, entry: Entry) -> bool:
        return entry.is_session

    def is_current(self, entry: Entry) -> bool:
        """Whether the view is up to date with the entry. This is a quick test that saves a call of `update`."""
        return False

    def is_urgent(self, entry: Entry) -> bool:
        """An urgent entry goes first, and does not wait for an initial load."""
        return entry.is_live

    def due(self) -> Iterable[str]:
        """Returns the keys that need an update although their entries have not changed."""
        return ()

    async def discard(self) -> None:
        """Deletes what can be rebuilt."""
        return

    async def compact(self) -> None:
        """Gives back to the disk the space of what was erased from a cache. The runner then loads the view again."""
        return

    async def rest(self) -> None:
        """Releases resources while the view is idle."""
        return


@runtime_checkable
class ViewSource(Protocol):
    def views(self) -> Iterable[View]: ...
