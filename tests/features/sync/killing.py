"""A kill inside the test's own process: from some step on, nothing more reaches the disk or the server."""

import os
from contextlib import ExitStack, suppress
from unittest import mock

from riffd.features.sync.state import SyncState

_EFFECTS = ("write", "fsync", "replace", "rename", "link", "unlink", "mkdir", "rmdir", "utime", "truncate", "ftruncate")


class Killed(BaseException):
    pass


async def killed_at(step, machine, work):
    """Returns whether the work got that far. The machine has then been started again."""
    steps = 0

    def count():
        nonlocal steps
        if (steps := steps + 1) > step:
            raise Killed

    def counted(function):
        return lambda *arguments, **options: count() or function(*arguments, **options)

    with ExitStack() as stack:
        for owner, name in (*((os, name) for name in _EFFECTS), (SyncState, "commit")):
            stack.enter_context(mock.patch.object(owner, name, counted(getattr(owner, name))))
        stack.enter_context(mock.patch.multiple(machine.link, before=count, after=count))
        with suppress(Killed):
            await work()
        for unfinished, _ in machine.service.scheduler._running.values():  # Or they would tidy up when collected.
            with suppress(Killed):
                unfinished.close()
    if steps > step:
        await machine.start()
    return steps > step
