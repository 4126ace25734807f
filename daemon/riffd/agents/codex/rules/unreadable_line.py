"""A whole record shares its line with another, with a torn fragment, with NUL bytes or with a byte order mark.

The client silently skips the line, and does not load a file whose header is in such a line. The fix gives each record,
and any fragment that holds more than the record after it, a line of its own.
"""

import codecs
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import replace_in_place
from riffd.agents.codex.rollout import BadLine
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for bad in conversation.rollout.bad_lines:
        has_header = conversation.header_span in bad.records
        if bad.has_extra_content and (has_header or bad.span.line >= conversation.start.line):
            lost = Severity.LOSES_HISTORY if bad.holds_history else Severity.MINOR
            yield Finding(
                "",
                bad.span.line,
                f"The client cannot read the line, which holds {counted(len(bad.records), 'whole record')}.",
                Fix(
                    "give each record its own line",
                    (replace_in_place(conversation, bad.span, list(_parts(conversation, bad))),),
                ),
                Severity.BLOCKS_RESUME if has_header else lost,
            )


def _parts(conversation: Conversation, bad: BadLine) -> Iterator[bytes]:
    position, end = bad.span.offset, bad.span.offset + bad.span.size
    for _, offset, size in [*bad.records, (0, end, 0)]:
        between = conversation.source.read(position, offset - position).replace(codecs.BOM_UTF8, b"").strip(b"\0 \t\r")
        record, position = conversation.source.read(offset, size), offset + size
        yield from filter(None, (b"" if record.startswith(between) else between, record))


_SEVERITIES = (Severity.LOSES_HISTORY, Severity.BLOCKS_RESUME, Severity.MINOR)
RULE = Rule("codex-unreadable-line", 20, find, _SEVERITIES, "Split the line", needs_every_line=False)
