"""The state outside a rollout: its file name, its row in Codex's database, and the rollouts that it continues."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import NamedTuple

from riffd.agents.codex import databases, layout
from riffd.agents.codex.header import HistoryBase, SessionHeader, header_at, header_of
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source
from riffd.transcript.splices import Patched, Splice


class RolloutLocation:
    """Looks up a rollout's database row and ancestors.

    They are not cached, since they change independently of the file.
    """

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.thread_id = layout.thread_id_of(path)

    @cached_property
    def home(self) -> str | None:
        return layout.codex_home_of(self.path)

    @property
    def row(self) -> databases.ThreadRow | None:
        return databases.row_of(home, self.thread_id) if self.thread_id and (home := self.home) else None

    def ancestors(self, header: SessionHeader | None) -> Iterator[tuple[HistoryBase, str | None]]:
        """Yield the ancestors, nearest first, each with its path. A missing ancestor has no path and comes last."""
        seen = {layout.part_id_of(self.path)}
        while header and (base := header.history_base) and base.thread_id not in seen:
            seen.add(base.thread_id)
            yield base, (path := layout.find_part(self.path, base.thread_id))
            header = header_at(path) if path else None

    @contextmanager
    def inherited(self, source: Source) -> Iterator[list[Source] | None]:
        """Provide the history that a resume loads before this rollout, oldest first, or None if any is unavailable."""
        with ExitStack() as stack:
            try:
                ancestors = reversed(list(self.ancestors(header_of(source))))
                sources = [_start_of(stack.enter_context(open_file(path or "")), base) for base, path in ancestors]
            except (OSError, RiffdError):
                sources = None
            yield sources


def _start_of(parent: Source, base: HistoryBase) -> Source:
    if not 0 <= (end := base.end_byte_offset) <= parent.size:
        raise RiffdError("it is shorter than its fork says")
    return Patched(parent, [Splice(end, parent.size - end, b"")])


class HomeContext(NamedTuple):
    """The input of the rules in `home_rules`: a rollout that has a readable header and is in a Codex home."""

    location: RolloutLocation
    home: str
    source: Source
    header: SessionHeader
    row: databases.ThreadRow | None
