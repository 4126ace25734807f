"""What commands ask for. Each takes the service and JSON arguments, and returns what `--json` prints."""

from collections.abc import Awaitable, Callable
from typing import Any

from riffd.errors import RiffdError
from riffd.service.operations import archive, duplicates, explain, fix, integrity, pages, query, reads, repairs, status
from riffd.service.service import Service

_OPERATIONS: dict[str, Callable[..., Awaitable[Any]]] = {
    operation.__name__: operation
    for operation in (
        status.status,
        fix.fix,
        fix.copy,
        repairs.repairs,
        repairs.undo,
        query.query,
        explain.explain,
        archive.sessions,
        archive.restore,
        archive.export,
        archive.locate,
        archive.forget,
        archive.lift,
        integrity.verify,
        integrity.rebuild,
        *reads.OPERATIONS,
        *duplicates.OPERATIONS,
        *pages.OPERATIONS,
    )
}


async def perform(service: Service, name: str, arguments: dict[str, object]) -> Any:
    if name not in _OPERATIONS:
        raise RiffdError(f"the running daemon does not know {name!r}; restart it after an upgrade")
    return await _OPERATIONS[name](service, **arguments)
