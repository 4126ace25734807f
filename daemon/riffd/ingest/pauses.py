"""How the follower of one file yields to the others, and runs slow work in a thread."""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Pause = Future[Any] | None
"""A point at which other files get their turn. If it is a future, this file waits until the future is done."""

_THREADS = ThreadPoolExecutor(4, "follower")
_Result = TypeVar("_Result")


def in_thread(work: Callable[[], _Result]) -> Generator[Pause, None, _Result]:
    job = _THREADS.submit(work)
    try:
        yield job
    finally:
        wait([job])  # The file has to stay open until the thread has finished.
    return job.result()
