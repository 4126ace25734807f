"""Codex holds a `flock` for each open thread.

riffd uses that lock to detect a live session, and to keep clients out during a repair.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from riffd.agents.codex import layout
from riffd.base import durable
from riffd.base.liveness import Evidence, LiveError, Liveness
from riffd.transcript.client import Client, FindClient
from riffd.transcript.summary import Summary

_REASON = "Codex has the session open; its background server keeps it for about a minute after /quit"
_COORDINATION_SECONDS = 1.0
_PROBE_SECONDS = 0.05
"""The longest time that the event loop waits for the lock. After that, the session is assumed to be live."""
_held_locks: set[str] = set()


def _lock_file_of(path: str) -> str | None:
    home, thread_id = layout.codex_home_of(path), layout.thread_id_of(path)
    return f"{home}/thread-writer-locks/{thread_id}.lock" if home and thread_id else None


def _acquire(descriptor: int, seconds: float = 0.0) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() >= deadline:
            raise LiveError(_REASON)
        time.sleep(0.001)


@contextmanager
def _coordination_lock(lock_file: str, seconds: float = _COORDINATION_SECONDS) -> Iterator[None]:
    """Hold the lock under which clients acquire and delete lock files, so that none collides with riffd's probe."""
    with durable.opened(f"{os.path.dirname(lock_file)}/.coordination.lock", os.O_RDONLY | os.O_CREAT) as descriptor:
        _acquire(descriptor, seconds)
        yield


def find_client(path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
    """Test the lock itself, because the lock file outlives a killed client.

    The result is certain, so `force` does not override it.
    """
    if (lock_file := _lock_file_of(path)) is None or not os.path.exists(lock_file):
        return None
    seconds = _COORDINATION_SECONDS if fresh else _PROBE_SECONDS
    try:
        with (
            suppress(OSError),
            _coordination_lock(lock_file, seconds),
            durable.opened(lock_file, os.O_RDONLY) as descriptor,
        ):
            if lock_file not in _held_locks:
                _acquire(descriptor)
    except LiveError:
        return Liveness(Evidence.REGISTERED, _REASON)
    return None


@contextmanager
def lock(path: str) -> Iterator[None]:
    """Lock the thread. Hold this only for the write, because a client that opens the thread meanwhile fails at once."""
    if (lock_file := _lock_file_of(path)) is None or lock_file in _held_locks:
        yield
        return
    durable.make_private_folder(os.path.dirname(lock_file))
    with ExitStack() as stack:
        with _coordination_lock(lock_file):
            _acquire(stack.enter_context(durable.opened(lock_file, os.O_RDWR | os.O_CREAT)))
            _held_locks.add(lock_file)
        stack.callback(_held_locks.discard, lock_file)
        try:
            yield
        finally:
            with suppress(OSError, LiveError), _coordination_lock(lock_file):  # A leftover lock file is harmless.
                os.unlink(lock_file)


class CodexClient(Client):
    lock = staticmethod(lock)

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return find_client
