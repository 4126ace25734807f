"""Calls an operation by its name.

An operation is a public coroutine function of a module in `operations/`. Its positional parameters are the parts of
the service that it needs, found by their types. Its keyword parameters are the request, which their types check.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from riffd.api import operations
from riffd.errors import RiffdError
from riffd.service.service import Service


class _Operation(NamedTuple):
    function: Callable[..., Awaitable[Any]]
    parts: list[type]
    request: type[Struct]


def _operations() -> Iterator[tuple[str, _Operation]]:
    for module in (import_module(f"{operations.__name__}.{each.name}") for each in iter_modules(operations.__path__)):
        for name, function in inspect.getmembers(module, inspect.iscoroutinefunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                parameters = inspect.signature(function).parameters.values()
                asked = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
                fields = [
                    (p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in asked
                ]
                request = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
                yield name, _Operation(function, [p.annotation for p in parameters if p not in asked], request)


OPERATIONS = dict(_operations())


async def perform(service: Service, name: str, arguments: Mapping[str, object]) -> Any:
    if (operation := OPERATIONS.get(name)) is None:
        raise RiffdError(f"the running daemon does not know {name!r}; restart it after an upgrade")
    try:
        request = msgspec.structs.asdict(msgspec.convert(arguments, operation.request))
    except msgspec.ValidationError as error:
        raise RiffdError(
            f"the running daemon cannot take this {name!r} ({error}); restart it after an upgrade"
        ) from None
    return await operation.function(*(_part(service, kind) for kind in operation.parts), **request)


def _part(service: Service, kind: type) -> object:
    """One that the service lacks is a dataclass of some that it has."""
    found = next((part for part in vars(service).values() if isinstance(part, kind)), None)
    return found if found is not None else kind(*(_part(service, each) for each in kind.__annotations__.values()))
