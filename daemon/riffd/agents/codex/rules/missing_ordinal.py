"""The last record of a paginated file has no `ordinal`.

The client numbers its next record from it, and so does not load the file. The fix appends an empty event that has one.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import AppendRecord
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    rollout = conversation.rollout
    if rollout.last is not None and rollout.last.ordinal is None and conversation.is_paginated:
        fix = Fix("append a numbered record", (AppendRecord({"made": "ordinal"}),))
        yield Finding("", rollout.last_line, "The last record has no ordinal.", fix)


RULE = Rule("codex-missing-ordinal", 95, find, (Severity.BLOCKS_RESUME,), "Append a numbered record")
