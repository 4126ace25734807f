"""Codex holds a `flock` for each thread that it has open. It tells who is live, and keeps clients out of a repair."""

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
_GLANCE_SECONDS = 0.05
"""The event loop waits this long at most, and then takes the session for live."""
_held_here: set[str] = set()


def _lock_file_of(path: str) -> str | None:
    home, thread_id = layout.codex_home_of(path), layout.thread_id_of(path)
    return f"{home}/thread-writer-locks/{thread_id}.lock" if home and thread_id else None


def _take(descriptor: int, seconds: float = 0.0) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() >= deadline:
            raise LiveError(_REASON)
        time.sleep(0.001)


@contextmanager
def _coordinated(lock_file: str, seconds: float = _COORDINATION_SECONDS) -> Iterator[None]:
    """Clients take and delete lock files only under this one, so none of them meets a mere look of riffd's."""
    with durable.opened(f"{os.path.dirname(lock_file)}/.coordination.lock", os.O_RDONLY | os.O_CREAT) as descriptor:
        _take(descriptor, seconds)
        yield


def find_client(path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
    """The file outlives a killed client, so only the lock on it counts. It is no guess, and nothing overrules it."""
    if (lock_file := _lock_file_of(path)) is None or not os.path.exists(lock_file):
        return None
    seconds = _COORDINATION_SECONDS if fresh else _GLANCE_SECONDS
    try:
        with suppress(OSError), _coordinated(lock_file, seconds), durable.opened(lock_file, os.O_RDONLY) as descriptor:
            if lock_file not in _held_here:
                _take(descriptor)
    except LiveError:
        return Liveness(Evidence.REGISTERED, _REASON)
    return None


@contextmanager
def lock(path: str) -> Iterator[None]:
    """A client that wants the thread meanwhile fails at once, so this is for the write alone."""
    if (lock_file := _lock_file_of(path)) is None or lock_file in _held_here:
        yield
        return
    durable.make_private_folder(os.path.dirname(lock_file))
    with ExitStack() as stack:
        with _coordinated(lock_file):
            _take(stack.enter_context(durable.opened(lock_file, os.O_RDWR | os.O_CREAT)))
            _held_here.add(lock_file)
        stack.callback(_held_here.discard, lock_file)
        try:
            yield
        finally:
            with suppress(OSError, LiveError), _coordinated(lock_file):  # One that stays is harmless.
                os.unlink(lock_file)


class CodexClient(Client):
    lock = staticmethod(lock)

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return find_client
