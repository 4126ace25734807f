"""Finds an API refusal that the client logged. It logs errors only when it runs in a terminal."""

from typing import NamedTuple

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import PROMPT, Node
from riffd.agents.gemini.edits import Edit, Remove, Write
from riffd.agents.gemini.reading import parts_of, text_of
from riffd.transcript.refusals import Refusal, is_refusal
from riffd.transcript.refused.media import MEDIA_ERROR
from riffd.transcript.values import value_at

_RIFFD_KEY = "riffd"


class LoggedRefusal(NamedTuple):
    node: Node
    refusal: Refusal


def final_refusal(conversation: Conversation) -> LoggedRefusal | None:
    """Return the last refusal after the model's last response. A later error, such as an outage, does not hide it."""
    nodes = (conversation.log.seen[each] for each in conversation.log.errors)
    refused = [(node, message) for node in nodes if is_refusal(text_of(message := conversation.read(node)))]
    if not refused:
        return None
    *earlier, (node, message) = refused
    if MEDIA_ERROR.search(text := text_of(message)) and _took_back_media(conversation, node):
        return None
    follows_repair = any(_RIFFD_KEY in each for _, each in earlier)
    return LoggedRefusal(node, Refusal(node.line, text, _RIFFD_KEY in message, follows_repair))


def _took_back_media(conversation: Conversation, error: Node) -> bool:
    """The client takes a refused prompt out of the conversation, and so is not stuck if that prompt held the cause."""
    prompts = (node for node in reversed(conversation.log.seen.values()) if node.flags & PROMPT)
    prompt = next((node for node in prompts if node.line < error.line), None)
    if prompt is None or prompt.id in conversation.log.current:
        return False
    return any(value_at(part, "inlineData") for part in parts_of(conversation.read(prompt).get("content")))


def mark_cured(conversation: Conversation, error: Node) -> tuple[Edit, ...]:
    """A resume removes the error from the conversation, and the mark must not bring it back."""
    marked = Write({**conversation.read(error), _RIFFD_KEY: {"cured": True}})
    return (marked,) if error.id in conversation.log.current else (marked, Remove([error.id]))
