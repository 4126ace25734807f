"""A line exceeds riffd's limits: longer than 512 MiB, or nested too deeply to parse (500 levels always parse).

riffd keeps its bytes. Since it cannot tell what the line holds, it makes no judgement of the conversation
in that file, and fixes only byte-level damage on other lines.
"""

from collections.abc import Iterator

from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.rules import HasExtent


def find(conversation: HasExtent) -> Iterator[Finding]:
    for line, flaw in conversation.extent.lines_past_limits:
        message = f"The line is {flaw} for riffd to read, so the conversation in this file is not checked."
        yield Finding(flaw, line, message)


RULE = Rule("oversized-line", 100, find, (Severity.MINOR,), needs_every_line=False)
