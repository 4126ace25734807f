"""Finds the handler of a request, and calls it with the components that it needs."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, cast

import msgspec

from riffd.api import requests
from riffd.api.feature import FoundSecrets
from riffd.api.request import Request, Result
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.features import feature_modules


async def perform(app: App, request: Request[Result]) -> Result:
    handler = resolve_name(request.handler)
    result = await handler(request, *app.arguments_for(handler, skip=1))
    if request.shows_text or request.name().endswith("_page"):
        result = (await app.get(FoundSecrets).mask()).value(result)
    return cast(Result, result)


@cache
def request_types() -> dict[str, type[Request[Any]]]:
    """Return the request types by name. They are in `api/requests.py`, and in each feature's `requests.py`."""
    found = (each for module in (requests, *feature_modules("requests")) for each in vars(module).values())
    kinds = (each for each in found if isinstance(each, type) and issubclass(each, Request) and each is not Request)
    return {kind.name(): kind for kind in kinds}


def decode_request(kind: type[Request[Result]], arguments: Mapping[str, object]) -> Request[Result]:
    try:
        return msgspec.convert(arguments, kind)
    except msgspec.ValidationError as error:
        raise RiffdError(f"the request {kind.name()!r} is not valid: {error}") from None
