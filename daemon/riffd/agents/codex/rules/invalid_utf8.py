"""A line holds bytes that are not UTF-8, as when a full disk cuts a character in two.

The client does not load a legacy file that has any. In a paginated file it skips the line, and cannot resume the file
in a home that does not know it yet. The fix puts U+FFFD in their place, or `?` where that has no room.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import replace_in_place
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import decode

_BAD_BYTE = re.compile("[\udc80-\udcff]")


def find(conversation: Conversation) -> Iterator[Finding]:
    for span in conversation.rollout.bad_encodings:
        raw = conversation.raw(span)
        is_fragment = any(bad.span == span and not bad.records for bad in conversation.rollout.bad_lines)
        splice = replace_in_place(conversation, span, [raw.decode(errors="replace").encode()])
        if is_fragment or len(splice.data) > span.size:
            splice = splice._replace(data=_BAD_BYTE.sub("?", decode(raw)).encode())
        if not conversation.is_paginated or span == conversation.header_span:
            severity = Severity.BLOCKS_RESUME
        else:
            severity = Severity.MINOR if is_fragment or span < conversation.start else Severity.LOSES_HISTORY
        yield Finding("", span.line, "The line is not valid UTF-8.", Fix("replace the bad bytes", (splice,)), severity)


_SEVERITIES = (Severity.LOSES_HISTORY, Severity.BLOCKS_RESUME, Severity.MINOR)
RULE = Rule("codex-invalid-utf8", 10, find, _SEVERITIES, "Replace the bytes", needs_every_line=False)
