"""A request names an operation, holds its arguments, and has the type of its result."""

from typing import Annotated, ClassVar, Generic, Protocol, TypeVar

from msgspec import Meta, Struct

Result = TypeVar("Result")
Count = Annotated[int, Meta(ge=0)]


class Request(Struct, Generic[Result], forbid_unknown_fields=True):
    """Requests are defined apart from their handlers, so that a command which asks the daemon imports no handler."""

    handler: ClassVar[str]
    """A coroutine function, as `module:name`. It takes the request, and then the components that it needs."""
    shows_text: ClassVar[bool] = False
    """Whether found secrets are masked in the result. They always are for a page, whose name ends in `_page`."""

    @classmethod
    def name(cls) -> str:
        """Returns the operation's name on the daemon's socket."""
        return cls.handler.partition(":")[2]


class Requester(Protocol):
    """Answers requests through the daemon, or by opening the data folder if no daemon runs."""

    async def ask(self, request: Request[Result]) -> Result: ...

    async def run(self) -> None:
        """Releases the data folder whenever requests pause."""

    async def close(self) -> None: ...
