"""Decides which riffd may edit a folder when several with different data folders watch it.

Each riffd takes an `flock` on the folders that it watches, which creates no file. The lock on a transcript's nearest
locked ancestor decides.
"""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress

from loguru import logger


class FolderOwnership:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._descriptors: dict[str, int] = {}
        self.observed: set[str] = set()
        """The folders that another riffd was found to edit."""

    def refresh(self) -> None:
        """Locks the folders that have appeared, been replaced or become free."""
        for folder in self._descriptors.keys() - set(self._folders):
            os.close(self._descriptors.pop(folder))
        for folder in {*self._folders, *self.observed}:
            self._is_locked_by_another(folder)

    def may_edit(self, path: str) -> bool:
        while (folder := os.path.dirname(path)) != path:
            if self._is_locked_by_another(path := folder):
                return False
            if folder in self._folders:
                break
        return True

    def is_observed(self, path: str) -> bool:
        """Whether another riffd owned the path at the last check. This takes no lock."""
        folders = (each for each in (*self._folders, *self.observed) if path.startswith(os.path.join(each, "")))
        return max(folders, key=len, default=None) in self.observed

    def release(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _is_locked_by_another(self, folder: str) -> bool:
        try:
            self._lock(folder)
        except BlockingIOError:
            if folder not in self.observed:
                logger.warning(
                    "{}: another riffd with a different data folder edits it, so this one only observes", folder
                )
            self.observed.add(folder)
            return True
        except OSError:  # The folder does not exist, or its file system has no locks.
            pass
        if folder in self.observed:
            logger.info("{}: the other riffd has gone, so this one edits it now", folder)
            self.observed.remove(folder)
        return False

    def _lock(self, folder: str) -> None:
        """Locks a watched folder and keeps the lock. For any other folder, it only tests the lock."""
        if folder in self._descriptors:
            with suppress(OSError):
                if os.path.samestat(os.fstat(self._descriptors[folder]), os.stat(folder)):
                    return
            os.close(self._descriptors.pop(folder))
        descriptor, is_watched = os.open(folder, os.O_RDONLY | os.O_DIRECTORY), folder in self._folders
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if is_watched else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            if is_watched:
                self._descriptors[folder] = os.dup(descriptor)
        finally:
            os.close(descriptor)
