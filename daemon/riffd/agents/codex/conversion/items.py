"""Decodes one item of a Codex conversation into neutral items."""

import re
from contextlib import suppress

from riffd.agents.codex.decoding import OUTPUTS
from riffd.agents.codex.reading import has_failed, is_from_client
from riffd.agents.codex.rollout import INSTRUCTION_ROLES
from riffd.transcript.conversation import (
    Called,
    Item,
    Kind,
    Media,
    Omission,
    Part,
    Returned,
    Said,
    decode_json,
    objects_in,
)
from riffd.transcript.values import Json, string_at

_REGENERATED = re.compile(r"\s*(<(environment_context|user_instructions|recommended_plugins)[ >]|# AGENTS\.md instr)")
"""Matches what the client says about its own setup. The target writes its own."""
_IMAGE_TAG = re.compile(r"\s*</?image[^<>]*>\s*")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_SETTINGS = ("additional_tools", "configuration_update", "ghost_snapshot")


def items_of(item: Json, summary: str = "") -> list[Item]:
    """`summary` is the text of the compaction whose history holds the item."""
    kind = string_at(item, "type") or "message"
    if kind in _SETTINGS or item.get("role") in INSTRUCTION_ROLES:
        return []
    if kind == "reasoning":
        return [Omission.REASONING]
    if kind in ("message", "agent_message"):
        return _message(item, summary)
    call_id = string_at(item, "call_id") or ""
    if kind in OUTPUTS:
        parts = [part for part in _parts(item.get("output")) if part is not None]
        return [Returned(call_id, parts, any(has_failed(part) for part in parts[:1] if isinstance(part, str)))]
    if kind == "web_search_call":
        own_id = string_at(item, "id") or kind
        return [Called(own_id, "web_search", item.get("action")), Returned(own_id, [])]
    if kind in ("function_call", "custom_tool_call", "local_shell_call"):
        return [_call(item, kind, call_id)]
    return [Omission.PROVIDER_ITEM]


def _message(item: Json, summary: str) -> list[Item]:
    items: list[Item] = []
    for part in _parts(item.get("content")):
        text = part if isinstance(part, str) else ""
        if part is None:
            items.append(Omission.PROVIDER_ITEM)
        elif item.get("role") == "assistant":
            items.append(Said(Kind.REPLY, part))
        elif summary and summary in text:
            items.append(Said(Kind.SUMMARY, part))
        elif not (_REGENERATED.match(text) or _IMAGE_TAG.fullmatch(text)):
            is_context = item.get("type") == "agent_message" or is_from_client(text)
            items.append(Said(Kind.CONTEXT if is_context else Kind.PROMPT, part))
    return items


def _parts(content: object) -> list[Part | None]:
    """None stands for a part that only this API can read."""
    content = content.get("content") if isinstance(content, dict) else content
    return [content] if isinstance(content, str) else list(map(_part, objects_in(content)))


def _part(part: Json) -> Part | None:
    if (text := string_at(part, "text") or string_at(part, "refusal")) is not None or "text" in part:
        return text or ""
    if part.get("type") not in ("input_image", "input_file"):
        return None
    url = string_at(part, "image_url") or string_at(part, "file_data") or ""
    return Media(start[1], url[start.end() :]) if (start := _DATA_URL.match(url)) else Media("", "")


def _call(item: Json, kind: str, call_id: str) -> Called:
    arguments = item.get("arguments", item.get("input", item.get("action")))
    if kind == "function_call" and isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = decode_json(arguments.encode())
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
    name, server = string_at(item, "name") or kind.removesuffix("_call"), string_at(item, "namespace") or ""
    return Called(call_id, f"{server.removesuffix('__')}__{name}" if server.startswith("mcp") else name, arguments)
