import inspect
from pkgutil import resolve_name
from typing import get_args

import msgspec
import pytest

from riffd.base.errors import RiffdError
from riffd.daemon.dispatch import request_types
from tests.builder import broken_chain
from tests.facade import perform


def result_type(kind):
    return get_args(kind.__orig_bases__[0])[0]


@pytest.mark.parametrize("arguments", [{"limit": "ten"}, {"colour": "red"}])
async def test_a_request_of_the_wrong_shape_is_refused_by_name(start_service, arguments):
    with pytest.raises(RiffdError, match=next(iter(arguments))):
        await perform(await start_service(), "sessions", arguments)


async def test_every_handler_takes_its_request_and_returns_its_result(start_service):
    """mypy cannot check this, since a request names its handler by a string in order not to import it."""
    service = await start_service()
    for kind in request_types().values():
        signature = inspect.signature(handler := resolve_name(kind.handler))
        assert next(iter(signature.parameters.values())).annotation is kind
        assert signature.return_annotation == (None if result_type(kind) is type(None) else result_type(kind))
        assert len(service.app.arguments_for(handler, skip=1)) == len(signature.parameters) - 1


@pytest.mark.parametrize("name", ["status", "sessions", "metrics", "verify", "waste", "repairs"])
async def test_a_result_has_the_type_that_its_request_states(home, start_service, name):
    home.write(broken_chain())
    await (service := await start_service()).catch_up()
    result = await perform(service, name, {})
    assert msgspec.convert(result, result_type(request_types()[name])) == result
