"""How the following of one file lets the others go on."""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Pause = Future[Any] | None
"""Other files get their turn. With a future, this one has nothing to do until that is done."""

_THREADS = ThreadPoolExecutor(4, "follower")
_Result = TypeVar("_Result")


def in_thread(work: Callable[[], _Result]) -> Generator[Pause, None, _Result]:
    job = _THREADS.submit(work)
    try:
        yield job
    finally:
        wait([job])  # The file stays open for it.
    return job.result()
