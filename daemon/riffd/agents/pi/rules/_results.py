"""Code that the rules about tool results share."""

import re

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Edit, SetField, note
from riffd.agents.pi.nodes import Node
from riffd.agents.pi.reading import blocks_of
from riffd.transcript.values import value_at

_PLACEHOLDER = re.compile(r"(\[[\w-]+\] )?(no result (was )?(provided|recorded)\.?|missing tool result.{0,120})?", re.I)


def is_placeholder(conversation: Conversation, result: Node) -> bool:
    """Whether the result is an error that a program made up for a call without a result."""
    record = conversation.read(result)
    text = "".join(block.text for block in blocks_of(record)).strip()
    return value_at(record, "message", "isError") is True and _PLACEHOLDER.fullmatch(text) is not None


def as_user_message(conversation: Conversation, result: Node, why: str) -> tuple[Edit, ...]:
    content = value_at(conversation.read(result), "message", "content")
    blocks = [note(why), *(content if isinstance(content, list) else [content])]
    return SetField(result, ("message", "role"), "user"), SetField(result, ("message", "content"), blocks)
