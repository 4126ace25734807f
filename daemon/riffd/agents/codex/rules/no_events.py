"""The rollout has messages for the model but no events for the client to display, as when another program wrote it.

Codex resumes it by its id, but does not list it, and shows an empty screen. The fix appends an event for each prompt
and each answer. Commands and reasoning are not displayed, and a long session may stay unlisted.
"""

from collections.abc import Iterator
from uuid import NAMESPACE_OID, uuid5

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import AppendRecord
from riffd.agents.codex.reading import is_prompt, text_of
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import Json, serialise, value_at


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.rollout.has_turn_events or value_at(conversation.header, "source", "subagent") is not None:
        return
    turns = _turns(conversation)
    if any(len(turn) > 1 for turn in turns):
        events = (event for number, turn in enumerate(turns) for event in _events(conversation, number, turn))
        edits = tuple(
            AppendRecord({"made": "event", "n": n}, payload=serialise(event)) for n, event in enumerate(events)
        )
        message = "It has no events, so Codex does not list it, and shows none of its turns."
        yield Finding("", 1, message, Fix("append an event for each prompt and answer", edits))


def _turns(conversation: Conversation) -> list[list[str]]:
    """Return the texts of each turn: first its prompt, then its answers."""
    turns: list[list[str]] = []
    for message in (conversation.content(item) for item in conversation.items if item.kind == "message"):
        if message.get("role") == "user" and is_prompt(message):
            turns.append([text_of(message.get("content"))])
        elif message.get("role") == "assistant" and turns:
            turns[-1].append(text_of(message.get("content")))
    return turns


def _events(conversation: Conversation, number: int, turn: list[str]) -> Iterator[Json]:
    thread_id = conversation.header.get("id")
    turn_id = str(uuid5(NAMESPACE_OID, f"{thread_id!a} {number}"))
    yield {"type": "task_started", "turn_id": turn_id}
    for index, text in enumerate(turn):
        if conversation.is_paginated:
            kind, part = ("AgentMessage", "Text") if index else ("UserMessage", "text")
            item = {"type": kind, "id": f"{turn_id}-{index}", "content": [{"type": part, "text": text}]}
            yield {"type": "item_completed", "thread_id": thread_id, "turn_id": turn_id, "item": item}
        else:
            yield {"type": "agent_message" if index else "user_message", "message": text}
    yield {"type": "task_complete", "turn_id": turn_id}


RULE = Rule("codex-no-events", 310, find, (Severity.MINOR,), "Append an event for each prompt and answer")
