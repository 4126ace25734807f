"""A message's content is null, absent or not a list of blocks, or a line is just `null`.

pi crashes on it, and cannot find the session by its id even if it is on an abandoned branch. The fix makes blocks of
whatever is there, and gives a result that holds nothing a note that says so.
"""

from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField, make_ignored, note
from riffd.agents.pi.nodes import MALFORMED, METADATA, PROMPT, RESPONSE, RESULT, content_path
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, serialise, value_at


def find(conversation: Conversation) -> Iterator[Finding]:
    for line, offset, size in conversation.session.nulls:
        fix = Fix("empty it", (Splice(offset, size, b""),))
        yield Finding("null", line, "The line is null, and pi crashes on it.", fix)
    sent = {node.id for node in conversation.sent(MALFORMED)}
    for node in conversation.flagged(MALFORMED):
        if node.role is METADATA:
            fix = Fix("make it a record that pi ignores", make_ignored(node))
            yield Finding(node.id, node.line, "The record holds no message, and pi crashes on it.", fix)
        elif node.id in sent or node.role in (PROMPT, RESPONSE):  # pi's session list reads every prompt and response.
            path = content_path(record := conversation.read(node))
            blocks = _blocks(value_at(record, *path)) or ([note("the output is lost")] if node.role is RESULT else [])
            fix = Fix("make it a list of blocks", (SetField(node, path, blocks),))
            yield Finding(
                node.id, node.line, "The message's content is not a list of blocks, and pi crashes on it.", fix
            )


def _blocks(content: object) -> list[Json]:
    def block(item: object) -> Json:
        if isinstance(item, dict) and "type" in item:
            return item
        return {"type": "text", "text": item if isinstance(item, str) else serialise(item)}

    return [block(item) for item in (content if isinstance(content, list) else [content]) if item not in (None, "")]


RULE = Rule("pi-malformed-message", 120, find, (Severity.BLOCKS_RESUME,), "Make the content a list of blocks")
