"""The request that the convert feature answers, and its result, whose fields are public."""

from typing import Annotated, TypedDict

from msgspec import Meta

from riffd.api.request import Request

DEFAULT_TOKENS = 100_000
MIN_TOKENS = 1000


class Omitted(TypedDict):
    kind: str
    count: int
    description: str


Converted = TypedDict(
    "Converted",
    {
        "id": str | None,
        "session": str | None,
        "agent": str,
        "path": str | None,
        "from": str,
        "project": str,
        "resume": str | None,
        "messages": int,
        "tokens": int,
        "omitted": list[Omitted],
        "notes": list[str],
        "dry_run": bool,
    },
)


class ConvertRequest(Request[Converted], kw_only=True):
    handler = "riffd.features.convert.converting:convert"

    session: str
    cwd: str
    to: str | None = None
    project: str | None = None
    """The copy's working directory, if the source's own is not on this machine."""
    max_tokens: Annotated[int, Meta(ge=MIN_TOKENS)] = DEFAULT_TOKENS
    dry_run: bool = False
