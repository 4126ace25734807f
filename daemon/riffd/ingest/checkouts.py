"""Records each session's repository and branch as it is read, because its worktree may be deleted afterwards."""

import os
import time
from collections.abc import Generator, Mapping
from threading import Thread
from typing import NamedTuple

from riffd.base.dictionaries import put
from riffd.ingest.pauses import Pause, in_thread
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.repositories import Checkout, branch_at, checkout_of

_CACHE_SECONDS = 5
_WAIT_SECONDS = 3
_FOLDERS_KEPT = 256
_JUST_WRITTEN_SECONDS = 60


class _Folder(NamedTuple):
    exists: bool = False
    checkout: Checkout | None = None
    branch: str = ""


class CheckoutRecorder:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._folders: dict[str, tuple[float, _Folder]] = {}

    def record(self, entry: Entry, modified_at: float) -> Generator[Pause, None, None]:
        if not (project := entry.summary.project) or not project.startswith("/") or "\0" in project:
            return
        expires_at, folder = self._folders.get(project, (0.0, _Folder()))
        if expires_at < time.monotonic() or (folder.exists and not entry.versions and entry.is_main):
            directory = entry.agent.projects.main_checkout_of(project) if entry.checkout is None else None
            clones = self._catalog.clones
            expires_at, folder = yield from in_thread(lambda: _look_at(project, directory, clones))
            put(self._folders, project, (expires_at, folder), _FOLDERS_KEPT)
        known, found = entry.checkout, folder.checkout
        if found is not None and folder.exists:
            self._catalog.set_checkout(entry, found)
            is_just_written = time.time() - modified_at < _JUST_WRITTEN_SECONDS
            if is_just_written and not entry.summary.branch and entry.other_machine is None:
                self._catalog.set_seen_branch(entry, folder.branch)
        elif known is None:
            recorded = Checkout("", entry.summary.remote, "") if entry.summary.remote else None
            self._catalog.set_checkout(entry, recorded or found)
        elif folder.exists and known.top + known.inside != project:
            self._catalog.set_checkout(entry, None)  # The session has moved to a folder outside git.


def _look_at(project: str, main_checkout: str | None, clones: Mapping[str, Checkout]) -> tuple[float, _Folder]:
    """Return what a project's folder shows, and until when that may be cached.

    The folder may be on a network mount that hangs, which must not hold up archiving. So another thread reads it.
    """
    found = [_Folder()]

    def look() -> None:
        exists = os.path.isdir(project)
        if checkout := checkout_of(project if exists else main_checkout or ""):
            found.append(_Folder(exists, checkout, branch_at(checkout.top)))
            # Finding the root commit of a long history is slow, so it is done once for each clone that has a remote.
            known = clones.get(checkout.main)
            if known and known.root_commit and checkout.remote and known.remote == checkout.remote:
                found.append(found[-1]._replace(checkout=checkout._replace(root_commit=known.root_commit)))
            else:
                found.append(found[-1]._replace(checkout=checkout.with_root_commit()))
        else:
            found.append(_Folder(exists))

    (thread := Thread(target=look, daemon=True)).start()
    thread.join(_WAIT_SECONDS)
    return time.monotonic() + _CACHE_SECONDS * (100 if thread.is_alive() else 1), found[-1]
