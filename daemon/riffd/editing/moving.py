"""Moves a file without overwriting anything, and proposes the edits that a move or a changed base requires."""

import errno
import os
import shutil
from collections.abc import Container
from contextlib import suppress
from filecmp import cmp

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.files import OpenFile, open_file
from riffd.base.source import Source, chunks
from riffd.editing.editor import Proposal, synthetic_issue
from riffd.editing.writing import check_writable
from riffd.transcript.issues import Severity
from riffd.transcript.splices import Patched, Splice


def move_file(source: str, destination: str, watched: Container[str]) -> None:
    """After a kill, the same call completes the move.

    Within one file system the inode stays the same, so even a writer that riffd did not detect loses nothing.
    """
    if source == destination or not os.path.lexists(source):
        return
    durable.make_private_folder(folder := os.path.dirname(destination))
    if not os.path.lexists(destination):
        try:
            os.link(source, destination)
        except OSError as error:
            if error.errno != errno.EXDEV and error.errno not in durable.NO_HARD_LINKS:
                raise
            _copy(source, destination)
        durable.flush(folder)
    if not (os.path.samefile(source, destination) or cmp(source, destination, shallow=False)):
        raise RiffdError(f"{destination} exists, and riffd overwrites nothing")
    os.unlink(source)
    with suppress(OSError):
        while (source := os.path.dirname(source)) not in watched:
            os.rmdir(source)


def _copy(source: str, destination: str) -> None:
    with open_file(source) as file:
        check_writable(file)
        durable.write_durably(destination, chunks(file), replace=False)
        shutil.copystat(source, destination)
        if file.now().stamp != file.stamp:
            os.unlink(destination)
            raise RiffdError("it changed during the move")


def propose_relocation(
    old: str, new: str, current: OpenFile, splices: list[Splice], undoes: str | None = None
) -> Proposal | None:
    """`undoes` is the id of the edit that this one reverts, or of the move if that made no edit in this file."""
    outside = agent_of(current.path).external.relocate_outside(current.path, old, new)
    if not (splices or outside):
        return None
    reason = synthetic_issue(
        "move",
        Severity.MINOR,
        "The project has moved, and the client still has its old folder on record.",
        "name the new folder",
    )
    return Proposal(Patched(current, splices), [reason], undoes=undoes, moved=(old, new), outside=outside)


def propose_dependent_edit(splices: list[Splice], current: Source) -> Proposal:
    reason = synthetic_issue(
        "base",
        Severity.LOSES_HISTORY,
        "It goes on from a transcript whose bytes riffd has moved.",
        "name the same place in that transcript",
    )
    return Proposal(Patched(current, splices), [reason])
