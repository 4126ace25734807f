"""A message is torn, and the file has no whole copy of it.

A resume silently leaves out that message, and loads the rest. Nothing in the file can bring it back. A prompt that was
typed in a terminal may be in the project's `logs.json`. A torn line that held only a date, or a message that was
written again, is not an issue, and neither is a last line that a client may still be writing.
"""

import re
from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.transcript.issues import Finding, Rule, Severity

_START = re.compile(rb'\{\s*"id"\s*:\s*"([^"]*)(?:.{0,60}?"type"\s*:\s*"(\w+)")?')


def find(conversation: Conversation) -> Iterator[Finding]:
    corrupt_lines = conversation.corrupt_lines
    hidden = {
        piece.value["id"]
        for corrupt_line in corrupt_lines
        for piece in corrupt_line.whole
        if isinstance(piece.value.get("id"), str)
    }
    for corrupt_line in corrupt_lines:
        for match in filter(None, map(_START.match, corrupt_line.fragments)):
            start = match[1].decode(errors="replace")
            is_whole = any(each.startswith(start) for ids in (conversation.log.seen, hidden) for each in ids)
            if not is_whole and match[2] in (None, b"user", b"gemini"):
                yield Finding(start, corrupt_line.bad.line, "The message is torn, so a resume leaves it out.")


RULE = Rule("gemini-torn-message", 50, find, (Severity.LOSES_HISTORY,), needs_every_line=False)
