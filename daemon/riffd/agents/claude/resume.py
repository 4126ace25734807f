"""Simulates what client 2.1.358 loads from a transcript as it is, including any damage."""

from array import array
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property

from riffd.agents.claude import content
from riffd.agents.claude.decoding import BOUNDARY, HAS_CONTENT, SALVAGED, Node
from riffd.agents.claude.graph import Graph, by_order
from riffd.agents.claude.pairing import Pairing, pair
from riffd.agents.claude.positions import Positions
from riffd.agents.claude.session import Session
from riffd.agents.claude.siblings import with_siblings
from riffd.base.source import Source
from riffd.transcript.times import parse_time
from riffd.transcript.values import value_at

# If a record's parent is missing, the client links it to a record that is at most this much older.
_CLIENT_BRIDGE_MICROSECONDS = 5_000_000
_EPOCH, _NO_TIME = datetime(1970, 1, 1, tzinfo=UTC), -(1 << 63)
_BLOCK = 256


def loaded_messages(session: Session, source: Source) -> list[Node]:
    """The user and assistant records that a resume would send, in order."""
    return [node for node in loaded_records(session, source) if is_sendable(node)]


def loaded_records(session: Session, source: Source) -> Iterator[Node]:
    """Like `loaded_messages`, with the records between the messages, such as attachments."""
    readable = session.nodes
    if any(bad.whole for bad in session.bad_lines):
        readable = {uuid: node for uuid, node in readable.items() if not node.flags & SALVAGED}
    graph = Graph(session, source, readable)
    chain = _ChainWalker(graph).chain()
    nodes, _ = with_siblings(graph, chain)
    return _paired(graph, nodes)


def _paired(graph: Graph, nodes: list[Node]) -> Iterator[Node]:
    """Omit unpaired calls and results. If a call has several results, the client sends the first in the file."""
    present = Positions(graph.session, nodes)
    on_other_branches: dict[str, Node] = {}
    for node in reversed(present.missing_from(graph.thread)):
        if node.results and (parent := graph.parent(node)) is not None:
            on_other_branches.update({call: node for call in node.results if call in parent.calls})
    contested = (node for node in nodes if not on_other_branches.keys().isdisjoint(node.results))
    pairing = pair(nodes, (call for node in contested for call in node.results) if on_other_branches else ())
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
        elif _pairs_cleanly(node, pairing) or content.text_of(_content(graph.source, node)):
            yield node


def _pairs_cleanly(node: Node, pairing: Pairing) -> bool:
    """Return whether the record has no calls or results, or has at least one whose id is not suspect."""
    return not (ids := node.calls or node.results) or not pairing.ids.issuperset(ids)


def is_sendable(node: Node) -> bool:
    """Return whether the record is a message that has content for the model."""
    return node.is_sent and bool(node.flags & HAS_CONTENT)


def _content(source: Source, node: Node) -> object:
    return value_at(content.read(source, node), *content.CONTENT)


class _ChainWalker:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._seen = bytearray(len(graph.session.nodes))
        """Indexed by `Node.order`."""

    def chain(self) -> list[Node]:
        chain = self._walk(self._graph.leaf())
        if not any(node.is_message for node in chain):
            self._seen = bytearray(len(self._seen))
            chain = self._walk(next((node for node in reversed(self._graph.thread) if node.is_message), None))
        return chain

    def _walk(self, node: Node | None) -> list[Node]:
        chain, child = [], node
        while node is not None and child is not None:
            chain.append(node)
            self._seen[node.order] = True
            if node.type != "progress":  # The client removes progress records before it walks the chain.
                child = node
            parent = self._graph.parent(node)
            is_root = node.flags & BOUNDARY or self._graph.links.get(node.uuid, node.parent) is None
            node = parent if is_root or (parent and not self._seen[parent.order]) else self._bridge(child)
        chain.reverse()
        return chain

    def _bridge(self, child: Node) -> Node | None:
        """Return the latest unvisited record that is close enough in time. A tie goes to the first in the file."""
        if (end := self._time(child)) == _NO_TIME:
            return None
        thread, start = self._graph.thread, end - _CLIENT_BRIDGE_MICROSECONDS
        near = (
            (time, -index)
            for first, earliest, latest, times in self._times
            if earliest <= end and start <= latest
            for index, time in enumerate(times, first)
            if start <= time <= end and not self._seen[thread[index].order]
        )
        return None if (best := max(near, default=None)) is None else thread[-best[1]]

    @cached_property
    def _times(self) -> list[tuple[int, int, int, Sequence[int]]]:
        """The thread's timestamps in blocks of (first index, earliest time, latest time, all times)."""
        thread, blocks = self._graph.thread, list[tuple[int, int, int, Sequence[int]]]()
        for first in range(0, len(thread), _BLOCK):
            times = [_NO_TIME if n.type == "progress" else self._time(n) for n in thread[first : first + _BLOCK]]
            if known := [time for time in times if time != _NO_TIME]:
                blocks.append((first, min(known), max(known), array("q", times)))
        return blocks

    def _time(self, node: Node) -> int:
        time = parse_time(content.read(self._graph.source, node).get("timestamp"))
        return _NO_TIME if time is None else (time - _EPOCH) // timedelta(microseconds=1)
