"""Runs a stream through a tracker, and closes the tracker however the stream ends, so no held text is left in it."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


def relay(
    source: Iterable[In], feed: Callable[[In], Iterable[Out]], close: Callable[[], Iterable[Out]]
) -> Generator[Out, None, None]:
    try:
        for item in source:
            yield from feed(item)
    except Exception:
        yield from close()
        raise
    except BaseException:
        close()  # The consumer has stopped, so nothing more may be yielded.
        raise
    yield from close()


async def relay_async(
    source: AsyncIterable[In], feed: Callable[[In], Iterable[Out]], close: Callable[[], Iterable[Out]]
) -> AsyncGenerator[Out, None]:
    try:
        async for item in source:
            for output in feed(item):
                yield output
    except Exception:
        for output in close():
            yield output
        raise
    except BaseException:
        close()  # The consumer has stopped, so nothing more may be yielded.
        raise
    for output in close():
        yield output
