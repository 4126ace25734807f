"""Sends `riffd.base.system` down its macOS branches. psutil, `ps` and the processes stay real."""

import errno
import os
import select
from collections import namedtuple
from types import SimpleNamespace

from riffd.base import system

F_FULLFSYNC = 51
_Event = namedtuple("_Event", "ident filter flags fflags")
_KQUEUE = {"KQ_FILTER_PROC": -5, "KQ_EV_ADD": 1, "KQ_NOTE_EXIT": 1 << 31}


class _Kqueue:
    """Knows one filter: it is readable once a process has ended."""

    def __init__(self):
        self._descriptor = select.epoll()
        self._processes = []

    def control(self, changes, max_events):
        for change in changes:
            if change[1:] != tuple(_KQUEUE.values()):
                raise ValueError(change)
            self._processes.append(os.pidfd_open(change.ident))
            self._descriptor.register(self._processes[-1], select.EPOLLIN)
        return []

    def fileno(self):
        return self._descriptor.fileno()

    def close(self):
        self._descriptor.close()
        for process in self._processes:
            os.close(process)


def pretend(monkeypatch):
    """The result lists the inodes that were fully flushed, and its `refusal` makes that fail."""
    drive = SimpleNamespace(flushed=[], refusal=None)

    def control(descriptor, command, *arguments):
        if refusal := errno.EINVAL if command != F_FULLFSYNC else drive.refusal:
            raise OSError(refusal, os.strerror(refusal))
        drive.flushed.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(system, "select", SimpleNamespace(kqueue=_Kqueue, kevent=_Event, **_KQUEUE))
    monkeypatch.setattr(system, "fcntl", SimpleNamespace(F_FULLFSYNC=F_FULLFSYNC, fcntl=control))
    return drive
