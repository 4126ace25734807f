"""A response that calls a tool was recorded twice, under new uuids.

Its call id is then in the request twice, which the API refuses from older clients. The current client sends the
text twice. The fix removes the records that are exact copies.
"""

import json
import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.edits import DropRecord, Edit, ReplaceItem
from riffd.agents.claude.pairing import PairedCall, Round
from riffd.agents.claude.rules._logged_error import risk_to_thinking
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED

ERROR = re.compile(r"ids must be unique|duplicate.{0,3}tool_use", re.IGNORECASE)


def find(conversation: Conversation) -> Iterator[Finding]:
    reported: set[Round] = set()
    for call in conversation.suspect_pairing.calls:
        if call.first is not None and call.round not in reported and is_copy(conversation, call):
            reported.add(call.round)
            edits, last = _remove_copies(conversation, call.first.round, call.round)
            fix = Fix("remove the copy", edits, risk_to_thinking(conversation, last, ERROR))
            message = f"The response with call {shown(call.id)} on line {call.first.node.line} is recorded again."
            yield Finding(call.node.uuid, call.node.line, message, fix)


def is_copy(conversation: Conversation, call: PairedCall) -> bool:
    """Return whether the call is a copy of an earlier call, rather than a different call that reuses its id."""
    first = call.first
    if first is None or conversation.block_of(first)[1] != conversation.block_of(call)[1]:
        return False
    if call.round is not first.round:
        between = conversation.nodes[first.round.end + 1 : call.round.start]
        if any(node.is_prompt or node.is_from_model for node in between):
            return False
    outputs = [[conversation.block_of(result)[1] for result in each.results] for each in (first, call)]
    if not all(outputs):
        return True
    # Some proxies restart call ids in each response. If the response's text differs, the call really ran again.
    is_other_response = call.node.response != first.node.response
    ran_again = is_other_response and _response_text(conversation, call.round) != _response_text(
        conversation, first.round
    )
    return outputs[0] == outputs[1] and not ran_again


def _response_text(conversation: Conversation, round_: Round) -> str:
    records = (conversation.read(n) for n in conversation.nodes[round_.start : round_.end + 1] if n.type == "assistant")
    return "".join(content.text_of(content.blocks(record)) for record in records)


def _remove_copies(conversation: Conversation, original: Round, copy: Round) -> tuple[tuple[Edit, ...], Node]:
    seen: set[str] = set()
    edits: list[Edit] = []
    last = conversation.nodes[copy.start]
    for node in conversation.nodes[original.start : copy.end + 1]:
        if node.type != "assistant":
            continue
        blocks = [json.dumps(block, sort_keys=True) for block in content.blocks(conversation.read(node))]
        copies = []
        for index, block in enumerate(blocks):
            if block in seen:
                copies.append(index)
            seen.add(block)
        if copies:
            whole, last = len(copies) == len(blocks), node
            edits += [DropRecord(node)] if whole else [ReplaceItem(node, (*content.CONTENT, i)) for i in copies]
    return tuple(edits), last


RULE = Rule(
    "duplicate-response",
    150,
    find,
    (Severity.BLOCKS_RESUME,),
    "Remove the copy",
    (Risk.INVALIDATES_THINKING,),
    cures=re.compile(f"{ERROR.pattern}|{UNPAIRED.pattern}", re.IGNORECASE),
)
