"""The conversation ends in the API's error for a server tool's call and result that are not in one message.

Another record came between the two, or compaction kept only one. The fix moves what came between behind the
result. A half without its partner becomes text.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.edits import Edit
from riffd.agents.claude.rules._logged_error import LocatedBlock, logged_error
from riffd.agents.claude.rules._result_placement import chain_in_order
from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.values import Json, string_at

_ERROR = re.compile(r"corresponding .?(server_tool_use|\w+_tool_result)")


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None:
        return
    halves: dict[str, list[LocatedBlock]] = {}
    for half in error.blocks(_is_server_half):
        if len(half.path) == len(content.CONTENT) + 1:
            block = error.block(half)
            halves.setdefault(str(block.get("id") or block.get("tool_use_id")), []).append(half)
    broken = [pair for tool_id, pair in halves.items() if _is_broken(conversation, pair, tool_id in error.text)]
    if broken:
        first_of_response = {pair[0].node.response: pair for pair in reversed(broken) if _can_rejoin(pair)}
        edits = [edit for pair in first_of_response.values() for edit in _rejoin(conversation, pair[0].node)]
        edits += [
            error.as_text(half, "an unpaired server tool block")
            for pair in broken
            if not _can_rejoin(pair)
            for half in pair
        ]
        message = f"A server tool's call and result are apart (the error is on line {error.node.line})."
        yield error.finding(broken[0][0].node.line, message, "bring them together, or keep them as text", edits, None)


def _is_server_half(block: Json) -> bool:
    kind = string_at(block, "type") or ""
    return kind in ("server_tool_use", "mcp_tool_use") or kind.endswith("_tool_result")


def _is_broken(conversation: Conversation, pair: list[LocatedBlock], is_named: bool) -> bool:
    if len(pair) != 2:
        return True
    call, result = pair
    apart = conversation.positions[result.node.uuid] - conversation.positions[call.node.uuid] > 1
    return call.turn != result.turn or call.node.response != result.node.response or (is_named and apart)


def _can_rejoin(pair: list[LocatedBlock]) -> bool:
    return len(pair) == 2 and pair[0].node.response == pair[1].node.response is not None


def _rejoin(conversation: Conversation, call: Node) -> list[Edit]:
    """Move whatever interrupts the call's response behind that response."""
    nodes = conversation.nodes
    end = max(position for position, node in enumerate(nodes) if node.response == call.response) + 1
    stretch = sorted(nodes[conversation.positions[call.uuid] : end], key=lambda node: node.response != call.response)
    return list(chain_in_order(conversation, [*stretch, *nodes[end : end + 1]]))


RULE = Rule(
    "split-server-tool",
    130,
    find,
    (Severity.BLOCKS_RESUME,),
    "Bring the pair together, or keep it as text",
    cures=_ERROR,
)
