"""Admits only requests that have a loopback host name and carry the token.

The token travels in every link and never in a cookie, since a browser sends a cookie to every port of a host.
"""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is allowed, so that a tunnel works. Other host names are refused to prevent DNS rebinding.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # A page quotes transcripts, which must not end up in the browser's cache on disk.
                headers["Cache-Control"] = "max-age=3600" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        refusal = self._refusal(HTTPConnection(scope))
        answer = self._app if refusal is None else PlainTextResponse(f"{refusal}\n", 403)
        return await answer(scope, receive, send_guarded)

    def _refusal(self, request: HTTPConnection) -> str | None:
        if not _OWN_HOST.fullmatch(request.headers.get("host", "")):
            return "Refused: the dashboard answers only to the host names 127.0.0.1 and localhost."
        given = request.query_params.get("token") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(given.encode(errors="replace"), self._token):
            return "Refused: the token is missing or wrong. Open the URL that `riffd dashboard` printed."
        return None
