"""What client 2.1.358 loads from a transcript as it stands, damage and all."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property

from riffd.agents.claude import content
from riffd.agents.claude.decoding import BOUNDARY, HAS_CONTENT, SALVAGED, Node
from riffd.agents.claude.graph import Graph, by_order
from riffd.agents.claude.pairing import pair
from riffd.agents.claude.session import Session
from riffd.agents.claude.siblings import with_siblings
from riffd.transcript.source import Source
from riffd.transcript.times import parse_time
from riffd.transcript.values import value_at

# The client joins a record whose parent is missing to one that is at most this much older.
_CLIENT_BRIDGE = timedelta(seconds=5)


def loaded_messages(session: Session, source: Source) -> list[Node]:
    """The user and assistant records that a resume would send, in order."""
    readable = session.nodes
    if session.bad_lines:
        readable = {uuid: node for uuid, node in readable.items() if not node.flags & SALVAGED}
    graph = Graph(session, source, readable)
    chain = _Walker(graph).chain()
    nodes, _ = with_siblings(graph, chain)
    return [node for node in _paired(graph, nodes) if is_sendable(node)]


def _paired(graph: Graph, nodes: list[Node]) -> Iterator[Node]:
    """Leave out the calls and results that do not pair. Of a call's results, the first in the file is sent."""
    pairing, present = pair(nodes), {node.uuid for node in nodes}
    on_other_branches: dict[str, Node] = {}
    for node in reversed(graph.thread):
        if node.results and node.uuid not in present and (parent := graph.parent(node)) is not None:
            on_other_branches.update({call: node for call in node.results if call in parent.calls})
    sent_for: dict[str, Node] = {}
    for call in (call for call in pairing.calls if call.first is None):
        if call.results or call.round is pairing.last_round:
            sent_for[call.node.uuid] = call.node
        in_time = [r.node for r in call.results if r.round is call.round or r.node.order < call.node.order]
        if in_time:
            first = min([*in_time, on_other_branches.get(call.id, in_time[0])], key=by_order)
            sent_for[first.uuid if first.uuid in present else in_time[0].uuid] = first
    for node in nodes:
        if node.uuid in sent_for:
            yield sent_for[node.uuid]
        elif not (node.calls or node.results) or content.text_of(_content(graph.source, node)):
            yield node


def is_sendable(node: Node) -> bool:
    """Whether the record is a message with something in it for the model."""
    return node.is_sent and bool(node.flags & HAS_CONTENT)


def _content(source: Source, node: Node) -> object:
    return value_at(content.read(source, node), *content.CONTENT)


class _Walker:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._seen: set[str] = set()

    def chain(self) -> list[Node]:
        chain = self._walk(self._graph.leaf())
        if not any(node.is_message for node in chain):
            self._seen.clear()
            chain = self._walk(next((node for node in reversed(self._graph.thread) if node.is_message), None))
        return chain

    def _walk(self, node: Node | None) -> list[Node]:
        chain, child = [], node
        while node is not None and child is not None:
            chain.append(node)
            self._seen.add(node.uuid)
            if node.type != "progress":  # The client takes progress records out before it walks.
                child = node
            parent = self._graph.parent(node)
            is_root = node.flags & BOUNDARY or self._graph.links.get(node.uuid, node.parent) is None
            node = parent if is_root or (parent and parent.uuid not in self._seen) else self._bridge(child)
        return chain[::-1]

    def _bridge(self, child: Node) -> Node | None:
        if (time := self._time(child)) is None:
            return None
        for index in range(bisect_right(self._by_time, time, key=lambda entry: entry[0]) - 1, -1, -1):
            earlier, node = self._by_time[index]
            if time - earlier > _CLIENT_BRIDGE:
                break
            if node.uuid not in self._seen:
                return node
        return None

    @cached_property
    def _by_time(self) -> list[tuple[datetime, Node]]:
        timed = ((self._time(node), node) for node in self._graph.thread if node.type != "progress")
        return sorted(((time, node) for time, node in timed if time), key=lambda entry: (entry[0], -entry[1].order))

    def _time(self, node: Node) -> datetime | None:
        return parse_time(content.read(self._graph.source, node).get("timestamp"))
