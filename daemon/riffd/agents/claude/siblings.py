"""Collects siblings: records that are off the chain but are sent with it.

These are the remaining records of a response, and the results of parallel calls.
"""

import itertools
from collections.abc import Callable

from riffd.agents.claude.decoding import META, Node
from riffd.agents.claude.graph import Graph
from riffd.agents.claude.positions import Positions


def with_siblings(graph: Graph, chain: list[Node]) -> tuple[list[Node], set[str]]:
    """Return the chain with its siblings inserted, and the uuids of those siblings."""
    if len(chain) == len(graph.nodes):
        return chain, set()
    on_chain = Positions(graph.session, chain)
    off_chain = [node for node in on_chain.missing_from(graph.thread) if node.is_message]
    if not off_chain:
        return chain, set()

    # A sibling is inserted after the last chain record of its response.
    anchor_of_response = {node.response: node for node in chain if node.response is not None}
    anchors: dict[str, Node] = {}

    def anchor_of(node: Node) -> Node | None:
        is_answer = node.type == "assistant" and node.uuid in on_chain
        return anchor_of_response.get(node.response or "", node) if is_answer else anchors.get(node.uuid)

    added: dict[str, list[Node]] = {}
    siblings = [node for node in off_chain if node.response is not None and node.response in anchor_of_response]
    for node in siblings:
        anchors[node.uuid] = anchor_of_response[node.response or ""]
        added.setdefault(anchors[node.uuid].uuid, []).append(node)

    wanted = {call for node in off_chain for call in node.results}
    wanted.difference_update(call for node in chain for call in node.results)
    callers = itertools.chain(chain, siblings) if wanted else ()
    open_calls = {call: anchor_of(node) or node for node in callers for call in node.calls if call in wanted}
    for node in off_chain:
        if node.type == "user" and (anchor := _anchor_for(graph, node, anchor_of, open_calls, on_chain)) is not None:
            anchors[node.uuid] = anchor
            added.setdefault(anchor.uuid, []).append(node)

    if not added:
        return chain, set()
    ordered = []
    for node in chain:
        ordered.append(node)
        ordered += added.get(node.uuid, ())
    return ordered, {node.uuid for nodes in added.values() for node in nodes}


def _anchor_for(
    graph: Graph, node: Node, anchor_of: Callable[[Node], Node | None], open_calls: dict[str, Node], on_chain: Positions
) -> Node | None:
    answered = [open_calls.pop(call) for call in node.results if call in open_calls]
    if answered:
        return answered[0]
    parent = graph.parent(node)
    # The walk goes only backwards in the file, because the graph may have a cycle.
    while parent and parent.type == "progress" and (above := graph.parent(parent)) and above.order < parent.order:
        parent = above
    if parent is None or (anchor := anchor_of(parent)) is None:
        return None
    if not node.results:
        # An example is the body of a skill, which follows the result of the call that loaded it.
        return anchor if node.flags & META and parent.results and parent.uuid not in on_chain else None
    # This is a duplicate or orphan result. If a conversation continues from it, it starts another branch.
    continues = any(below.type == "assistant" or below.is_prompt for below in graph.descendants(node))
    return None if continues else anchor
