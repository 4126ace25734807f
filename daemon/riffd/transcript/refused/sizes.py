"""Shortens tool outputs, tool inputs and media after the API refused one of them, or all together, as too long."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from riffd.base.text import counted, shown
from riffd.transcript.issues import Finding
from riffd.transcript.refusals import TOO_LONG
from riffd.transcript.refused.request import Change, Part, PartKind, RefusedRequest, largest_and_oldest
from riffd.transcript.values import JSON_DECODER, serialise

OVERSIZED_VALUE = re.compile(
    r"(?:string too long|Invalid property name).{0,400}?maximum length (\d{3,12})"
    r"|String should have at most (\d{5,12}) characters"
    r"|String value length \(\d+\) exceeds the maximum allowed \((\d{5,12})",
    re.DOTALL,
)
"""Matches the errors for one value that is too long. One of the groups holds the limit."""

_TOKENS_AND_LIMIT = re.compile(
    r"(\d{1,12})(?:(?: tokens| \+ \d+) > |\)? exceeds the (?:maximum number of tokens allowed|limit of) \(?)"
    r"([1-9]\d{0,11})"
)
_LIMIT = re.compile(r"(?:tokens allowed|maximum (?:context|prompt) length(?: is| of)?) \(?([1-9]\d{2,11})\b")
_SHARE_TO_FILL = 0.7
_KEPT_AT_THE_START, _KEPT_AT_THE_END = 500, 200
_TOKENS_OF_A_STUB = 260
_LONGEST_KEPT_WHOLE = 2000
_LARGE_INPUT_TOKENS = 25_000
"""A smaller input is never shortened to make room, because the model imitates its earlier calls."""
_LEAST_LIMIT_ON_CONTENT = 10_000
"""A lower limit on a string is for an id or a name."""
_SHORT_NAME = 60


def too_long(request: RefusedRequest | None) -> Iterator[Finding]:
    """Find nothing if shortening cannot make the request fit, so that `refused-request` reports it."""
    if request is None or not TOO_LONG.search(request.refusal.text):
        return
    candidates, estimate = list(filter(_can_make_room, request.parts)), sum(part.tokens for part in request.parts)
    tokens, limit = _tokens_and_limit(request, estimate)
    # If the API counted fewer tokens than the estimate, each cut also saves fewer.
    scale = min(1.0, tokens / max(estimate, 1))

    def saving(part: Part) -> float:
        return (part.tokens - _TOKENS_OF_A_STUB) * scale

    if not candidates or estimate * scale - sum(map(saving, candidates)) >= limit:
        return
    chosen = largest_and_oldest(request, candidates, saving, tokens - _SHARE_TO_FILL * limit)
    yield request.finding(
        request.refusal.line,
        "The conversation is too long for the model's context.",
        f"shorten {counted(len(chosen), 'block')} of tool output, tool input or media",
        [_shorten(request, part, "the conversation was too long") for part in chosen],
    )


def oversized_value(request: RefusedRequest | None) -> Iterator[Finding]:
    if request is None or (match := OVERSIZED_VALUE.search(request.refusal.text)) is None:
        return
    limit, changes = int(next(filter(None, match.groups()))), list[Change]()
    if is_name := "property name" in match[0]:
        for part in (part for part in request.parts if part.kind is PartKind.INPUT and part.size > limit):
            arguments = _parsed(value := request.value_of(part))
            if (renamed := _with_short_names(arguments, limit)) != arguments:
                changes.append((part, serialise(renamed) if isinstance(value, str) else renamed))
    elif limit >= _LEAST_LIMIT_ON_CONTENT:
        oversized = [part for part in request.parts if part.size > limit and part.kind is not PartKind.PROSE]
        changes = [_shorten(request, part, "the API refused it as too long") for part in oversized]
    if changes:
        what = "The name of a call's argument" if is_name else "A tool's input or output"
        message = f"{what} is longer than the {limit:,} characters that the API takes."
        yield request.finding(changes[0][0].holder.line, message, f"shorten {counted(len(changes), 'value')}", changes)


def _can_make_room(part: Part) -> bool:
    least = _LARGE_INPUT_TOKENS if part.kind is PartKind.INPUT else 2 * _TOKENS_OF_A_STUB
    return part.kind is not PartKind.PROSE and part.tokens > least


def _tokens_and_limit(request: RefusedRequest, estimate: int) -> tuple[int, int]:
    if match := _TOKENS_AND_LIMIT.search(request.refusal.text):
        return int(match[1]), int(match[2])
    if match := _LIMIT.search(request.refusal.text):
        return max(estimate, int(match[1])), int(match[1])
    return request.tokens_and_limit(estimate)


def _shorten(request: RefusedRequest, part: Part, why: str) -> Change:
    def note(what: str) -> str:
        return (
            f"[riffd: {what} removed here, as {why}. The original is {part.holder.label} in "
            f"`riffd export {shown(request.session_id or 'SESSION')} --version N`, for the version before that repair; "
            "`riffd sessions --versions` lists them.]"
        )

    def stub(text: str) -> str:
        if len(text) <= _LONGEST_KEPT_WHOLE:
            return text
        cut = f"{len(text) - _KEPT_AT_THE_START - _KEPT_AT_THE_END:,} characters were"
        return f"{text[:_KEPT_AT_THE_START]}\n{note(cut)}\n{text[-_KEPT_AT_THE_END:]}"

    if part.kind is PartKind.MEDIA:
        return part, note("an image or a document was")
    value = request.value_of(part)
    arguments = _parsed(value) if part.kind is PartKind.INPUT else value
    if isinstance(arguments, str):
        return part, stub(arguments)
    # The arguments stay an object. They keep their names too, unless the size is in the number of values.
    if len(text := serialise(shorter := _with_strings(arguments, stub))) > _LEAST_LIMIT_ON_CONTENT:
        shorter = {"input": stub(text)}
    return part, serialise(shorter) if isinstance(value, str) else shorter


def _parsed(arguments: object) -> object:
    """Return the object that arguments in the form of text spell out, or else the arguments as they are."""
    with suppress(ValueError, RecursionError):
        if isinstance(arguments, str) and isinstance(spelled := JSON_DECODER.decode(arguments), dict):
            return spelled
    return arguments


def _with_strings(value: object, change: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {name: _with_strings(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_strings(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _with_short_names(value: object, limit: int) -> object:
    """A shortened name ends in its position, so that two which start alike stay distinct."""
    if isinstance(value, dict):
        return {
            name if len(name) <= limit else f"{name[:_SHORT_NAME]}_{index}": _with_short_names(inner, limit)
            for index, (name, inner) in enumerate(value.items())
        }
    return [_with_short_names(inner, limit) for inner in value] if isinstance(value, list) else value
