"""Builds a transcript in a few readable lines. Each record hangs off the one before, unless told otherwise."""

import json
import uuid
from datetime import UTC, datetime, timedelta

SESSION = "11111111-1111-4111-8111-111111111111"
_START = datetime(2026, 3, 1, 9, tzinfo=UTC)
_PREVIOUS = object()


def text(value):
    return {"type": "text", "text": value}


def call(call_id, name="Read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments or {"file_path": f"/app/{call_id}"}}


def result(call_id, content=None, **fields):
    content = f"OUT_{call_id}" if content is None else content
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def thinking(value="THOUGHT", signature="c2lnbmVk"):
    return {"type": "thinking", "thinking": value, "signature": signature}


def line_of(record):
    return record if isinstance(record, bytes) else json.dumps(record, separators=(",", ":")).encode() + b"\n"


class Transcript:
    """Records are ten seconds apart, which is too far for a client to bridge a break."""

    def __init__(self, session=SESSION, **common):
        self.records = []
        self.last = None
        self._count = 0
        self._common = {"isSidechain": False, "cwd": "/home/dev/app", "sessionId": session, "version": "2.1.358"}
        self._common.update(common)

    def __bytes__(self):
        return b"".join(map(line_of, self.records))

    def node(self, kind, parent=_PREVIOUS, at=None, **fields):
        """`parent` is a record, a uuid or None. `at` is in seconds from the start. Returns the record."""
        self._count += 1
        parent = self.last if parent is _PREVIOUS else parent
        time = _START + timedelta(seconds=10 * self._count if at is None else at)
        self.last = {
            "parentUuid": parent["uuid"] if isinstance(parent, dict) else parent,
            **self._common,
            "type": kind,
            "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self._common['sessionId']}{self._count}")),
            "timestamp": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            **fields,
        }
        self.records.append(self.last)
        return self.last

    def user(self, *blocks, **fields):
        """A string alone is a plain prompt."""
        content = blocks[0] if len(blocks) == 1 and isinstance(blocks[0], str) else list(blocks)
        return self.node("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, *blocks, response=None, model="claude-opus-5-5", tokens=100, **fields):
        message = {
            "id": response or f"msg_{self._count + 1}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [text(block) if isinstance(block, str) else block for block in blocks],
            "usage": {"input_tokens": tokens, "output_tokens": 20},
        }
        return self.node("assistant", message=message, **fields)

    def api_error(self, message):
        status = 529 if message == "overloaded" else 400
        return self.assistant(f"API Error: {status} {message}", model="<synthetic>", tokens=0, isApiErrorMessage=True)

    def compact(self, **metadata):
        logical = self.last["uuid"]
        metadata = {"trigger": "auto", "preTokens": 100, **metadata}
        self.node("system", None, subtype="compact_boundary", logicalParentUuid=logical, compactMetadata=metadata)
        return self.user("SUMMARY", isCompactSummary=True)

    def leaf(self, record):
        self.records.append({"type": "last-prompt", "leafUuid": record["uuid"], "sessionId": record["sessionId"]})

    def turn(self, number, **fields):
        """A prompt, a call, its result and an answer, each with a marker. `fields` go to the prompt."""
        self.user(f"USER_{number}", **fields)
        self.assistant(f"SAY_{number}", response=f"msg_turn{number}")
        self.assistant(call(f"t{number}"), response=f"msg_turn{number}")
        self.user(result(f"t{number}"))
        self.assistant(f"DONE_{number}")
        return self


def turns(count=3, **common):
    transcript = Transcript(**common)
    for number in range(1, count + 1):
        transcript.turn(number)
    return transcript


def broken_chain(**common):
    """Three turns, of which a resume loads only the last."""
    return turns(2, **common).turn(3, parent="00000000-0000-4000-8000-000000000000")


def killed_in_a_call(**common):
    transcript = turns(1, **common)
    transcript.user("USER_2")
    transcript.assistant(call("t2"))
    return transcript
