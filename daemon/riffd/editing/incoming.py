"""Writes another machine's version of a file to this disk. It only ever replaces bytes that are archived."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp, OpenFile, open_file
from riffd.base.liveness import LiveError
from riffd.base.source import Source, chunks, digest, lines
from riffd.editing import writing
from riffd.editing.editor import Proposal
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.splices import Excerpt, Patched, Splice

_ONE_WRITE_BYTES = 32 << 20

WhyLive = Callable[[], str | None]


class ChangedError(RiffdError):
    def __init__(self) -> None:
        super().__init__("it has just changed here")


def create(path: str, source: Source, mtime: float) -> None:
    durable.make_private_folder(os.path.dirname(path))
    try:
        durable.write_durably(path, chunks(source), replace=False, mtime=mtime)
    except FileExistsError:
        raise ChangedError from None


def append(path: str, stamp: FileStamp, source: Source, mtime: float, why_live: WhyLive) -> None:
    """The file must be a prefix of `source`, and is still one if this call is interrupted."""
    with agent_of(path).client.lock(path), open_file(path) as file:
        _check(file, stamp, why_live)
        for offset in range(file.size, source.size, _ONE_WRITE_BYTES):
            writing.append(path, source.read(offset, _ONE_WRITE_BYTES), offset)
    set_mtime(path, source.size, mtime)


def set_mtime(path: str, size: int, mtime: float) -> None:
    """Set the mtime, unless a client has written since and so changed the size."""
    with suppress(FileNotFoundError):
        if os.lstat(path).st_size == size:
            os.utime(path, (mtime, mtime), follow_symlinks=False)


def replace_side_file(
    catalog: Catalog, entry: Entry, stamp: FileStamp, source: Source, mtime: float, why_live: WhyLive
) -> None:
    """A side file has no lines to carry over, so a concurrent write is saved in the archive instead."""
    with open_file(entry.path) as file:
        catalog.archive_durably(entry, file, before := digest(file), entry.summary.messages)

        def checked_at_the_end() -> Iterator[bytes]:
            yield from chunks(source)
            _check(file.now(), stamp, why_live)

        durable.write_durably(entry.path, checked_at_the_end(), mtime=mtime)
        os.chmod(entry.path, stat.S_IMODE(file.status.st_mode))
        if (late := digest(old := file.now())) != before:
            catalog.archive_durably(entry, old, late, entry.summary.messages)


def propose_rewrite(stamp: FileStamp, source: Source, file: OpenFile) -> Proposal:
    """Propose the rewrite as an ordinary repair, so that it is journalled and can be undone."""
    if file.stamp != stamp:
        raise ChangedError
    start, line = 0, 1
    for (_, ours), (_, theirs) in zip(lines(file), lines(source), strict=False):
        if ours != theirs:
            break
        start, line = start + len(ours), line + 1
    reason = Issue(
        key=f"sync-{start}",
        rule="sync",
        severity=Severity.MINOR,
        line=line,
        message="Another machine has a version that follows this one, and is not just longer.",
        fix="safe",
        fix_summary="put that machine's version in place of the file",
    )
    rest = Excerpt(source, range(start, source.size))
    return Proposal(Patched(file, [Splice(start, file.size - start, rest)]), [reason])


def _check(file: OpenFile, stamp: FileStamp, why_live: WhyLive) -> None:
    writing.lock(file)
    writing.check_writable(file)
    if (reason := why_live()) is not None:
        raise LiveError(reason)
    if FileStamp.of(os.lstat(file.path)) != stamp or file.stamp != stamp:
        raise ChangedError
