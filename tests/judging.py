"""Runs the engine on bytes, and reads transcripts without it."""

import json
import re

import pytest

from riffd.agents import EnabledRules
from riffd.agents.claude import content
from riffd.agents.claude.resume import loaded_messages
from riffd.agents.claude.summary import summarise
from riffd.base.source import BytesSource
from riffd.base.text import encodable
from riffd.editing.plan import all_fixes, plan_repair, safe_fixes
from riffd.transcript.values import string_at, value_at
from tests.home import FIXTURES, PUBLIC
from tests.resume_kit.api_rules import blocks_of, violations

INSPECTOR = EnabledRules().inspector("session.jsonl")
CLAUDE = INSPECTOR.agent

needs_public = pytest.mark.skipif(not PUBLIC.exists(), reason="the public transcripts are not beside the repository")

_BOOKKEEPING = re.compile(r'"(\w*(?:[uU]uid|UUID|[iI]d)|timestamp|type|isSidechain)":\s*"?[\w:.-]*')


def fixtures(pattern):
    return [pytest.param(path, id=str(path.relative_to(FIXTURES))) for path in sorted(FIXTURES.glob(pattern))]


def report(data, **options):
    source = BytesSource(bytes(data))
    found = INSPECTOR.read(source).check(source, **options)
    assert not found.failures
    return found


def rules_in(data, **options):
    return [issue.rule for issue in report(data, **options).issues]


def fixed(data, *, unsafe=False):
    """Every repair in the suite comes through here, and is held to the promises that all rules share."""
    data = bytes(data)
    plan = plan_repair(BytesSource(data), INSPECTOR, all_fixes if unsafe else safe_fixes)
    repaired = plan.result.read(0, plan.result.size)
    if repaired != data:
        if all(issue.fix == "safe" for issue in plan.fixed):
            assert not (lost := unreadable_after(data, repaired)), f"a safe fix lost {lost}"
        assert_keeps_title(data, repaired, plan.rules)
    return repaired


def unreadable_after(original, repaired):
    """The words of the original that are gone: those of its messages, and every one of its unreadable lines."""
    words = set()
    for line in original.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        if records := [record for record in records_in(line) if isinstance(record, dict)]:
            words |= _words(json.dumps(list(_readable(records[0].get("message")))))
        elif line.strip():
            # A whole record in it may be mended by another rule, which changes ids.
            words |= _words(_BOOKKEEPING.sub("", line.decode(errors="replace")))
    return words and words - _words(json.dumps(records_in(repaired))) - _words(repaired.decode(errors="replace"))


def _words(text):
    return set(re.findall(r"[A-Za-z0-9_]{3,}", re.sub(r"\\+(u[0-9a-f]{4}|[bfnrt])", " ", text)))


def _readable(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _readable(each)
    elif isinstance(value, dict) and not (value.get("type") == "tool_result" and content.is_placeholder(value)):
        yield from _readable([value.get(key) for key in ("content", "text", "thinking")])
        yield from _readable(list(value["input"].values()) if isinstance(value.get("input"), dict) else None)


def assert_keeps_title(original, repaired, rules):
    """A first prompt that no client could read becomes the title again."""
    assert title_in_riffd(repaired) == title_in_riffd(original), title_in_riffd(repaired)
    before, after = title_in_picker(original), title_in_picker(repaired)
    assert after == before or ("unreadable-line" in rules and after == title_in_riffd(original)), (before, after)


def title_in_riffd(data):
    source = BytesSource(bytes(data))
    session = INSPECTOR.read(source).session
    session.finish()
    return summarise(session, source).title


def title_in_picker(data):
    """The first text of a user's record that is not `isMeta`, and has no result. The client tests confirm it."""
    for record in records_in(data):
        if value_at(record, "type") == "user" and record.get("isMeta") is not True:
            blocks = content.blocks(record)
            texts = [text for block in blocks if (text := (string_at(block, "text") or "").strip())]
            texts = [text for text in texts if not text.startswith("<")]
            if texts and all(block.get("type") != "tool_result" for block in blocks):
                return encodable(" ".join(texts[0][:480].split())[:120])
    return None


def without_fragments(data):
    return b"".join(line for line in data.splitlines(keepends=True) if not line.startswith(b'{"type":"riffd-fragment"'))


def records_in(data):
    """Every line that is a JSON object by itself."""
    records = []
    for line in bytes(data).removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        try:
            records.append(json.loads(line))
        except ValueError:
            continue
    return records


def loaded(data):
    """The records that riffd says a resume sends."""
    source = BytesSource(bytes(data))
    session = INSPECTOR.read(source).session
    session.finish()
    return [content.read(source, node) for node in loaded_messages(session, source)]


def texts_in(messages):
    """Each prompt, reply and output in these messages or records."""
    found = []
    for message in messages:
        for block in blocks_of(message.get("message", message).get("content")):
            inner = blocks_of(block.get("content")) if block.get("type") == "tool_result" else [block]
            found += [encodable(each["text"].strip()) for each in inner if each.get("text", "").strip()]
    return found


def api_faults(data):
    """What the API would object to if the loaded records were sent as they are, a response's records together."""
    messages, responses = [], {}
    for message in (record["message"] for record in loaded(data)):
        blocks = [b for b in blocks_of(message["content"]) if message["role"] == "user" or b.get("text") != "\n\n"]
        if message.get("id") in responses:
            responses[message["id"]]["content"] += blocks
        elif message["role"] == "user" and messages and messages[-1]["role"] == "user":
            messages[-1]["content"] += blocks
            messages[-1]["content"].sort(key=lambda block: block["type"] != "tool_result")
        else:
            messages.append({"role": message["role"], "content": blocks})
            responses.update({message["id"]: messages[-1]} if "id" in message else {})
    return [violation.rule for violation in violations({"messages": messages})]
