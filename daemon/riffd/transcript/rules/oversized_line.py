"""A line is past riffd's limits: longer than 512 MiB, or nested too deeply to parse (500 levels always parse).

riffd keeps its bytes. Since it cannot tell what the line holds, it makes no judgement of the conversation
in that file, and fixes only byte-level damage on other lines.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for bad in conversation.session.bad_lines:
        if bad.is_past_limits:
            message = f"The line is {bad.flaw} for riffd to read, so the conversation in this file is not checked."
            yield Finding(bad.flaw, bad.line, message)


RULE = Rule("oversized-line", 100, find, (Severity.MINOR,), needs_every_line=False)
