"""What pi sends of a file, written apart from riffd's own idea of it. A client test holds it to the real pi."""

import json
import re
from contextlib import suppress

from tests.resume_kit.api_rules import violations


class CrashError(Exception):
    pass


def entries(data):
    for line in data.split(b"\n"):
        with suppress(ValueError):
            yield json.loads(line.decode(errors="replace"))


def _context(data):
    header, *records = [*entries(data)] or [{}]
    if header.get("type") != "session" or None in records:
        raise CrashError("no session")
    records = [entry for entry in records if entry.get("type") != "session"]
    path = records
    if "version" in header and records:
        by_id, path = {entry.get("id"): entry for entry in records}, [records[-1]]
        while path[0].get("parentId") and (parent := by_id.get(path[0]["parentId"])):
            path.insert(0, parent)
            if len(path) > len(records):
                raise CrashError("a ring")
    if compactions := [index for index, entry in enumerate(path) if entry["type"] == "compaction"]:
        summary = path[last := compactions[-1]]
        kept = next((index for index in range(last) if path[index]["id"] == summary["firstKeptEntryId"]), last)
        path = [{**summary, "type": "branch_summary"}, *path[kept:]]
    omitted = {entry["targetId"] for entry in path if entry["type"] == "context_edit"}
    for entry in (entry for entry in path if entry.get("id") not in omitted):
        if entry["type"] == "message":
            yield entry["message"]
        elif entry["type"] in ("custom_message", "branch_summary"):
            yield {"role": "user", "content": entry.get("content") or entry["summary"]}


def _said(content):
    if not isinstance(content, list | str):
        raise CrashError("no content")
    texts = [content] if isinstance(content, str) else [b.get("text") or b.get("thinking") or "" for b in content]
    return [{"type": "text", "text": re.sub("[\ud800-\udfff]", "", each)} for each in texts if each.strip()]


def request(data):
    """As to Anthropic's API, with a prompt behind it."""
    messages, pending, renamed = [], [], {}

    def answer(call_id, content, failed):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}
        messages.append({"role": "user", "content": [block]})

    for message in [*_context(data), {"role": "user", "content": "continue"}]:
        if message["role"] == "system":
            continue
        content = _said(message["output"] if message["role"] == "bashExecution" else message.get("content"))
        if message["role"] == "toolResult":
            answer(call_id := renamed.get(message["toolCallId"], message["toolCallId"]), content, message["isError"])
            pending = [each for each in pending if each != call_id]
            continue
        while pending:
            answer(pending.pop(0), "No result provided", True)
        if message["role"] == "assistant":
            if "usage" not in message:
                raise CrashError("no usage")
            if message["stopReason"] in ("error", "aborted"):
                continue
            for block in (block for block in message["content"] if block["type"] == "toolCall"):
                if message.get("provider") != "anthropic":
                    renamed[block["id"]] = re.sub(r"[^\w-]", "_", block["id"])
                pending.append(renamed.get(block["id"], block["id"]))
                content.append({"type": "tool_use", "id": pending[-1], "name": "bash", "input": block["arguments"]})
        if content:
            messages.append({"role": "assistant" if message["role"] == "assistant" else "user", "content": content})
    return messages


def faults(data):
    try:
        return [violation.rule for violation in violations({"messages": request(data)})]
    except CrashError as error:
        return [str(error)]
