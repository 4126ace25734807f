"""A compact index of records' positions in a list. It takes four bytes per record, and a dict takes sixty."""

from array import array
from collections.abc import Iterable, Iterator, Mapping

from riffd.agents.claude.decoding import Node
from riffd.agents.claude.session import Session
from riffd.transcript.packed_places import ORDER_SHIFT

ABSENT = -1


class Positions(Mapping[str, int]):
    """Maps a record's uuid to its position."""

    def __init__(self, session: Session, nodes: list[Node]) -> None:
        self._known, self._nodes = session.nodes, nodes
        self._by_order = by_order = array("i", [ABSENT]) * len(session.nodes)
        for position, node in enumerate(nodes):
            by_order[node.place >> ORDER_SHIFT] = position

    def __getitem__(self, uuid: str) -> int:
        if (position := self._by_order[self._known[uuid].order]) == ABSENT:
            raise KeyError(uuid)
        return position

    def __contains__(self, uuid: object) -> bool:
        node = self._known.get(uuid) if isinstance(uuid, str) else None
        return node is not None and self._by_order[node.place >> ORDER_SHIFT] != ABSENT

    def __iter__(self) -> Iterator[str]:
        return (node.uuid for node in self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def of_each(self, nodes: Iterable[Node]) -> Iterator[tuple[Node, int]]:
        by_order = self._by_order
        return ((node, by_order[node.place >> ORDER_SHIFT]) for node in nodes)

    def missing_from(self, nodes: Iterable[Node]) -> list[Node]:
        by_order = self._by_order
        return [node for node in nodes if by_order[node.place >> ORDER_SHIFT] == ABSENT]
