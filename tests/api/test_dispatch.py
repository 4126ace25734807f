import inspect

import msgspec
import pytest

from riffd.api.dispatch import OPERATIONS, perform
from riffd.errors import RiffdError
from riffd.service.service import Service
from tests.builder import broken_chain


@pytest.mark.parametrize("arguments", [{"limit": "ten"}, {"colour": "red"}])
async def test_a_request_of_the_wrong_shape_is_refused_by_name(start_service, arguments):
    with pytest.raises(RiffdError, match=next(iter(arguments))):
        await perform(await start_service(), "sessions", arguments)


def test_no_operation_is_handed_the_whole_service():
    assert [name for name, operation in OPERATIONS.items() if Service in operation.parts] == []


@pytest.mark.parametrize("name", ["status", "sessions", "metrics", "verify", "waste", "repairs"])
async def test_a_result_has_the_type_that_its_operation_states(home, start_service, name):
    home.write(broken_chain())
    await (service := await start_service()).catch_up()
    result = await perform(service, name, {})
    assert msgspec.convert(result, inspect.signature(OPERATIONS[name].function).return_annotation) == result
