"""A thinking block has no signature, or the conversation ends in the API's error for a thinking block.

Older clients are then refused permanently. A signature cannot be checked offline, so a signed block counts only with
that error. The fix removes the bad block and, since later signatures depend on it, the thinking after it. Thinking
without text is normal, and goes only when the error asks for text.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import UNSIGNED_THINKING, is_blank
from riffd.agents.claude.edits import ReplaceItem
from riffd.agents.claude.rules._logged_error import LocatedBlock, LoggedError, logged_error
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity

_ERROR = re.compile(
    r"thinking.{0,120}cannot be modified|Invalid .?(signature|data).? in .?(redacted_)?thinking"
    r"|bound to a different conversation|thinking\.signature|must contain thinking",
    re.DOTALL,
)


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is not None:
        yield from _refused(error)
        return
    for node in conversation.flagged(UNSIGNED_THINKING):
        thinking = content.blocks_of_type(conversation.read(node), "thinking")
        edits = tuple(ReplaceItem(node, (*content.CONTENT, i)) for i, block in thinking if not block.get("signature"))
        fix = Fix("remove the block", edits, Risk.DISCARDS_CONTENT)
        yield Finding(node.uuid, node.line, "The thinking block has no signature.", fix)


def _refused(error: LoggedError) -> Iterator[Finding]:
    thinking = error.blocks(lambda block: block.get("type") in ("thinking", "redacted_thinking"))
    if "must contain thinking" in error.text:
        yield from _refused_as_empty(error, thinking)
    elif thinking:
        to_remove = thinking[thinking.index(_first_bad(error, thinking)) :]
        holds_reasoning = any(error.block(located).get("thinking") for located in to_remove)
        yield error.finding(
            to_remove[0].node.line,
            f"The API refused a thinking block (the error is on line {error.node.line}).",
            f"remove {counted(len(to_remove), 'thinking block')}",
            (ReplaceItem(located.node, located.path) for located in to_remove),
            Risk.DISCARDS_CONTENT if holds_reasoning else None,
        )


def _refused_as_empty(error: LoggedError, thinking: list[LocatedBlock]) -> Iterator[Finding]:
    if empty := [each for each in thinking if each.type == "thinking" and is_blank(error.block(each).get("thinking"))]:
        yield error.finding(
            empty[0].node.line,
            f"The API refused a thinking block that has no text (the error is on line {error.node.line}).",
            f"remove {counted(len(empty), 'empty thinking block')}",
            (ReplaceItem(located.node, located.path) for located in empty),
            None,
        )


def _first_bad(error: LoggedError, thinking: list[LocatedBlock]) -> LocatedBlock:
    unsigned = [each for each in thinking if each.type == "thinking" and not error.block(each).get("signature")]
    latest = [each for each in thinking if each.turn == thinking[-1].turn and "latest assistant" in error.text]
    return (unsigned or latest or error.at_reported_position(thinking) or thinking)[0]


RULE = Rule("bad-thinking", 110, find, (Severity.BLOCKS_RESUME,), "Remove it", (Risk.DISCARDS_CONTENT,), cures=_ERROR)
