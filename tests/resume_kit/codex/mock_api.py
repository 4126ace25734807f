"""A strict, scripted stand-in for the OpenAI Responses API on 127.0.0.1."""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.resume_kit.codex.api_rules import CIPHERTEXT_START, Json, Limit, Violation, violations


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def message(text: str, phase: str = "final_answer") -> Json:
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": _new_id("msg"), "role": "assistant", "phase": phase, "content": content}


def reasoning(summary: str) -> Json:
    return {
        "type": "reasoning",
        "id": _new_id("rs"),
        "summary": [{"type": "summary_text", "text": summary}],
        "encrypted_content": _new_id(CIPHERTEXT_START),
    }


def compaction() -> Json:
    return {"type": "compaction", "id": _new_id("cmp"), "encrypted_content": _new_id(CIPHERTEXT_START)}


def function_call(name: str, /, **arguments: object) -> Json:
    ids = {"id": _new_id("fc"), "call_id": _new_id("call")}
    return {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)}


def custom_tool_call(name: str, text: str) -> Json:
    return {"type": "custom_tool_call", "id": _new_id("ctc"), "call_id": _new_id("call"), "name": name, "input": text}


@dataclass(frozen=True)
class Reply:
    """One model response, optionally with a transport fault."""

    items: list[Json]
    pause: float = 0.0
    """Seconds to wait after each streamed item."""
    cut_after: int | None = None
    """Drop the connection after this many complete items."""
    input_tokens: int = 100
    """Reported usage. A large number makes the client compact."""


@dataclass(frozen=True)
class Exchange:
    """One recorded POST /v1/responses and the rules it broke."""

    body: Json
    violations: list[Violation]


Responder = Callable[[Json], Reply]


def script(replies: Iterable[Reply]) -> Responder:
    """Give the replies in order, then "OK"."""
    pending = list(replies)
    return lambda _body: pending.pop(0) if pending else Reply([message("OK")])


class MockResponses(ThreadingHTTPServer):
    """Serves on a free loopback port for the length of a `with` block."""

    def __init__(self, responder: Responder | None = None, limit: Limit | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.responder = responder or script([])
        self.limit = limit
        self.exchanges: list[Exchange] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self) -> MockResponses:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: MockResponses

    def log_message(self, format: str, *args: object) -> None:
        """Keep stderr quiet; requests are recorded on the server."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # Recordings interrupt and kill the client on purpose.
            super().handle()

    def do_GET(self) -> None:
        # 426 makes a client that tries WebSockets first fall back to POST at once.
        self._send_error(426 if self.headers.get("Upgrade") else 404, "not_found", self.path)

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if urlsplit(self.path).path != "/v1/responses":
            return self._send_error(404, "not_found", self.path)
        try:
            body = json.loads(raw)
        except ValueError as error:
            return self._send_error(400, "invalid_json", str(error))
        broken = violations(body)
        if self.server.limit is not None and (excess := self.server.limit(body)):
            broken.append(excess)
        self.server.exchanges.append(Exchange(body, broken))
        if broken:
            return self._send_error(400, broken[0].rule, broken[0].message)
        return self._send_stream(self.server.responder(body))

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_error(self, status: int, code: str, text: str) -> None:
        data = json.dumps({"error": {"type": "invalid_request_error", "code": code, "message": text}}).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": str(len(data))})
        self.wfile.write(data)

    def _send_stream(self, reply: Reply) -> None:
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in _events(reply):
            data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if event["type"] == "response.output_item.done":
                time.sleep(reply.pause)
                if event["output_index"] + 1 == reply.cut_after:
                    self.close_connection = True
                    return
        self.wfile.write(b"0\r\n\r\n")


def _events(reply: Reply) -> Iterator[Json]:
    response_id = _new_id("resp")
    yield {"type": "response.created", "response": {"id": response_id}}
    for index, item in enumerate(reply.items):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": 20, "total_tokens": reply.input_tokens + 20}
    yield {"type": "response.completed", "response": {"id": response_id, "usage": usage}}
