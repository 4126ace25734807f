"""SurrealDB's CBOR RPC, which the embedded engine and a server both speak.

The SDK's own encoder is ten times slower than cbor2, and importing it takes half a second.
"""

import base64
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, Protocol

import cbor2
from cbor2 import CBORTag

from riffd.base.errors import RiffdError
from riffd.transcript.times import parse_time

_ISO_DATETIME, _RECORD, _DATETIME, _DURATION = 0, 8, 12, 14
# This matches only days that every month has, because a date that the engine rejects would fail its whole batch.
_USUAL_TIME = re.compile(r"2\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])T([01]\d|2[0-3])(:[0-5]\d){2}\.\d{3}Z", re.ASCII)
_STORAGE_FAULT = re.compile(r"(There was|Cannot COMMIT)[^'`]*: IO error")
_CONFLICT_KIND, _CONFLICT_ENDING = "TransactionConflict", "This transaction can be retried"
_INDEX_BUSY_ENDING = "is currently building"
"""Another machine's migration is filling the same index."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_request_ids = count(1)


class DatabaseError(RiffdError):
    pass


class UnavailableError(DatabaseError):
    """The connection is lost, and the fate of the last request is unknown."""


class QueryError(DatabaseError):
    """The database answered with an error."""


class ConflictError(QueryError):
    """The transaction lost a conflict with another one and was rolled back. It can be retried."""


class Transport(Protocol):
    async def call(self, method: str, *params: object, as_viewer: bool = False) -> Any:
        """The owner and the viewer have independent sessions. Each session runs one request at a time."""

    async def exchange(self, method: str, *params: object, as_viewer: bool = False) -> bytes:
        """Return the reply undecoded, because decoding a large one would block the daemon."""

    async def stop_viewer(self) -> None:
        """End the viewer's session and its running query. This also ends the embedded engine."""

    async def close(self) -> None: ...

    @property
    def is_open(self) -> bool:
        """Whether the other end is still there, as far as is known without asking it."""

    def memory_growth(self) -> int:
        """Return how many bytes a restart would release."""


def record_id(table: str, key: object) -> CBORTag:
    return CBORTag(_RECORD, [table, key])


def time_value(text: str | None) -> object:
    """Return a transcript's timestamp as a datetime, or None. The usual form is cheapest to send as tagged text."""
    if text is not None and _USUAL_TIME.fullmatch(text):
        return CBORTag(_ISO_DATETIME, text)
    return parse_time(text)


def encode_request(method: str, params: tuple[object, ...], **envelope: object) -> tuple[str, bytes]:
    """Return the request's id, which the reply will carry, and its bytes."""
    request_id = str(next(_request_ids))
    return request_id, cbor2.dumps({"id": request_id, "method": method, "params": params, **envelope})


def decode_reply(data: bytes) -> Any:
    return result_of(cbor2.loads(data))


def result_of(reply: Mapping[str, Any]) -> Any:
    if error := reply.get("error"):
        message = str(error.get("message")).strip()
        if _is_conflict(error, message):
            raise ConflictError(message)
        raise UnavailableError(message) if "session has expired" in message else QueryError(message)
    return reply.get("result")


def statement_results(replies: list[dict[str, Any]]) -> list[Any]:
    """A failed statement does not fail the request. In a transaction, the cause comes after the rolled-back ones."""
    if failed := [reply for reply in replies if reply["status"] != "OK"]:
        errors = [str(reply["result"]) for reply in failed]
        cause = next((error for error in errors if "not executed" not in error), errors[0])
        if _STORAGE_FAULT.match(cause):
            raise UnavailableError(cause[:200])
        conflict = next((error for reply, error in zip(failed, errors, strict=True) if _is_conflict(reply, error)), "")
        raise ConflictError(conflict) if conflict else QueryError(cause)
    return [reply["result"] for reply in replies]


def _is_conflict(error: Mapping[str, Any], message: str) -> bool:
    """SurrealDB 3.1 gives a failed commit no error kind, so the message counts too, unless a query threw it."""
    if isinstance(details := error.get("details"), Mapping) and details.get("kind") == _CONFLICT_KIND:
        return True
    return error.get("kind") != "Thrown" and message.rstrip(". ").endswith((_CONFLICT_ENDING, _INDEX_BUSY_ENDING))


def reports_conflict(reply: bytes) -> bool:
    """Whether an encoded reply is a conflict. Most replies are ruled out without being decoded."""
    if _CONFLICT_KIND.encode() not in reply and _CONFLICT_ENDING.encode() not in reply:
        return False
    try:
        if isinstance(results := decode_reply(reply), list):
            statement_results(results)
    except DatabaseError as error:
        return isinstance(error, ConflictError)
    return False


def last_result(reply: bytes) -> Any:
    """Return the result of a query's last statement, as JSON types."""
    results = statement_results(decode_reply(reply))
    return plain(results[-1]) if results else None


def plain(value: Any) -> Any:
    """Convert a result to JSON types: ids to `table:key`, times to ISO 8601, and bytes to base64."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, CBORTag):
        return _plain_tag(value.tag, value.value)
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, float) and math.isfinite(value) else str(value)


def _plain_tag(tag: int, value: Any) -> Any:
    if tag == _RECORD:
        table, key = value
        is_bare = not isinstance(key, str) or re.fullmatch(r"[a-zA-Z_]\w*", key)
        return f"{table}:{plain(key) if is_bare else f'`{key}`'}"
    if tag in (_DATETIME, _DURATION):
        seconds, nanoseconds = (*value, 0, 0)[:2]
        if tag == _DURATION:
            return f"{seconds}s" + (f"{nanoseconds}ns" if nanoseconds else "")
        try:
            return plain(_EPOCH + timedelta(seconds=seconds, microseconds=nanoseconds // 1000))
        except OverflowError:
            return seconds
    return plain(value)
