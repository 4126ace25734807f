"""A tool's output comes before its call.

The API refuses every request that holds the two. The fix moves the call up.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation, Item
from riffd.agents.codex.decoding import OUTPUT_OF, OUTPUTS
from riffd.agents.codex.edits import Edit, SetValue, reorder
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    called, early = set[str | None](), dict[str | None, Item]()
    pairs: list[tuple[Item, Item]] = []
    for item in conversation.api_suspect_items:
        if item.kind in OUTPUT_OF:
            called.add(item.call_id)
            if item.call_id in early:
                pairs.append((early.pop(item.call_id), item))
        elif item.kind in OUTPUTS and item.call_id and item.call_id not in called:
            early.setdefault(item.call_id, item)
    fix = Fix("move the call before its output", tuple(_moves(conversation, pairs))) if pairs else None
    for output, call in pairs:
        yield Finding(
            output.subject, output.span.line, f"The output comes before its call, on line {call.span.line}.", fix
        )


def _moves(conversation: Conversation, pairs: list[tuple[Item, Item]]) -> Iterator[Edit]:
    """If two pairs overlap, the second is left for the next pass."""
    done = 0
    for output, call in pairs:
        if output.span.line <= done:
            continue
        done = call.span.line
        if output.is_from_compaction:
            yield SetValue(output.span, output.path, conversation.content(call))
            yield SetValue(call.span, call.path, conversation.content(output))
        else:
            between = [(e.span, e.ordinal) for e in conversation.entries if output.span <= e.span <= call.span]
            yield from reorder(conversation, between)


_ERROR = re.compile(r"No tool (call|output) found|orphan_output|missing_output")
RULE = Rule(
    "codex-output-before-call", 120, find, (Severity.BLOCKS_RESUME,), "Move the call before its output", cures=_ERROR
)
