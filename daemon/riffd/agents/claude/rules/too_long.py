"""The conversation ends in the API's error for a prompt that is too long.

`/compact` sends the same conversation, so it fails too. The fix shortens the largest and oldest tool outputs, and
puts a note in place of media, until the conversation fills 70% of the context, which leaves room to compact. It
keeps every prompt and answer. Each note says how to get the original from the archive.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.edits import Edit, SetValue
from riffd.agents.claude.rules._logged_error import LoggedError, logged_error
from riffd.agents.claude.rules._result_placement import replace_with_notes
from riffd.base.text import counted, shown
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.lookups import tokens_in
from riffd.transcript.values import Json, JsonPath, serialise, string_at

_ERROR = re.compile(
    r"(prompt|input|conversation) (is )?too long|exceeds? (the )?context (limit|window)|maximum context length",
    re.IGNORECASE,
)
_TOKEN_COUNTS = re.compile(r"(\d{1,12})(?: tokens| \+ \d+) > ([1-9]\d{0,11})")
_SHARE_TO_FILL = 0.7
_KEPT_AT_THE_START, _KEPT_AT_THE_END = 500, 200
_TOKENS_OF_A_STUB = 260
_TOKENS_OF_AN_IMAGE = 1600
_ENCODED_CHARACTERS_PER_TOKEN = 50


@dataclass(frozen=True, slots=True)
class _ShrinkableBlock:
    node: Node
    path: JsonPath
    is_media: bool
    tokens: int
    """The number of tokens that shortening the block saves."""


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None:
        return
    shrinkable, fixed_tokens = _estimate_tokens(conversation)
    estimate = fixed_tokens + sum(each.tokens for each in shrinkable)
    tokens, limit = _tokens_and_limit(error, estimate)
    # If the API counted fewer tokens than the estimate, each cut also saves fewer.
    scale = min(1.0, tokens / max(estimate, 1))
    if not shrinkable or fixed_tokens * scale >= limit:
        return  # Shortening cannot make it fit, so `refused-request` reports it.
    chosen, excess = list[_ShrinkableBlock](), tokens - _SHARE_TO_FILL * limit
    positions, length = conversation.positions, len(conversation.nodes)
    # Older blocks are preferred: the oldest is weighted at twice its size.
    for each in sorted(shrinkable, key=lambda each: -each.tokens * (2 - positions[each.node.uuid] / length)):
        if chosen and excess <= 0:
            break
        chosen.append(each)
        excess -= each.tokens * scale
    yield error.finding(
        error.node.line,
        "The conversation is too long for the API, and for `/compact` too.",
        f"shorten {counted(len(chosen), 'block')} of tool output or media",
        _shorten(error, chosen),
        Risk.DISCARDS_CONTENT,
    )


def _estimate_tokens(conversation: Conversation) -> tuple[list[_ShrinkableBlock], int]:
    """Return the blocks that can be shortened, and the token count of everything else."""
    shrinkable, rest = [], 0
    for node in (node for node in conversation.messages if node.is_sent):
        for path, block in content.nested_blocks(conversation.read(node)):
            place, tokens, is_media = _measure(path, block)
            is_output = block.get("type") == "tool_result" or len(path) > len(content.CONTENT) + 1
            can_shorten = node.type == "user" and isinstance(path[-1], int) and (is_media or is_output)
            if can_shorten and tokens > 2 * _TOKENS_OF_A_STUB:
                shrinkable.append(_ShrinkableBlock(node, place, is_media, tokens - _TOKENS_OF_A_STUB))
                tokens = _TOKENS_OF_A_STUB
            rest += tokens
        rest += tokens_in(string_at(conversation.read(node), *content.CONTENT) or "")
    return shrinkable, rest


def _measure(path: JsonPath, block: Json) -> tuple[JsonPath, int, bool]:
    """Return the path of a block's main content, its approximate token count, and whether it is media."""
    if block.get("type") == "image":
        return path, _TOKENS_OF_AN_IMAGE, True
    if block.get("type") == "document":
        data = string_at(block, "source", "data") or ""
        is_text = string_at(block, "source", "type") == "text"
        encoded = max(_TOKENS_OF_AN_IMAGE, len(data) // _ENCODED_CHARACTERS_PER_TOKEN)
        return path, tokens_in(data) if is_text else encoded, True
    key = next((key for key in ("content", "text", "thinking") if string_at(block, key)), None)
    if key is None:
        return (
            path,
            tokens_in(serialise(block["input"])) if block.get("type") == "tool_use" and "input" in block else 0,
            False,
        )
    return (*path, key), tokens_in(block[key]), False


def _tokens_and_limit(error: LoggedError, estimate: int) -> tuple[int, int]:
    """Return the request's token count and the limit. Older clients log neither, so both are then estimated."""
    if match := _TOKEN_COUNTS.search(error.text):
        return int(match[1]), int(match[2])
    conversation, since = error.conversation, 0
    for node in reversed(conversation.messages):
        if node.is_from_model:
            accepted = content.input_tokens(conversation.read(node))
            limit = content.context_window(accepted)
            return max(estimate, limit, accepted + since), limit
        blocks = content.nested_blocks(conversation.read(node))
        since += sum(_measure(path, block)[1] for path, block in blocks)
    return max(estimate, content.context_window(0)), content.context_window(0)


def _shorten(error: LoggedError, chosen: list[_ShrinkableBlock]) -> Iterator[Edit]:
    conversation = error.conversation
    session = shown(string_at(conversation.read(error.node), "sessionId") or "SESSION")

    def note(node: Node, what: str) -> str:
        return (
            f"[riffd: {what} removed here, as the conversation was too long. The original is record "
            f"{shown(node.uuid)} in `riffd export {session} --version N`, for the version before that repair; "
            "`riffd sessions --versions` lists them.]"
        )

    for each in (each for each in chosen if not each.is_media):
        text = string_at(conversation.read(each.node), *each.path) or ""
        cut = f"{len(text) - _KEPT_AT_THE_START - _KEPT_AT_THE_END:,} characters were"
        stub = f"{text[:_KEPT_AT_THE_START]}\n{note(each.node, cut)}\n{text[-_KEPT_AT_THE_END:]}"
        yield SetValue(each.node, each.path, stub)
    media = ((each.node, each.path, note(each.node, "an image or a document was")) for each in chosen if each.is_media)
    yield from replace_with_notes(conversation, media)


RULE = Rule(
    "too-long",
    145,
    find,
    (Severity.BLOCKS_RESUME,),
    "Shorten the largest and oldest tool outputs and media",
    (Risk.DISCARDS_CONTENT,),
    cures=_ERROR,
)
