"""A call has more than one result, in one message or across lines.

The API refuses that from older clients. The current client sends only the first, even if that is a placeholder
and the real output comes later. The fix keeps the real result over a placeholder, else the first. Copies and
placeholders go, and different real output stays as text that is labelled as tool output.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import MADE_BY_RIFFD
from riffd.agents.claude.edits import Edit, ReplaceItem
from riffd.agents.claude.pairing import PairedCall, PairedResult, Round
from riffd.agents.claude.rules._result_placement import result_to_text
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity

_ERROR = re.compile(r"must have a single result|unexpected .?tool_use_id|tool use concurrency")


def find(conversation: Conversation) -> Iterator[Finding]:
    chained: set[Round] = set()
    for call in conversation.suspect_pairing.calls:
        if len(call.results) < 2:
            continue
        kept = result_to_keep(conversation, call)
        seen = [conversation.block_of(kept)[1].get("content")]
        edits: list[Edit] = []
        extras = [result for result in call.results if result is not kept]
        for extra in extras:
            path, block = conversation.block_of(extra)
            if content.is_placeholder(block) or block.get("content") in seen:
                edits.append(ReplaceItem(extra.node, path))
            else:
                edits += result_to_text(conversation, extra, chained)
                seen.append(block.get("content"))
        summary = f"keep the result on line {kept.node.line}" + (", and the other output as text" * (len(seen) > 1))
        message = f"Call {shown(call.id)} has {len(call.results)} results."
        yield Finding(call.id, extras[0].node.line, message, Fix(summary, tuple(edits)))


def result_to_keep(conversation: Conversation, call: PairedCall) -> PairedResult:
    if len(call.results) == 1:
        return call.results[0]

    def rank(result: PairedResult) -> tuple[bool, bool, bool, int]:
        is_placeholder, is_late = (
            content.is_placeholder(conversation.block_of(result)[1]),
            result.round is not call.round,
        )
        return is_placeholder, bool(result.node.flags & MADE_BY_RIFFD), is_late, result.node.order

    return min(call.results, key=rank)


RULE = Rule(
    "duplicate-result", 190, find, (Severity.BLOCKS_RESUME,), "Keep the real result, or else the first", cures=_ERROR
)
