"""Conversation rules of the OpenAI Responses API, as a pure function.

The rules come from the public reference and from refusals quoted in public bug reports. They model
the service and are not a recording of it. Where reports show no refusal (a repeated `call_id`, a second
output for one call, empty text, arguments that are not JSON), nothing is enforced.
"""

from __future__ import annotations

import base64
import binascii
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

CIPHERTEXT_START = "gAAAA"
"""How OpenAI's encrypted content begins. The mock cannot decrypt, so it checks only this."""

_WORD = re.compile(r"[a-zA-Z0-9_-]+")
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,(.+)", re.DOTALL)
_MAX_ID = 64
_MAX_NAME = 128
_MAX_TEXT = 10_485_760
_MAX_ARGUMENTS = 1_048_576
_MAX_ARGUMENT_NAME = 256
_OUTPUT_OF = {"function_call": "function_call_output", "custom_tool_call": "custom_tool_call_output"}
_ID_PREFIX = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fc",
    "custom_tool_call": "ctc",
    "custom_tool_call_output": "ctc",
    "web_search_call": "ws",
    "compaction": "cmp",
}
_ROLES = {"user", "assistant", "developer", "system"}
_WEB_ACTIONS = {"search", "open_page", "find_in_page"}


@dataclass(frozen=True)
class Violation:
    """One broken rule: a stable name for tests and a sentence for people."""

    rule: str
    message: str


Limit = Callable[[Json], Violation | None]
"""One more reason to refuse a request."""


def image_bytes_of(size: int) -> Limit:
    """The service refuses a request whose images are too large together, and does not say why."""

    def limit(body: Json) -> Violation | None:
        total = sum(map(len, re.findall(r'"data:image/[^"]*"', json.dumps(body["input"]))))
        return Violation("too_many_image_bytes", "Bad Request") if total > size else None

    return limit


def context_of(tokens: int) -> Limit:
    def limit(body: Json) -> Violation | None:
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return Violation("context_length_exceeded", message) if len(json.dumps(body["input"])) // 4 > tokens else None

    return limit


def violations(body: Json) -> list[Violation]:
    """Return every rule the request breaks. An empty list means it is accepted."""
    items = body.get("input")
    if not isinstance(items, list) or not items:
        return [Violation("no_input", "input: needs at least one item")]
    found = [*_check_ids(items), *_check_pairing(items)]
    for index, item in enumerate(items):
        where = f"input[{index}]"
        found += [*_check_fields(item, where), *_check_parts(item, where)]
        if item.get("type") == "reasoning":
            following = items[index + 1] if index + 1 < len(items) else {}
            found += _check_reasoning(item, following, where, stored=body.get("store") is not False)
    return found


def _check_ids(items: list[Json]) -> Iterator[Violation]:
    seen: set[str] = set()
    for index, item in enumerate(items):
        if item.get("id") is None:
            continue
        item_id, where = str(item["id"]), f"input[{index}].id"
        prefix = _ID_PREFIX.get(item.get("type", "message"), "")
        if len(item_id) > _MAX_ID:
            yield Violation("id_too_long", f"{where}: longer than {_MAX_ID} characters")
        elif not _WORD.fullmatch(item_id):
            yield Violation("invalid_id", f"{where}: only letters, digits, '_' and '-' are allowed")
        elif not item_id.startswith(prefix):
            yield Violation("id_prefix", f"{where}: {item_id!r} must begin with {prefix!r}")
        if item_id in seen:
            yield Violation("duplicate_id", f"{where}: {item_id!r} is used by an earlier item")
        seen.add(item_id)


def _check_pairing(items: list[Json]) -> Iterator[Violation]:
    asked: set[tuple[str, object]] = set()
    unanswered: dict[tuple[str, object], int] = {}
    for index, item in enumerate(items):
        kind, call_id = str(item.get("type")), item.get("call_id")
        if kind in _OUTPUT_OF:
            asked.add((_OUTPUT_OF[kind], call_id))
            unanswered[_OUTPUT_OF[kind], call_id] = index
        elif kind in _OUTPUT_OF.values() and call_id is not None:
            unanswered.pop((kind, call_id), None)
            if (kind, call_id) not in asked:
                yield Violation("orphan_output", f"input[{index}]: no earlier call has call_id {call_id!r}")
    for (_, call_id), index in unanswered.items():
        yield Violation("missing_output", f"input[{index}]: no later output has call_id {call_id!r}")


