"""A call's result is not in the turn that follows the call, but after a later response.

The API refuses that from client 2.0.35, and later clients drop the output. The fix moves the result after its call.
"""

from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import RIFFD_KEY
from riffd.agents.claude.edits import Edit, ReplaceItem
from riffd.agents.claude.pairing import PairedCall, PairedResult, Round
from riffd.agents.claude.rules._result_placement import add_to_round, result_record
from riffd.agents.claude.rules.duplicate_result import result_to_keep
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.values import Json

_NAME = "late-result"


def find(conversation: Conversation) -> Iterator[Finding]:
    late: dict[Round, list[tuple[PairedCall, PairedResult]]] = {}
    for call in conversation.suspect_pairing.calls:
        if call.results and (result := result_to_keep(conversation, call)).round is not call.round:
            late.setdefault(call.round, []).append((call, result))
    for round_, pairs in late.items():
        edits: list[Edit] = [ReplaceItem(result.node, conversation.block_of(result)[0]) for _, result in pairs]
        edits += add_to_round(conversation, round_, [_moved(conversation, *pair) for pair in pairs])
        fix = Fix("move it to just after its call", tuple(edits))
        for call, result in pairs:
            message = f"The result of call {shown(call.id)} does not follow its call on line {call.node.line}."
            yield Finding(call.id, result.node.line, message, fix)


def _moved(conversation: Conversation, call: PairedCall, result: PairedResult) -> Json:
    record, block = conversation.read(result.node), conversation.block_of(result)[1]
    moved = result_record(conversation, call, block, _NAME)
    # The record's other fields describe its result, so they move with the result if it is the only block.
    return {**(record if len(content.blocks(record)) == 1 else {}), **moved, RIFFD_KEY: {"moved": result.node.uuid}}


RULE = Rule(_NAME, 200, find, (Severity.BLOCKS_RESUME,), "Move it to just after its call", cures=UNPAIRED)
