"""What lies around a rollout: its name, its row in Codex's database, and the rollouts that it continues."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import NamedTuple

from riffd.agents.codex import databases, layout
from riffd.agents.codex.header import Base, Header, header_at, header_of
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source
from riffd.transcript.splices import Patched, Splice


class Outside:
    """It asks anew each time, since rows and parents change while the file stays the same."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.thread_id = layout.thread_id_of(path)

    @cached_property
    def home(self) -> str | None:
        return layout.codex_home_of(self.path)

    @property
    def row(self) -> databases.Row | None:
        return databases.row_of(home, self.thread_id) if self.thread_id and (home := self.home) else None

    def ancestors(self, header: Header | None) -> Iterator[tuple[Base, str | None]]:
        """Nearest first, each with its file. One that is missing is the last."""
        seen = {layout.part_id_of(self.path)}
        while header and (base := header.history_base) and base.thread_id not in seen:
            seen.add(base.thread_id)
            yield base, (path := layout.find_part(self.path, base.thread_id))
            header = header_at(path) if path else None

    @contextmanager
    def inherited(self, source: Source) -> Iterator[list[Source] | None]:
        """What a resume loads ahead of this rollout, oldest first. None if some of it cannot be had."""
        with ExitStack() as stack:
            try:
                ancestors = reversed(list(self.ancestors(header_of(source))))
                sources = [_start_of(stack.enter_context(open_file(path or "")), base) for base, path in ancestors]
            except (OSError, RiffdError):
                sources = None
            yield sources


def _start_of(parent: Source, base: Base) -> Source:
    if not 0 <= (end := base.end_byte_offset) <= parent.size:
        raise RiffdError("it is shorter than its fork says")
    return Patched(parent, [Splice(end, parent.size - end, b"")])


class Surroundings(NamedTuple):
    """What the rules in `home_rules` judge: a rollout with a readable header, in a Codex home."""

    outside: Outside
    home: str
    source: Source
    header: Header
    row: databases.Row | None
