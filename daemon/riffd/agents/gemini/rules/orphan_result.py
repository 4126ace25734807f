"""A result's call is nowhere in the conversation.

The API refuses every request. The fix gives the response before it a matching call without arguments, or puts a
response with such a call there.
"""

from collections.abc import Iterator
from itertools import pairwise

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import MODEL
from riffd.agents.gemini.edits import Edit, Move, Write
from riffd.agents.gemini.reading import parts_of
from riffd.agents.gemini.tools import name_for
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.values import string_at, value_at

_NAME = "gemini-orphan-result"


def find(conversation: Conversation) -> Iterator[Finding]:
    orphans = [stray for stray in conversation.pairing.misplaced if stray.caller is None]
    earlier = {node.id: before for before, node in pairwise(conversation.order)} if orphans else {}
    for node, ids, _ in orphans:
        message, before = conversation.read(node), earlier.get(node.id)
        results = (value_at(part, "functionResponse") for part in parts_of(message["content"]))
        names = {string_at(result, "id"): string_at(result, "name") for result in results}
        calls = [{"id": each, "name": names.get(each) or name_for(each), "args": {}} for each in ids]
        edits: list[Edit] = []
        if before is not None and before.flags & MODEL:
            response = conversation.read(before)
        else:
            response = {"id": f"{node.id}_call", "timestamp": message.get("timestamp"), "type": "gemini"}
            response |= {"content": [], "riffd": {"made": _NAME}}
            edits.append(Move([response["id"]], [before.id] if before else []))
        parts = parts_of(response.get("content"))
        if any(value_at(part, "functionCall") or value_at(part, "thought") for part in parts):
            response["content"] = [*parts, *({"functionCall": call} for call in calls)]
        response["toolCalls"] = [*(response.get("toolCalls") or ()), *calls]
        fix = Fix("append a call for it", (Write(response), *edits))
        yield Finding(node.id, node.line, "The result has no call, so the API refuses the session.", fix)


RULE = Rule(_NAME, 110, find, (Severity.BLOCKS_RESUME,), "Append a response with a matching call", cures=UNPAIRED)
