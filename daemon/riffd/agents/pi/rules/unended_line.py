"""The file does not end in a newline, because its last write was cut short.

The next resume works, but pi 0.73 joins its first record to that line. The resume after that cannot read the line, and
silently starts without any history. The fix appends the newline. A partial line is not an issue while pi may still be
writing it.
"""

from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import EndLine
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    session, source = conversation.session, conversation.source
    if session.ended_mid_line and source.read(max(0, source.size - 4096), 4096).rpartition(b"\n")[2].strip():
        message = "The last line has no newline. pi would join its next record to it, and then lose the history."
        yield Finding(
            session.last.id if session.last else "", session.lines, message, Fix("append a newline", (EndLine(),))
        )


RULE = Rule("pi-unended-line", 20, find, (Severity.LOSES_HISTORY,), "Append a newline", needs_every_line=False)
