"""File histories, from which any machine can tell whether one state of a file descends from another.

A *stream* is a run of consecutive bytes that one machine wrote. Those bytes never change, so two revisions that consist
of the same streams have the same content, and no clock is needed to order them.

A history lists only its latest revisions. Its *ancestry* is a version vector that stands for all earlier states, so it
can prove that it descends from a state that is any number of rewrites old.
"""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

MAX_REVISIONS = 256
_MAX_WRITERS = 64
_MAX_UNNUMBERED_REVISIONS = 16


class ByteRun(NamedTuple):
    """The file's bytes from the end of the previous run to `end`. Offsets in a stream are the file's offsets."""

    stream: str
    end: int


class WriterState(NamedTuple):
    """A version vector entry: the number of changes that one writer has made, each based on the one before."""

    writer: str
    number: int


class Revision(Struct, frozen=True, array_like=True):
    """A file's bytes from one rewrite to the next, up to the size that they had when this was recorded."""

    sha256: str
    runs: tuple[ByteRun, ...]

    @classmethod
    def new(cls, size: int, sha256: str) -> "Revision":
        return cls(sha256, (ByteRun(secrets.token_hex(10), size),))

    @property
    def size(self) -> int:
        return self.runs[-1].end

    def grown(self, size: int, sha256: str, local_stream_end: ByteRun | None) -> "Revision":
        """Return the revision after an append. Only the machine that began a stream extends it, and only at its end."""
        if self.runs[-1] == local_stream_end:
            return Revision(sha256, (*self.runs[:-1], ByteRun(self.runs[-1].stream, size)))
        return Revision(sha256, (*self.runs, *Revision.new(size, sha256).runs))

    def shared_with(self, other: "Revision") -> int:
        """Return how many leading bytes the two revisions are known to have in common."""
        shared = 0
        for mine, theirs in zip(self.runs, other.runs, strict=False):
            if mine.stream != theirs.stream:
                break
            shared = min(mine.end, theirs.end)
        return shared

    def extends(self, other: "Revision") -> bool:
        return self.shared_with(other) == other.size

    def spans(self, start: int = 0, end: int | None = None) -> Iterator[tuple[str, int, int]]:
        """Yield the stream, start and end of each part of this byte range."""
        for run in self.runs:
            if start < (stop := min(run.end, self.size if end is None else end)):
                yield run.stream, start, stop
                start = stop


def streams_of(revisions: Iterable[Revision]) -> set[str]:
    return {run.stream for revision in revisions for run in revision.runs}


class FileHistory(Struct, frozen=True, array_like=True):
    revisions: tuple[Revision, ...]
    """The revisions, oldest first. Each came from the previous one by a rewrite that lost nothing."""
    machine: str
    host: str
    """`machine` and `host` identify the machine that wrote last."""
    mtime: float = 0.0
    mode: int = 0o600
    has_messages: bool = True
    """Only a transcript without messages sets this to False."""
    activity_end: ByteRun | None = None
    """The end of the user's last activity, if only client bookkeeping and automatic repairs have followed it."""
    title: int = 0
    """A checksum of the session's title. Renaming a session counts as user activity."""
    undone: tuple[str, ...] = ()
    """The keys of the file's issues whose repair the user has undone on any machine."""
    ancestry: tuple[WriterState, ...] = ()
    """The latest state of each writer that this history descends from, with its own state last.

    Earlier releases leave it empty.
    """
    activity_state: WriterState | None = None
    """The writer state that `activity_end` belongs to."""

    @property
    def last(self) -> Revision:
        return self.revisions[-1]

    @property
    def rank(self) -> tuple[int, int, ByteRun]:
        """A sort key on which all machines agree."""
        return len(self.revisions), self.last.size, self.last.runs[-1]

    @property
    def writer_state(self) -> WriterState:
        """The history's own version vector entry.

        Without an ancestry, the last stream serves as the writer, because a stream also only grows.
        """
        return self.ancestry[-1] if self.ancestry else WriterState(*self.last.runs[-1])

    @property
    def last_activity_state(self) -> WriterState:
        return self.activity_state or (WriterState(*self.activity_end) if self.activity_end else self.writer_state)

    def _has_passed(self, writer_state: WriterState) -> bool:
        return any(each.writer == writer_state.writer and each.number >= writer_state.number for each in self.ancestry)

    def descends_from(self, other: "FileHistory") -> bool:
        return self._has_passed(other.writer_state) or any(revision.extends(other.last) for revision in self.revisions)

    @property
    def last_activity(self) -> ByteRun:
        return self.activity_end or self.last.runs[-1]

    def has_all_activity_of(self, other: "FileHistory") -> bool:
        if self._has_passed(other.last_activity_state):
            return True
        stream, end = other.last_activity
        return any(run.stream == stream and run.end >= end for revision in self.revisions for run in revision.runs)


def ancestry_after(parents: Iterable[FileHistory], previous: WriterState | None) -> tuple[WriterState, ...]:
    """Return the ancestry of a change to `parents`, made by the machine whose previous change was `previous`.

    A machine that does not build on its previous change becomes a new writer. Only the most recent writers are kept.
    Dropping one can make a descendant look diverged, but never the reverse.
    """
    numbers: dict[str, int] = {}
    for parent in parents:
        ends = (
            *(revision.runs[-1] for revision in parent.revisions[-_MAX_UNNUMBERED_REVISIONS:]),
            parent.last_activity,
        )
        for writer, number in parent.ancestry or ends:
            numbers[writer] = max(number, numbers.pop(writer, 0))
    if previous is None or numbers.get(previous.writer) != previous.number:
        previous = WriterState(secrets.token_hex(8), 0)
    numbers.pop(previous.writer, None)
    numbers[previous.writer] = previous.number + 1
    return tuple(WriterState(*each) for each in numbers.items())[-_MAX_WRITERS:]


StartsWith = Callable[[Revision, Revision], Awaitable[bool]]
"""Returns whether the first revision's bytes start with those of the second, which is shorter."""


async def supersedes(new: FileHistory, old: FileHistory, starts_with: StartsWith | None) -> bool:
    """Return whether `new` may replace `old`. Of two different histories, at most one supersedes the other.

    Pass `starts_with` for files that grow by appends. For other files, the contents must have been equal at some time.
    """
    if new.descends_from(old) or old.descends_from(new):
        return new.descends_from(old)
    # A client that was left open adds a few lines as it exits, long after the session was continued elsewhere.
    if new.has_all_activity_of(old) or old.has_all_activity_of(new):
        return new.has_all_activity_of(old) and (new.rank > old.rank or not old.has_all_activity_of(new))
    if not await _contains_bytes_of(new, old, starts_with):
        return False
    return new.rank > old.rank or not await _contains_bytes_of(old, new, starts_with)


async def _contains_bytes_of(new: FileHistory, old: FileHistory, starts_with: StartsWith | None) -> bool:
    """Return whether a revision of `new` has the latest bytes of `old`, although their streams differ.

    That happens when files were copied by hand, or when both machines made the same change.
    """
    for revision in reversed(new.revisions):
        if any(known.extends(revision) for known in old.revisions):
            break  # Reverting to content that both histories once had is a change in its own right.
        if revision.sha256 == old.last.sha256:
            return True
        if starts_with is not None and revision.size > old.last.size and await starts_with(revision, old.last):
            return True
    return False
