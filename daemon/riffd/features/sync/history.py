"""What a file has been, said so that any machine can tell whether one state continues another.

A *stream* is bytes that one machine wrote in a row. They never change, so two editions that are made of the same
streams hold the same bytes, and no clock is needed to order them.

A history lists only its latest editions. Its *ancestry* is a version vector that stands for all earlier states, so it
can prove that it continues a state from any number of rewrites ago.
"""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

MAX_EDITIONS = 256
_MAX_WRITERS = 64
_MAX_UNNUMBERED_EDITIONS = 16


class ByteRun(NamedTuple):
    """The file's bytes from the end of the run before it to `end`. A stream counts in the file's offsets."""

    stream: str
    end: int


class WriterState(NamedTuple):
    """A state of a file, as the number of changes that one writer had made. Each of them continued the one before."""

    writer: str
    number: int


class Revision(Struct, frozen=True, array_like=True):
    """A file's bytes from one rewrite to the next, as far as they had come."""

    sha256: str
    runs: tuple[ByteRun, ...]

    @classmethod
    def new(cls, size: int, sha256: str) -> "Revision":
        return cls(sha256, (ByteRun(secrets.token_hex(10), size),))

    @property
    def size(self) -> int:
        return self.runs[-1].end

    def grown(self, size: int, sha256: str, own_end: ByteRun | None) -> "Revision":
        """Only the machine that began a stream adds to it, and only at its end."""
        if self.runs[-1] == own_end:
            return Revision(sha256, (*self.runs[:-1], ByteRun(self.runs[-1].stream, size)))
        return Revision(sha256, (*self.runs, *Revision.new(size, sha256).runs))

    def shared_with(self, other: "Revision") -> int:
        """How many leading bytes the two are known to have in common."""
        shared = 0
        for mine, theirs in zip(self.runs, other.runs, strict=False):
            if mine.stream != theirs.stream:
                break
            shared = min(mine.end, theirs.end)
        return shared

    def extends(self, other: "Revision") -> bool:
        return self.shared_with(other) == other.size

    def spans(self, start: int = 0, end: int | None = None) -> Iterator[tuple[str, int, int]]:
        """The streams that hold these bytes, each with its part."""
        for run in self.runs:
            if start < (stop := min(run.end, self.size if end is None else end)):
                yield run.stream, start, stop
                start = stop


def streams_of(editions: Iterable[Revision]) -> set[str]:
    return {run.stream for edition in editions for run in edition.runs}


class FileHistory(Struct, frozen=True, array_like=True):
    editions: tuple[Revision, ...]
    """Oldest first. Each came from the one before it, by a rewrite that lost nothing."""
    machine: str
    host: str
    """Of the machine that wrote last."""
    mtime: float = 0.0
    mode: int = 0o600
    has_messages: bool = True
    """False only for a transcript."""
    said_until: ByteRun | None = None
    """Where the user last went on, if only a client's bookkeeping and unasked repairs have come since."""
    title: int = 0
    """A checksum. To rename a session is to go on in it."""
    undone: tuple[str, ...] = ()
    """The keys of its issues whose repair the user has undone, on whichever machine."""
    ancestry: tuple[WriterState, ...] = ()
    """The latest stage of each writer that it continues, and its own last. Earlier releases leave it empty."""
    said_at: WriterState | None = None
    """The stage that `said_until` belongs to."""

    @property
    def last(self) -> Revision:
        return self.editions[-1]

    @property
    def rank(self) -> tuple[int, int, ByteRun]:
        """An order on which all machines agree."""
        return len(self.editions), self.last.size, self.last.runs[-1]

    @property
    def stage(self) -> WriterState:
        """Without an ancestry, its last stream serves as the writer, since a stream only grows too."""
        return self.ancestry[-1] if self.ancestry else WriterState(*self.last.runs[-1])

    @property
    def last_said_stage(self) -> WriterState:
        return self.said_at or (WriterState(*self.said_until) if self.said_until else self.stage)

    def _has_passed(self, stage: WriterState) -> bool:
        return any(each.writer == stage.writer and each.number >= stage.number for each in self.ancestry)

    def descends_from(self, other: "FileHistory") -> bool:
        return self._has_passed(other.stage) or any(edition.extends(other.last) for edition in self.editions)

    @property
    def last_said(self) -> ByteRun:
        return self.said_until or self.last.runs[-1]

    def has_all_said_in(self, other: "FileHistory") -> bool:
        if self._has_passed(other.last_said_stage):
            return True
        stream, end = other.last_said
        return any(run.stream == stream and run.end >= end for edition in self.editions for run in edition.runs)


def ancestry_after(parents: Iterable[FileHistory], own_stage: WriterState | None) -> tuple[WriterState, ...]:
    """The ancestry of a change to `parents`, made by the machine whose previous change was `own_stage`.

    A machine that does not continue its previous change becomes a new writer. Only the most recent writers are kept:
    to drop one can make a continuation look like a divergence, and never the reverse.
    """
    numbers: dict[str, int] = {}
    for parent in parents:
        ends = (*(edition.runs[-1] for edition in parent.editions[-_MAX_UNNUMBERED_EDITIONS:]), parent.last_said)
        for writer, number in parent.ancestry or ends:
            numbers[writer] = max(number, numbers.pop(writer, 0))
    if own_stage is None or numbers.get(own_stage.writer) != own_stage.number:
        own_stage = WriterState(secrets.token_hex(8), 0)
    numbers.pop(own_stage.writer, None)
    numbers[own_stage.writer] = own_stage.number + 1
    return tuple(WriterState(*each) for each in numbers.items())[-_MAX_WRITERS:]


StartsWith = Callable[[Revision, Revision], Awaitable[bool]]
"""Whether the first edition's bytes start with those of the second, which is shorter."""


async def supersedes(new: FileHistory, old: FileHistory, starts_with: StartsWith | None) -> bool:
    """Whether `new` may take the place of `old`. Of two different histories, at most one supersedes the other.

    `starts_with` is for files that grow by appends. Others must have been equal at some time.
    """
    if new.descends_from(old) or old.descends_from(new):
        return new.descends_from(old)
    # A client that was left open adds a few lines as it exits, long after the session has gone on elsewhere.
    if new.has_all_said_in(old) or old.has_all_said_in(new):
        return new.has_all_said_in(old) and (new.rank > old.rank or not old.has_all_said_in(new))
    if not await _came_to_hold(new, old, starts_with):
        return False
    return new.rank > old.rank or not await _came_to_hold(old, new, starts_with)


async def _came_to_hold(new: FileHistory, old: FileHistory, starts_with: StartsWith | None) -> bool:
    """The same bytes come about twice when files were copied by hand, or when both sides made the same change."""
    for edition in reversed(new.editions):
        if any(known.extends(edition) for known in old.editions):
            break  # To hold again what both once held is a change of its own.
        if edition.sha256 == old.last.sha256:
            return True
        if starts_with is not None and edition.size > old.last.size and await starts_with(edition, old.last):
            return True
    return False
