"""A result answers a call that is not in the conversation.

The API refuses that from older clients, and the current client drops the output. The fix turns real output into
text that is labelled as tool output, and removes a placeholder.
"""

from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import ReplaceItem
from riffd.agents.claude.pairing import PairedResult, Round
from riffd.agents.claude.rules._result_placement import result_to_text
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    chained: set[Round] = set()
    for result in conversation.suspect_pairing.orphans:
        node = result.node
        if _call_may_be_elsewhere(conversation, result):
            continue
        path, block = conversation.block_of(result)
        if content.is_placeholder(block) and len(conversation.messages) > 1:
            fix = Fix("remove the placeholder", (ReplaceItem(node, path),))
        else:
            fix = Fix("keep its output as text", result_to_text(conversation, result, chained))
        yield Finding(result.id, node.line, f"The result for {shown(result.id)} has no call.", fix)


def _call_may_be_elsewhere(conversation: Conversation, result: PairedResult) -> bool:
    """The call may be in the main transcript if a subagent starts there, or on a line that is not written yet."""
    session = conversation.session
    if session.is_subagent and result.round is None and conversation.nodes[0].parent is not None:
        return True
    parent_unwritten = result.node.parent is not None and result.node.parent not in session.nodes
    return conversation.live and parent_unwritten and result.node is conversation.messages[-1]


RULE = Rule("orphan-result", 210, find, (Severity.BLOCKS_RESUME,), "Keep its output as labelled text", cures=UNPAIRED)
