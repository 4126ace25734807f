"""The Gemini API's conversation rules, from its documentation and its published errors. They model the service."""

import json
from collections.abc import Callable, Iterator
from itertools import pairwise

from tests.resume_kit.api_rules import STALE_CIPHERTEXT, Json, Violation

_DATA_FIELDS = frozenset(
    {"text", "inlineData", "fileData", "functionCall", "functionResponse", "executableCode", "codeExecutionResult"}
)
_IMAGE_STARTS = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR")
"""How a PNG, a JPEG, a GIF and a WebP begin in base64."""


def context_of(tokens: int) -> Callable[[Json], Violation | None]:
    def limit(body: Json) -> Violation | None:
        count = len(json.dumps(body["contents"])) // 4
        message = f"The input token count ({count}) exceeds the maximum number of tokens allowed ({tokens})."
        return Violation("too_long", message) if count > tokens else None

    return limit


def violations(body: Json) -> list[Violation]:
    """Return every rule the request breaks. An empty list means it is accepted."""
    contents = body.get("contents")
    if not isinstance(contents, list) or not contents:
        return [Violation("no_contents", "contents is not specified")]
    return [*_check_parts(contents), *_check_pairing(contents), *_check_signatures(contents)]


def _having(turn: Json, field: str) -> list[Json]:
    return [part for part in turn.get("parts") or [] if isinstance(part, dict) and field in part]


def _check_parts(contents: list[Json]) -> Iterator[Violation]:
    for index, turn in enumerate(contents):
        where = f"contents[{index}]"
        if turn.get("role") not in ("user", "model"):
            yield Violation("invalid_role", f"{where}: the role must be user or model")
        if not turn.get("parts"):
            yield Violation("empty_parts", f"{where}: parts must not be empty")
        for part in turn.get("parts") or []:
            if not isinstance(part, dict) or len(_DATA_FIELDS & part.keys()) != 1:
                yield Violation("invalid_part", f"{where}: a part must have exactly one data field")
        if any(part["thoughtSignature"] == STALE_CIPHERTEXT for part in _having(turn, "thoughtSignature")):
            yield Violation("stale_ciphertext", "Corrupted thought signature.")
        results = (part["functionResponse"] or {} for part in _having(turn, "functionResponse"))
        for media in (part["inlineData"] for holder in (turn, *results) for part in _having(holder, "inlineData")):
            if media.get("mimeType", "").startswith("image/") and not media.get("data", "").startswith(_IMAGE_STARTS):
                yield Violation("invalid_image", "Provided image is not valid.")
        for field in ("functionCall", "functionResponse"):
            if any(not (part[field] or {}).get("name") for part in _having(turn, field)):
                yield Violation("empty_name", f"{where}: the name of a {field} cannot be empty")
    if contents[-1].get("role") != "user":
        yield Violation("ends_with_model", "the last turn must be the user's")


def _check_pairing(contents: list[Json]) -> Iterator[Violation]:
    nothing: Json = {}
    for index, (previous, turn) in enumerate(pairwise([nothing, *contents, nothing])):
        where = f"contents[{index}]"
        asked, answered = len(_having(previous, "functionCall")), len(_having(turn, "functionResponse"))
        if _having(turn, "functionCall") and previous.get("role") != "user":
            yield Violation("call_not_after_user", f"{where}: a function call turn must follow a user turn")
        if answered and not asked:
            yield Violation("orphan_result", f"{where}: a function response turn must follow a function call turn")
        elif asked != answered:
            rule = "missing_result" if answered < asked else "extra_result"
            yield Violation(rule, f"{where}: {answered} function response parts for {asked} function call parts")


def _check_signatures(contents: list[Json]) -> Iterator[Violation]:
    """Gemini 3 wants a signature on each step's first call, but only since the latest prompt."""
    for turn in reversed(contents):
        if turn.get("role") == "user" and not _having(turn, "functionResponse"):
            return
        calls = _having(turn, "functionCall")
        if calls and not calls[0].get("thoughtSignature"):
            yield Violation("unsigned_call", "a function call of the current turn has no thought_signature")
