"""Answers one connection's RPC requests.

Sessions, sign-in and variables are kept here, so they survive the engine's occasional restarts. No frame is forwarded
verbatim: a read is sent again as the daemon's read-only user, and every other method is handled here.
"""

import json
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import cbor2

from riffd.base.errors import RiffdError, describe

Relay = Callable[[str, list[Any]], Awaitable[bytes]]
"""A function that sends a method and its parameters to the engine, and returns the reply."""

USERNAME = "viewer"
MAX_REQUEST_BYTES = 4 << 20

_NONE = cbor2.CBORTag(6, None)
_MAX_SESSIONS = 64
_TOKEN_SECONDS = 14 * 86400
_WRITES = {"create", "insert", "insert_relation", "update", "upsert", "merge", "patch", "relate", "delete", "signup"}

# These are SurrealDB's error codes and kinds. An SDK falls back to plain queries when a newer method is not found.
_UNREADABLE = {"code": -32700, "kind": "Validation"}
_BAD_PARAMETERS = {"code": -32603, "kind": "Validation"}
_NOT_FOUND = {"code": -32601, "kind": "NotFound"}
_NOT_ALLOWED = {"code": -32602, "kind": "NotAllowed"}
_NOT_SIGNED_IN = {"code": -32002, "kind": "NotAllowed"}
_FAILED = {"code": -32000, "kind": "Query"}


@dataclass(frozen=True)
class EndpointConfig:
    """The namespace and database that are served, and the credentials that give access to them."""

    namespace: str
    database: str
    version: str
    password: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    ticket: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)

    def token(self) -> str:
        """Returns a token in the shape of a JWT, of which only the ticket at the end is verified.

        The JavaScript SDK does not reconnect with a token of any other shape.
        """
        claims = {"exp": int(time.time()) + _TOKEN_SECONDS, "NS": self.namespace, "DB": self.database, "ID": USERNAME}
        parts = (urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"typ": "JWT"}, claims))
        return ".".join([*parts, self.ticket])


@dataclass
class _Session:
    is_signed_in: bool = False
    variables: dict[str, Any] = field(default_factory=dict)


class _RefusedError(Exception):
    def __init__(self, kind: Mapping[str, object], message: str) -> None:
        self.reply = {"error": {**kind, "message": message}}


class Connection:
    def __init__(self, config: EndpointConfig, relay: Relay) -> None:
        self._config = config
        self._relay = relay
        self._sessions: dict[UUID | None, _Session] = {None: _Session()}

    async def answer(self, frame: bytes | str) -> bytes:
        envelope: dict[str, object] = {}
        try:
            request = _decode_request(frame)
            envelope = {name: request[name] for name in ("id", "session") if name in request}
            reply = await self._reply(request)
        except _RefusedError as refusal:
            reply = refusal.reply
        return cbor2.dumps({**reply, **envelope})

    async def _reply(self, request: Mapping[str, Any]) -> Mapping[str, Any]:
        method, given = request.get("method"), request.get("params")
        params = list(given) if isinstance(given, list | tuple) else []
        name = request.get("session") if isinstance(request.get("session"), UUID) else None
        if method == "attach" and len(self._sessions) >= _MAX_SESSIONS:
            raise _RefusedError(_NOT_ALLOWED, f"a connection can have {_MAX_SESSIONS} sessions")
        session = self._sessions.setdefault(name, _Session()) if method == "attach" else self._sessions.get(name)
        if session is None:
            raise _RefusedError(_BAD_PARAMETERS, "this connection has no such session")
        if method not in ("query", "select", "run"):
            return {"result": self._result(str(method), params, name, session)}
        if not session.is_signed_in:
            raise _RefusedError(_NOT_SIGNED_IN, "sign in first, with the name and password that riffd serve printed")
        if method == "query":
            if not params or not isinstance(params[0], str):
                raise _RefusedError(_BAD_PARAMETERS, "a query takes its text, and then its variables")
            own = params[1] if len(params) > 1 and isinstance(params[1], Mapping) else {}
            params = [params[0], {**session.variables, **own}]
        try:
            reply = cbor2.loads(await self._relay(method, params))
        except (RiffdError, OSError) as error:
            raise _RefusedError(_FAILED, describe(error)) from None
        return {part: reply[part] for part in ("result", "error") if part in reply}

    def _result(self, method: str, params: list[Any], name: UUID | None, session: _Session) -> object:
        config = self._config
        match method, params:
            case "version", _:
                return config.version
            case "use", _:
                for given, served in zip(params, (config.namespace, config.database), strict=False):
                    if isinstance(given, str) and given != served:
                        raise _RefusedError(_NOT_ALLOWED, "only the namespace and database that riffd serve printed")
                return {"namespace": config.namespace, "database": config.database}
            case "signin", [{"user": user, "pass": password}, *_] if user == USERNAME and _matches_secret(
                password, config.password
            ):
                session.is_signed_in = True
                return config.token()
            case "authenticate", [str(token), *_] if _matches_secret(token.rpartition(".")[2], config.ticket):
                session.is_signed_in = True
            case "signin" | "authenticate", _:
                raise _RefusedError(_NOT_SIGNED_IN, "There was a problem with authentication")
            case "invalidate", _:
                session.is_signed_in = False
            case "detach", _ if name is not None:
                del self._sessions[name]
            case "reset" | "detach", _:
                self._sessions[name] = _Session()
            case "sessions", _:
                return [each for each in self._sessions if each is not None]
            case "let" | "set", [str(variable), *value]:
                variables = {**session.variables, variable: value[0] if value else _NONE}
                if len(cbor2.dumps(variables)) > MAX_REQUEST_BYTES:
                    raise _RefusedError(_NOT_ALLOWED, f"a session's variables can take {MAX_REQUEST_BYTES >> 20} MiB")
                session.variables = variables
            case "unset", [str(variable), *_]:
                session.variables.pop(variable, None)
            case "let" | "set" | "unset", _:
                raise _RefusedError(_BAD_PARAMETERS, f"{method} takes a variable's name")
            case "attach" | "ping" | "health" | "info", _:
                pass
            case _ if method in _WRITES:
                raise _RefusedError(_NOT_ALLOWED, f"riffd serve can only read, so it has no {method}")
            case _:
                raise _RefusedError(_NOT_FOUND, "riffd serve has no such method")
        return _NONE


def _decode_request(frame: bytes | str) -> Mapping[str, Any]:
    try:
        cbor2.dumps(request := cbor2.loads(frame) if isinstance(frame, bytes) else None)  # Rejects cyclic data.
    except (cbor2.CBORError, ValueError, TypeError, RecursionError):
        request = None
    if not isinstance(request, Mapping):
        raise _RefusedError(_UNREADABLE, "a request is a CBOR map")
    return request


def _matches_secret(given: object, secret: str) -> bool:
    return isinstance(given, str) and secrets.compare_digest(given.encode(), secret.encode())
