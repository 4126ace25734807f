"""A record is JSON that the client cannot read, as when another tool has edited it.

It has a lone surrogate, no `timestamp`, a string as `content`, a part of the type `text`, an object as `arguments`, or
reasoning without `summary`. The client silently skips it. The fix writes U+FFFD, copies the next record's time, or puts
the value in the form that the client expects.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import MISSHAPEN, shape_corrections
from riffd.agents.codex.edits import replace_in_place
from riffd.agents.codex.rollout import RecordSpan
from riffd.transcript import jsontext
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import decode, encode

# Surrogate pairs and other escapes are matched too, so that no part of them is mistaken for a lone surrogate.
_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE)


def find(conversation: Conversation) -> Iterator[Finding]:
    found = {span: bad.holds_history for bad in conversation.rollout.bad_lines for span in bad.misshapen}
    found |= {
        item.span: True for item in conversation.suspect_items if item.flaws & MISSHAPEN and not item.is_from_compaction
    }
    for span, holds_history in found.items():
        if (is_header := span == conversation.header_span) or span >= conversation.start:
            fix = Fix("correct the record", (replace_in_place(conversation, span, [_corrected(conversation, span)]),))
            lost = Severity.LOSES_HISTORY if holds_history else Severity.MINOR
            severity = Severity.BLOCKS_RESUME if is_header else lost
            yield Finding("", span.line, "The client cannot read the record.", fix, severity)


def _corrected(conversation: Conversation, span: RecordSpan) -> bytes:
    text = decode(conversation.raw(span))
    time = next(filter(None, (record.timestamp for _, record in conversation.records(span))), "")
    time = time or str(conversation.header.get("timestamp", "1970-01-01T00:00:00Z"))
    for path, value in shape_corrections(conversation.read(span), time):
        text = jsontext.set_value(text, path, value)
    return encode(_ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text))


_SEVERITIES = (Severity.LOSES_HISTORY, Severity.BLOCKS_RESUME, Severity.MINOR)
RULE = Rule("codex-misshapen-record", 30, find, _SEVERITIES, "Correct it", needs_every_line=False)