def _check_fields(item: Json, where: str) -> Iterator[Violation]:
    kind = item.get("type", "message")
    if item.get("call_id") is not None and not 1 <= len(item["call_id"]) <= _MAX_ID:
        yield Violation("call_id_length", f"{where}.call_id: must have 1 to {_MAX_ID} characters")
    if kind in _OUTPUT_OF:
        name = str(item.get("name", ""))
        if not _WORD.fullmatch(name) or len(name) > _MAX_NAME:
            yield Violation("invalid_name", f"{where}.name: must be 1 to {_MAX_NAME} letters, digits, '_' or '-'")
        for key in ("arguments", "input"):
            if len(item.get(key, "")) > _MAX_ARGUMENTS:
                yield Violation("text_too_long", _too_long(f"{where}.{key}", _MAX_ARGUMENTS, item[key]))
        if long := [each for each in _argument_names(item) if len(each) > _MAX_ARGUMENT_NAME]:
            yield Violation(
                "property_name_above_max_length",
                f"Invalid property name in '{where}.arguments': '{long[0][:3]}...{long[0][-3:]}' is too long. "
                f"Expected a string with maximum length {_MAX_ARGUMENT_NAME}, "
                f"but got a string with length {len(long[0])} instead.",
            )
    if kind in _OUTPUT_OF.values() and item.get("call_id") is None:
        yield Violation("no_call_id", f"{where}: missing field `call_id`")
    if isinstance(item.get("output"), str) and len(item["output"]) > _MAX_TEXT:
        yield Violation("text_too_long", _too_long(f"{where}.output", _MAX_TEXT, item["output"]))
    if kind == "message" and item.get("role") not in _ROLES:
        yield Violation("invalid_role", f"{where}.role: {item.get('role')!r} is not a role")
    if kind == "web_search_call" and item.get("action") and item["action"].get("type") not in _WEB_ACTIONS:
        yield Violation("invalid_action", f"{where}.action.type: not one of {sorted(_WEB_ACTIONS)}")
    sealed = item.get("encrypted_content") if kind in ("reasoning", "compaction") else None
    if sealed and not sealed.startswith(CIPHERTEXT_START):
        yield Violation("invalid_encrypted_content", f"{where}.encrypted_content: cannot be decrypted")


def _too_long(where: str, limit: int, text: str) -> str:
    return (
        f"Invalid '{where}': string too long. Expected a string with maximum length {limit}, "
        f"but got a string with length {len(text)} instead."
    )


def _argument_names(item: Json) -> list[str]:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(item.get("arguments", "")), dict):
            return list(arguments)
    return []


def _check_parts(item: Json, where: str) -> Iterator[Violation]:
    parts = item.get("content") if item.get("type", "message") == "message" else item.get("output")
    for part in parts if isinstance(parts, list) else []:
        if (part.get("type") in ("output_text", "refusal")) != (item.get("role") == "assistant"):
            yield Violation("part_type", f"{where}: a part of type {part.get('type')!r} does not fit this role")
        if len(part.get("text", "")) > _MAX_TEXT:
            yield Violation("text_too_long", f"{where}: a text is longer than {_MAX_TEXT} characters")
        if part.get("type") == "input_image" and "image_url" in part and not _is_image_url(part["image_url"]):
            yield Violation("invalid_image", f"{where}: image_url is neither a web address nor base64 image data")


def _is_image_url(url: str) -> bool:
    if match := _DATA_URL.fullmatch(url):
        try:
            return bool(base64.b64decode(match[1], validate=True))
        except binascii.Error:
            return False
    return url.startswith(("http://", "https://"))


def _check_reasoning(item: Json, following: Json, where: str, *, stored: bool) -> Iterator[Violation]:
    if item.get("content"):
        yield Violation("reasoning_content", f"{where}.content: must be empty in a reasoning item")
    if item.get("id") and not item.get("encrypted_content") and not stored:
        yield Violation("item_not_stored", f"{where}: {item['id']!r} has no encrypted content and store is false")
    # The least certain rule: the client writes and sends this shape after an interruption.
    kind = str(following.get("type"))
    if item.get("id") and not (kind == "reasoning" or kind.endswith("_call") or following.get("role") == "assistant"):
        yield Violation("reasoning_without_follower", f"{where}: the item that this reasoning led to is missing")
