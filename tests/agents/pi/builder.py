"""Builds a session of pi in a few readable lines."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from random import Random

from riffd.transcript.times import format_time
from riffd.transcript.values import serialise
from tests.agents.subject import PROJECT

CLAUDE = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-sonnet-4-6"}
KIMI = {"api": "openai-completions", "provider": "moonshot", "model": "kimi-k2"}
_START = datetime(2026, 3, 1, 9, tzinfo=UTC)


def text(value):
    return {"type": "text", "text": value}


def call(call_id, name="bash", **arguments):
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments or {"command": "ls"}}


def usage(tokens):
    counts = {"input": tokens, "output": 20, "cacheRead": 0, "cacheWrite": 0}
    return {**counts, "totalTokens": tokens + 20, "cost": {**dict.fromkeys(counts, 0.0003), "total": 0.0012}}


def encoded(records):
    return b"".join(serialise(record).encode() + b"\n" for record in records)


def decoded(data):
    return [json.loads(line) for line in data.splitlines()]


class Log:
    """Each method appends a record behind `leaf`, and returns it."""

    def __init__(self, random=None, project=PROJECT, model=CLAUDE):
        self.random, self.model, self.leaf, self.count = random or Random(0), model, None, 0
        self.id = str(uuid.UUID(int=self.random.getrandbits(128), version=4))
        self.records = [
            {"type": "session", "version": 3, "id": self.id, "timestamp": format_time(_START), "cwd": project}
        ]
        self.add("model_change", provider=model["provider"], modelId=model["model"])

    def __bytes__(self):
        return encoded(self.records)

    def add(self, kind, **fields):
        self.count += 1
        own_id = f"{(self.count * 2654435761) % 2**32:08x}"
        time = format_time(_START + timedelta(seconds=self.count))
        self.records.append({"type": kind, "id": own_id, "parentId": self.leaf, "timestamp": time, **fields})
        self.leaf = own_id
        return self.records[-1]

    def message(self, role, content, **fields):
        return self.add("message", message={"role": role, "content": content, **fields, "timestamp": self.count})

    def prompt(self, words):
        return self.message("user", [text(words)])

    def response(self, *blocks, stop=None, tokens=100, **fields):
        stop = stop or ("toolUse" if any(block["type"] == "toolCall" for block in blocks) else "stop")
        fields = {**self.model, "usage": usage(tokens), "stopReason": stop, "responseId": f"msg_{self.count}", **fields}
        return self.message("assistant", list(blocks), **fields)

    def result(self, call_id, output, failed=False):
        return self.message("toolResult", [text(output)], toolCallId=call_id, toolName="bash", isError=failed)

    def note(self, words):
        return self.add("custom_message", customType="note", content=words, display=True)

    def compaction(self, kept):
        return self.add("compaction", summary="SUMMARY_1", firstKeptEntryId=kept, tokensBefore=120)

    def turn(self, number, tokens=100):
        """Its prompt, call, result and answer."""
        return [
            self.prompt(f"USER_{number}"),
            self.response(text(f"SAY_{number}"), call(f"toolu_{number}"), tokens=tokens),
            self.result(f"toolu_{number}", f"OUT_{number}"),
            self.response(text(f"DONE_{number}"), tokens=tokens),
        ]


def turns(count=2, **options):
    log = Log(**options)
    for number in range(1, count + 1):
        log.turn(number)
    return log
