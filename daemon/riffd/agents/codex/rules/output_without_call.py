"""The conversation ends in the API's error for a tool's output that has no `call_id`.

Codex's desktop app writes such an output to wake a session up. An API that takes it sees no fault, so only the error
counts. The fix makes the output a message from the user, with all of its content.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import OUTPUTS
from riffd.agents.codex.edits import SetValue
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import Json, serialise, string_at

_ERROR = re.compile(r"(missing|required).{0,60}call_id|call_id.{0,40}(missing|required)", re.IGNORECASE)


def find(conversation: Conversation) -> Iterator[Finding]:
    if (refusal := conversation.refusal) is None or refusal.is_cured or not _ERROR.search(refusal.text):
        return
    for item in conversation.items:
        if item.kind in OUTPUTS and item.call_id is None:
            edit = SetValue(item.span, item.path, _as_message(conversation.content(item)))
            fix = Fix("make it a message from the user", (edit,))
            yield Finding(item.subject, item.span.line, "The tool's output belongs to no call.", fix)


def _as_message(item: Json) -> Json:
    label, output = f"[riffd: {shown(string_at(item, 'name') or 'a tool')} wrote]", item.get("output")
    if isinstance(output, list):
        return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": label}, *output]}
    text = f"{label} {output if isinstance(output, str) else serialise(output)}"
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


RULE = Rule("codex-output-without-call", 115, find, (Severity.BLOCKS_RESUME,), "Make it a message", cures=_ERROR)
