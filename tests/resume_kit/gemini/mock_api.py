"""A strict, scripted stand-in for the Gemini API on 127.0.0.1."""

import json
from urllib.parse import urlsplit

from tests.resume_kit import mock_api
from tests.resume_kit.gemini.api_rules import violations
from tests.resume_kit.mock_api import Exchange, MockApi, Reply


def call(name, /, **arguments):
    return {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "bW9jay1zaWduYXR1cmU="}


def is_conversation(body):
    """Tell an agent turn from a side request (routing, titles, compression)."""
    return any(tool.get("functionDeclarations") for tool in body.get("tools") or [])


class MockGemini(MockApi):
    """Agent turns get the `replies` in order, and everything else gets "OK"."""

    def __init__(self):
        super().__init__(self._reply_to)
        self.RequestHandlerClass = _Handler
        self.replies = []

    def _reply_to(self, body):
        return Reply(self.replies.pop(0) if self.replies and is_conversation(body) else [{"text": "OK"}])


class _Handler(mock_api._Handler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        method, tokens = urlsplit(self.path).path.rpartition(":")[2], len(raw) // 4
        if method == "countTokens":
            return self._send_json(200, {"totalTokens": tokens})
        broken = violations(body := json.loads(raw))
        if self.server.limit is not None and (excess := self.server.limit(body)):
            broken.append(excess)
        self.server.exchanges.append(Exchange(body, broken))
        if broken:
            error = {"code": 400, "message": broken[0].message, "status": "INVALID_ARGUMENT"}
            return self._send_json(400, {"error": error})
        content = {"role": "model", "parts": self.server.responder(body).blocks}
        answer = {
            "candidates": [{"content": content, "index": 0, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 20, "totalTokenCount": tokens + 20},
        }
        if method == "generateContent":
            return self._send_json(200, answer)
        event = f"data: {json.dumps(answer)}\r\n\r\n".encode()
        self._start(200, {"Content-Type": "text/event-stream", "Content-Length": str(len(event))})
        return self.wfile.write(event)
