"""A call's arguments hold half of a UTF-16 surrogate pair, which Anthropic's API refuses.

pi removes such halves from text, but not from arguments. The fix puts U+FFFD in their place. This holds only where the
session continues with Claude.
"""

import json
import re
from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField
from riffd.agents.pi.nodes import SURROGATE, calls_in
from riffd.base.text import encodable
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import has_lone_surrogate


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.sent(SURROGATE):
        if conversation.claude:
            edits = tuple(
                SetField(node, ("message", "content", index, "arguments"), _without_surrogates(call["arguments"]))
                for index, call in calls_in(conversation.read(node)).items()
                if has_lone_surrogate(call.get("arguments"))
            )
            fix = Fix("replace it with U+FFFD", edits)
            yield Finding(node.id, node.line, "A call's arguments hold half of a UTF-16 surrogate pair.", fix)


def _without_surrogates(arguments: object) -> object:
    return json.loads(encodable(json.dumps(arguments, ensure_ascii=False)))


_ERROR = re.compile("surrogate")
RULE = Rule("pi-lone-surrogate", 200, find, (Severity.BLOCKS_RESUME,), "Replace it with U+FFFD", cures=_ERROR)
