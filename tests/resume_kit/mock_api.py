"""A strict, scripted stand-in for the Anthropic Messages API on 127.0.0.1."""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.resume_kit.api_rules import Json, Violation, violations


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def thinking(value: str) -> Json:
    return {"type": "thinking", "thinking": value, "signature": "bW9jay1zaWduYXR1cmU="}


def tool_use(name: str, /, **arguments: object) -> Json:
    return {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": arguments}


def _new_id(prefix: str) -> str:
    return f"{prefix}_01{uuid.uuid4().hex[:22]}"


@dataclass
class Reply:
    """One model response, optionally with a transport fault."""

    blocks: list[Json]
    pause: float = 0.0
    """Seconds to wait after each streamed block."""
    cut_after: int | None = None
    """Drop the connection after this many complete blocks."""
    status: int = 200
    """Answer with this HTTP error instead of the blocks."""


@dataclass
class Exchange:
    """One recorded POST /v1/messages and the rules it broke."""

    body: Json
    violations: list[Violation] = field(default_factory=list)


Responder = Callable[[Json], Reply]
Limit = Callable[[Json], Violation | None]
"""One more reason to refuse a request."""


def tokens_in(body: Json) -> int:
    return len(json.dumps(body.get("messages"))) // 4


def context_of(tokens: int) -> Limit:
    def limit(body: Json) -> Violation | None:
        message = f"prompt is too long: {tokens_in(body)} tokens > {tokens} maximum"
        return Violation("too_long", message) if tokens_in(body) > tokens else None

    return limit


def is_conversation(body: Json) -> bool:
    """Tell an agent turn from a side request (titles, warm-ups, command checks)."""
    if not body.get("tools"):
        return False
    messages = body.get("messages") or []
    return not (len(messages) == 1 and '"text": "Warmup"' in json.dumps(messages))


def script(replies: Iterable[Reply]) -> Responder:
    """Give the replies to agent turns in order, and "OK" to everything else."""
    pending = list(replies)

    def respond(body: Json) -> Reply:
        return pending.pop(0) if pending and is_conversation(body) else Reply([text("OK")])

    return respond


class MockApi(ThreadingHTTPServer):
    """Serves on a free loopback port for the length of a `with` block."""

    def __init__(self, responder: Responder | None = None, limit: Limit | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.responder = responder or script([])
        self.limit = limit
        self.exchanges: list[Exchange] = []
        self.lock = threading.Lock()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> MockApi:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: MockApi

    def log_message(self, format: str, *args: object) -> None:
        """Keep stderr quiet; requests are recorded on the server."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # Killing the client mid-request is a normal test step.
            super().handle()

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        if path == "/v1/messages/count_tokens":
            return self._send_json(200, {"input_tokens": len(raw) // 4})
        if path != "/v1/messages":
            return self._send_error(404, "not_found_error", path)
        try:
            body = json.loads(raw)
        except ValueError as error:
            return self._send_error(400, "invalid_request_error", f"The request body is not valid JSON: {error}")
        broken = violations(body)
        if self.server.limit is not None and (excess := self.server.limit(body)):
            broken.append(excess)
        with self.server.lock:
            self.server.exchanges.append(Exchange(body, broken))
        if broken:
            return self._send_error(400, "invalid_request_error", broken[0].message)
        reply = self.server.responder(body)
        if reply.status != 200:
            return self._send_error(reply.status, "api_error", "Scripted failure")
        message = _message(reply, str(body.get("model")))
        if body.get("stream"):
            return self._send_stream(reply, message)
        return self._send_json(200, message)

    def _send_error(self, status: int, kind: str, message: str) -> None:
        self._send_json(status, {"type": "error", "error": {"type": kind, "message": message}})

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"request-id": _new_id("req"), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status: int, payload: Json) -> None:
        data = json.dumps(payload).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": str(len(data))})
        self.wfile.write(data)

    def _send_stream(self, reply: Reply, message: Json) -> None:
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in _events(message):
            data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if event["type"] == "content_block_stop":
                time.sleep(reply.pause)
                if event["index"] + 1 == reply.cut_after:
                    self.close_connection = True
                    return
        self.wfile.write(b"0\r\n\r\n")


def _message(reply: Reply, model: str) -> Json:
    calls_tool = any(block["type"] == "tool_use" for block in reply.blocks)
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": reply.blocks,
        "stop_reason": "tool_use" if calls_tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }


def _events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        opening, deltas = _split_block(block)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def _split_block(block: Json) -> tuple[Json, list[Json]]:
    """Return the empty block that opens a stream and the deltas that fill it."""
    if block["type"] == "tool_use":
        return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    if block["type"] == "thinking":
        return {**block, "thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    return {**block, "text": ""}, [{"type": "text_delta", "text": block["text"]}]
