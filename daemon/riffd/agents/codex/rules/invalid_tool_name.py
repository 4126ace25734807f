"""A tool's name is empty, too long, or has a character other than a letter, a digit, `_` or `-`.

The API refuses every request that holds the call. The fix puts `_` in place of each such character.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import BAD_NAME, MAX_NAME
from riffd.agents.codex.edits import set_field
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for item in conversation.flagged(BAD_NAME):
        name = re.sub(r"[^\w-]", "_", conversation.content(item).get("name") or "_", flags=re.ASCII)[:MAX_NAME]
        fix = Fix("replace the characters", (set_field(item, "name", name),))
        yield Finding(item.subject, item.span.line, "The tool's name is not one that the API accepts.", fix)


_ERROR = re.compile(r"input\[\d+\]\.name")
RULE = Rule("codex-invalid-tool-name", 200, find, (Severity.BLOCKS_RESUME,), "Replace the characters", cures=_ERROR)
