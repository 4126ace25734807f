"""A paginated file has another `session_meta` header in the middle.

A resume loses everything before it. The fix changes its type to one that the client skips. A subagent's copy of its
parent's header, and a repeated header in a legacy file, lose nothing.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import set_aside
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if not (conversation.is_paginated and (items := conversation.suspect_items)):
        return
    for span in conversation.rollout.headers[1:]:
        if span > items[0].span:
            fix = Fix(
                "make the client skip the record",
                (set_aside(span),),
                conversation.risk_of_loading(conversation.compaction),
            )
            yield Finding("", span.line, "A second header hides all that comes before it.", fix)


RULE = Rule(
    "codex-second-header", 50, find, (Severity.LOSES_HISTORY,), "Make the client skip the record", (Risk.CARRIED_ON,)
)
