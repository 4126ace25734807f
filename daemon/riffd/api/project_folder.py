"""Finds the folder in which a session can continue on this machine, for `riffd resume` and `riffd convert`."""

import os
from typing import NamedTuple

from msgspec.structs import replace

from riffd.api.sessions import SessionDirectory
from riffd.base.paths import is_below
from riffd.storage.clones import Clones
from riffd.storage.entry import Entry
from riffd.storage.projects import is_gone
from riffd.storage.repositories import checkout_of
from riffd.transcript.agent import FileKind
from riffd.transcript.summary import Summary


class ProjectFolder(NamedTuple):
    is_missing: bool
    """Whether the session's own folder is gone, or holds something else on this machine."""
    moved_to: str | None
    """The one folder that takes its place, if riffd knows it."""
    clones: list[str]
    is_foreign: bool
    """Whether the session came from another machine, and has never been on this disk."""


def project_folder(directory: SessionDirectory, clones: Clones, path: str, summary: Summary, cwd: str) -> ProjectFolder:
    """This reads the user's folders, so call it off the event loop."""
    entry, places = directory.catalog.at(path), list[str]()
    is_foreign = entry is not None and not (os.path.lexists(path) or entry.on_disk or entry.gone_at)
    is_missing = is_gone(summary.project)
    if is_missing or (entry and is_foreign and not _is_own_clone(entry, directory.scope.home)):
        known = entry or Entry(key="", path=path, kind=FileKind.TRANSCRIPT)
        places = clones.places_for(replace(known, summary=summary), cwd)
    if not (is_missing or places):
        return ProjectFolder(False, None, [], is_foreign)
    moved_to = None if is_foreign and places else directory.new_place(summary.project)
    return ProjectFolder(True, moved_to or (places[0] if len(places) == 1 else None), places, is_foreign)


def _is_own_clone(entry: Entry, home: str) -> bool:
    """The path that a session has on another machine may hold another repository here, or be another user's."""
    project = entry.summary.project or ""
    is_other_users = entry.home != home and bool(entry.home) and is_below(project, entry.home)
    found = None if is_other_users else checkout_of(project)
    return bool(found and entry.checkout and found.is_same_repository(entry.checkout))
