"""Matches another machine's project with a local folder by its git repository."""

import os

from msgspec.structs import replace

from riffd.base.paths import is_below
from riffd.features.sync.address import Address
from riffd.storage.clones import Clones, worktree_for
from riffd.storage.repositories import Checkout, checkout_of


def with_repository(address: Address, checkout: Checkout | None, branch: str | None = None) -> Address:
    """Add the project's repository to an address. One that holds the home folder, as for dotfiles, is no project."""
    if checkout is None or (checkout.top and is_below(address.home, checkout.top)):
        return address
    return replace(
        address,
        remote=checkout.remote,
        root_commit=checkout.root_commit,
        inside=checkout.inside,
        main_checkout=checkout.main if checkout.is_linked_worktree else "",
        git_branch=branch or "",
    )


def folders_for(address: Address, same_paths: list[str], clones: Clones) -> list[str]:
    """Return the folders that may be the project's, best first. `same_paths` are those with the sender's path.

    If several clones match and none has the sender's path, there is no folder until the user chooses one.
    """
    if (wanted := address.checkout) is None:
        return same_paths
    found = {path: checkout_of(os.path.realpath(path)) for path in same_paths if os.path.isdir(path)}
    # If the paths differ, the second lies in another user's home folder, and this user's own clone comes first.
    if (first := found.get(next(iter(same_paths), ""))) and first.is_same_repository(wanted):
        return same_paths[:1]
    # A worktree's memory would overwrite that of the main checkout, whose files have the same names.
    if (address.is_memory and address.main_checkout) or not (matching := clones.matching(wanted)):
        return [path for path in same_paths if not _is_unrelated(found.get(path), wanted)]
    if len(matching) > 1:
        return []
    return [worktree_for(matching[0], address.git_branch if address.main_checkout else None) + wanted.inside]


def _is_unrelated(found: Checkout | None, wanted: Checkout) -> bool:
    """Whether a folder holds another repository, and not just a fork of the wanted one."""
    if found is None or not (found.remote and wanted.remote):
        return False
    return not wanted.root_commit or found.with_root_commit().root_commit != wanted.root_commit
