"""The requests that the tables feature answers, and their results, whose fields are public."""

from typing import Any, Literal, TypedDict

from riffd.api.request import Request


class RebuildResult(TypedDict):
    sessions: int
    repairs: int


class VerifyResult(RebuildResult):
    ok: bool
    problems: list[dict[str, Any]]
    files: int


class QueryRequest(Request[Any], kw_only=True):
    handler = "riffd.features.tables.operations:query"

    statements: str


class RelayRequest(Request[bytes], kw_only=True):
    handler = "riffd.features.tables.operations:relay"

    method: Literal["query", "select", "run", "version"]
    params: bytes


class VerifyRequest(Request[VerifyResult], kw_only=True):
    handler = "riffd.features.tables.operations:verify"


class RebuildRequest(Request[RebuildResult], kw_only=True):
    handler = "riffd.features.tables.operations:rebuild"
