"""The git clones that this machine is known to have, and the folder in one of them where a session can continue.

riffd does not search the disk for clones. It knows those that a session ran in, and those that `riffd resume` ran in.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from riffd.base import durable
from riffd.base.app import App
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.repositories import Checkout, branch_at, checkout_of, checkouts_near

_REFRESH_SECONDS = 60
_SHOWN_KEPT = 256


class Clones:
    def __init__(self, catalog: Catalog, path: Path) -> None:
        self._catalog, self._path = catalog, path
        self._shown: list[str] = []
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):  # The next `riffd resume` there adds it again.
            self._shown = msgspec.json.decode(path.read_bytes(), type=list[str])
        self._read: dict[str, Checkout | None] = {}
        """What each worktree held when it was last read."""
        self._read_at = time.monotonic()

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.get(Catalog), app.get(DataFolder).path / "clones.json")

    def add(self, checkout: Checkout) -> bool:
        """Remember a clone that the user is working in. Return whether it is new, or its remote has changed."""
        is_new = checkout.main not in {each.main for each in self._known() if each.remote == checkout.remote}
        if is_new:
            self._read.clear()
            self._shown = [*(each for each in self._shown if each != checkout.top), checkout.top][-_SHOWN_KEPT:]
            with suppress(OSError):
                durable.write_durably(self._path, [msgspec.json.encode(self._shown)], sync=False)
        return is_new

    def forget_shown(self) -> None:
        """After a `forget`, no record may name a project that has no session left."""
        self._shown = []
        durable.remove(self._path)

    def _known(self) -> list[Checkout]:
        if time.monotonic() - self._read_at > _REFRESH_SECONDS:
            self._read, self._read_at = {}, time.monotonic()
        read, seen = self._read, list(self._catalog.clones.values())
        for known in seen:
            if (found := read.get(known.main)) is None or found.remote != known.remote:
                read[known.main] = _clone_at(known.main, known.root_commit) or _clone_at(known.top, known.root_commit)
        for top in self._shown:
            read[top] = read.get(top) or _clone_at(top)
        return list({each.main: each for each in list(read.values()) if each}.values())

    def matching(self, checkout: Checkout) -> list[Checkout]:
        """Return the clones of a repository that exist now."""
        alike = (_clone_at(each.top, each.root_commit) for each in self._known() if each.is_same_repository(checkout))
        return sorted(each for each in alike if each and each.is_same_repository(checkout))

    def places_for(self, session: Entry, cwd: str = "") -> list[str]:
        """Return the folders in which a session whose own folder is missing could continue, one for each clone.

        The session's own clone wins over all others, and next the one that `cwd` is in.
        """
        if (checkout := self._former_checkout(session)) is None:
            return []
        own, here = _clone_at(checkout.main), checkout_of(cwd)
        if own is None and here is not None and here.is_same_repository(checkout):
            return [_nearest_folder(here.top, checkout.inside)]
        clones = [own] if own else self.matching(checkout)
        return [_nearest_folder(worktree_for(clone, session.git_branch), checkout.inside) for clone in clones]

    def _former_checkout(self, session: Entry) -> Checkout | None:
        project = session.summary.project or ""
        if (session.checkout and session.checkout.top) or not project.startswith("/"):
            return session.checkout
        if session.checkout and session.other_machine:
            return session.checkout
        found = _distinct(
            clone.former_worktree(project, session.summary) for clone in (*self._known(), *checkouts_near(project))
        )
        if len(found) == 1:
            return found[0]
        return found[0]._replace(main="") if found and session.summary.remote else session.checkout


def _distinct(checkouts: Iterable[Checkout | None]) -> list[Checkout]:
    return list({each.main: each for each in checkouts if each}.values())


def _clone_at(top: str, root_commit: str = "") -> Checkout | None:
    """Return the clone that has a worktree at `top`. The result's own `top` is the main checkout, if there is one."""
    if (found := checkout_of(top)) is None or found.inside:
        return None
    has_main_checkout = os.path.isdir(f"{found.main}/.git")
    return found._replace(top=found.main if has_main_checkout else top, root_commit=root_commit)


def worktree_for(clone: Checkout, branch: str | None) -> str:
    """Return the clone's worktree that has the branch checked out, or else its main checkout."""
    return next((top for top in clone.worktrees() if branch_at(top) == branch), clone.top) if branch else clone.top


def _nearest_folder(top: str, inside: str) -> str:
    """A subfolder may exist only on the session's own branch."""
    while inside and not os.path.isdir(top + inside):
        inside = inside.rpartition("/")[0]
    return os.path.realpath(top + inside)
