"""Repeats a request that lost a conflict with another transaction.

SurrealDB's transactions are optimistic: when two write the same key, the later commit fails and can be retried. That
includes requests that do not look like writes, such as `use`, which creates a missing namespace.
"""

import random
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import anyio

from riffd.surreal.rpc import ConflictError, Transport, statement_results

_Result = TypeVar("_Result")

ATTEMPTS = 12
_FIRST_DELAY_SECONDS, _MAX_DELAY_SECONDS = 0.02, 2.0


def delays() -> Iterator[float]:
    """Yield the wait before each retry. Jitter keeps two clients that collided from colliding again."""
    for retry in range(ATTEMPTS - 1):
        yield min(_MAX_DELAY_SECONDS, _FIRST_DELAY_SECONDS * 2**retry) * random.uniform(0.5, 1)


async def on_conflict(attempt: Callable[[], Awaitable[_Result]]) -> _Result:
    """Run `attempt` until it meets no conflict. The conflict of the last attempt is raised."""
    for delay in delays():
        try:
            return await attempt()
        except ConflictError:
            await anyio.sleep(delay)
    return await attempt()


async def call(transport: Transport, method: str, *params: object, as_viewer: bool = False) -> Any:
    return await on_conflict(lambda: transport.call(method, *params, as_viewer=as_viewer))


async def query(transport: Transport, statements: str, values: dict[str, object] | None = None) -> list[Any]:
    """Return each statement's result. A retry sends all of them again, so they must be atomic or idempotent."""

    async def attempt() -> list[Any]:
        return statement_results(await transport.call("query", statements, values or {}))

    return await on_conflict(attempt)
