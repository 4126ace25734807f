"""What a resume sends, worked out apart from riffd. The client tests hold it to the real client."""

import json
from contextlib import suppress
from itertools import groupby, takewhile

from tests.resume_kit.gemini.api_rules import violations


def loaded(data):
    """The messages, or None if the client finds no session."""
    metadata, messages = {}, {}
    for line in data.split(b"\n"):
        with suppress(ValueError):
            if isinstance(record := json.loads(line.decode(errors="replace")), dict):
                messages = _after(record, messages, metadata)
    if metadata.get("sessionId") and metadata.get("projectHash"):
        return list(messages.values())
    with suppress(ValueError):
        return json.loads(data.decode(errors="replace"))["messages"]
    return None


def _after(record, messages, metadata):
    if (target := record.get("$rewindTo")) is not None:
        return dict(takewhile(lambda each: each[0] != target, messages.items())) if target in messages else {}
    if (patch := record.get("$patch")) is not None:
        for update in (patch, *patch.get("updates", ())):
            if update.get("id") in messages and "content" in update:
                messages[update["id"]] = messages[update["id"]] | {"content": update["content"]}
        order = [*(each for each in messages if each not in patch.get("orderIds", ())), *patch.get("orderIds", ())]
        return {each: messages[each] for each in order if each in messages and each not in patch.get("removeIds", ())}
    if "id" in record:
        return messages | {record["id"]: record}
    metadata |= record.get("$set", record)
    return {each["id"]: each for each in metadata.pop("messages")} if "messages" in metadata else messages


def _parts(content):
    return [{"text": content}] if isinstance(content, str) else list(content or ())


def _id_of(part):
    return (part or {}).get("functionResponse", {}).get("id")


def _turns(messages):
    answered = set()
    for index, message in enumerate(messages):
        parts = _parts(message.get("content"))
        if message["type"] == "user":
            start = "".join((part or {}).get("text", "[") for part in parts).strip()
            if start and not start.startswith(("/", "?", "<session_context>")):
                yield "user", [part for part in parts if _id_of(part) not in answered]
                answered.update(filter(None, map(_id_of, parts)))
        elif message["type"] == "gemini":
            answered, calls = set(), message.get("toolCalls", ())
            if not any(part and "functionCall" in part for part in parts):
                parts += [{"functionCall": {key: call[key] for key in ("id", "name", "args")}} for call in calls]
            yield "model", [part for part in parts if part != {"text": ""}]
            following = takewhile(lambda later: later["type"] != "gemini", messages[index + 1 :])
            recorded = {_id_of(part) for later in following for part in _parts(later.get("content"))}
            for call in (call for call in calls if call["id"] not in recorded):
                closing = {"id": call["id"], "name": call["name"] or "generic_tool", "response": {}}
                yield "user", call.get("result") or [{"functionResponse": closing}]


def contents(data):
    """The request's turns, with one more prompt. None if no session is found."""
    if not (turns := [turn for turn in _turns(loaded(data) or []) if turn[1]]):
        return None
    if turns[-1][0] == "model":
        calls = [part["functionCall"] for part in turns[-1][1] if part and "functionCall" in part]
        turns.append(("user", [{"functionResponse": call} for call in calls]))
    turns = [("user", [{"text": "context"}]), *turns, ("user", [{"text": "continue"}])]
    grouped = groupby(turns, key=lambda turn: turn[0])
    return [{"role": role, "parts": [part for _, parts in group for part in parts]} for role, group in grouped]


def api_faults(data):
    """The client signs the calls itself."""
    return [each.rule for each in violations({"contents": contents(data)}) if each.rule != "unsigned_call"]
