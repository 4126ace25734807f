"""Collects what hangs beside the chain but is sent with it: the rest of a response, and parallel results."""

from riffd.agents.claude.decoding import META, Node
from riffd.agents.claude.graph import Graph


def with_siblings(graph: Graph, chain: list[Node]) -> tuple[list[Node], set[str]]:
    """Return the chain with its side records in place, and the uuids of those."""
    on_chain = {node.uuid for node in chain}
    beside = [node for node in graph.thread if node.is_message and node.uuid not in on_chain]
    if not beside:
        return chain, set()

    # Side records go behind the last chain record of their response.
    anchor_of_response = {node.response: node for node in chain if node.response is not None}
    anchors = {
        node.uuid: anchor_of_response.get(node.response or "", node) for node in chain if node.type == "assistant"
    }
    added: dict[str, list[Node]] = {}
    siblings = [node for node in beside if node.response is not None and node.response in anchor_of_response]
    for node in siblings:
        anchors[node.uuid] = anchor_of_response[node.response or ""]
        added.setdefault(anchors[node.uuid].uuid, []).append(node)

    open_calls = {call: anchors[node.uuid] for node in [*chain, *siblings] for call in node.calls}
    for node in chain:
        for call in node.results:
            open_calls.pop(call, None)
    for node in beside:
        if node.type == "user" and (anchor := _anchor_for(graph, node, anchors, open_calls, on_chain)) is not None:
            anchors[node.uuid] = anchor
            added.setdefault(anchor.uuid, []).append(node)

    ordered = []
    for node in chain:
        ordered.append(node)
        ordered += added.get(node.uuid, ())
    return ordered, {node.uuid for nodes in added.values() for node in nodes}


def _anchor_for(
    graph: Graph, node: Node, anchors: dict[str, Node], open_calls: dict[str, Node], on_chain: set[str]
) -> Node | None:
    answered = [open_calls.pop(call) for call in node.results if call in open_calls]
    if answered:
        return answered[0]
    parent = graph.parent(node)
    # Only backwards in the file, since the graph may have a cycle.
    while parent and parent.type == "progress" and (above := graph.parent(parent)) and above.order < parent.order:
        parent = above
    if parent is None or parent.uuid not in anchors:
        return None
    if not node.results:
        # Such as the body of a skill, which follows the result of the call that loaded it.
        return anchors[parent.uuid] if node.flags & META and parent.results and parent.uuid not in on_chain else None
    # A second result, or one without a call. If a conversation goes on from it, it is another branch.
    leads_on = any(below.type == "assistant" or below.is_prompt for below in graph.descendants(node))
    return None if leads_on else anchors[parent.uuid]
