"""Limits the time and memory of a query from outside riffd. The engine's own limits do not always work."""

import anyio
import psutil

from riffd.surreal.rpc import QueryError, Transport, UnavailableError

MEMORY_BYTES = min(2 << 30, psutil.virtual_memory().total // 4)
_POLL_SECONDS = 0.02


class MemoryLimitError(QueryError):
    pass


async def exchange(transport: Transport, method: str, params: tuple[object, ...], seconds: float) -> bytes:
    """After an error the query may still be running, and the caller has to stop it."""
    late = f"the query was stopped after {seconds:g} s (the setting database.query_seconds)"
    outcome: bytes | Exception = QueryError(late)
    ceiling = transport.memory_growth() + MEMORY_BYTES

    async def watch_memory() -> None:
        nonlocal outcome
        while transport.memory_growth() <= ceiling:
            await anyio.sleep(_POLL_SECONDS)
        outcome = MemoryLimitError(f"the query was stopped at {MEMORY_BYTES >> 20:,} MiB of memory; ask for fewer rows")
        tasks.cancel_scope.cancel()

    with anyio.move_on_after(seconds):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch_memory)
            try:
                outcome = await transport.exchange(method, *params, as_viewer=True)
            except UnavailableError as error:
                outcome = error
            tasks.cancel_scope.cancel()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
