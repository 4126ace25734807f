"""Follows parent links from a record back to the session's start, and bridges the gaps at which pi stops or loops."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from riffd.agents.pi.nodes import HIDDEN, METADATA, NOTE, PLACEHOLDER, PROMPT, RESPONSE, RESULT, Node
from riffd.agents.pi.session import Session
from riffd.transcript.packed_places import ORDER_SHIFT, place_of


class GapCause(Enum):
    MISSING = auto()
    NULL = auto()
    CYCLE = auto()


class Gap(NamedTuple):
    cause: GapCause
    parent: Node | None
    """The parent that the record should have."""


class Chain:
    """The path from the root to a leaf. A parent that is missing from the file is represented by a placeholder node."""

    def __init__(self, session: Session, leaf: Node | None) -> None:
        self._session = session
        self.gaps: dict[str, Gap] = {}
        """The broken links, by the id of the record whose link is wrong, or of the placeholder."""
        self._walked: dict[str, Node] = {}
        nodes, walked, node = session.nodes, self._walked, leaf
        while node is not None:
            walked[node.id] = node
            parent = nodes.get(node.parent or "")
            node = parent if parent is not None and parent.id not in walked else self._bridge(node)
        self.nodes = list(reversed(walked.values()))

    def __contains__(self, node: Node) -> bool:
        return node.id in self._walked

    def _bridge(self, node: Node) -> Node | None:
        if node.parent in self._walked:
            return self._break_cycle(node.parent)
        if node.parent:
            order = self._first_child.get(node.parent, node).order
            place = order << ORDER_SHIFT | place_of(node.line, 0, 0)
            placeholder = Node(place, node.parent, None, "custom", METADATA, PLACEHOLDER)
            named = self._session.torn_parents.get(node.parent)
            parent = self._session.nodes.get(named or "")
            parent = parent if parent is not None and parent.id not in self._walked else self._before(placeholder)
            placeholder.parent = parent.id if parent else None
            self.gaps[placeholder.id] = Gap(GapCause.MISSING, parent)
            return placeholder
        if node.flags & PLACEHOLDER or (parent := self._before(node)) is None or self._may_be_rewind(node):
            return None
        self.gaps[node.id] = Gap(GapCause.NULL, parent)
        return parent

    def _break_cycle(self, reached: str) -> Node | None:
        """A parent is written before its child, so the wrong link is that of the cycle's oldest record."""
        walked = list(self._walked.values())
        cycle = walked[walked.index(self._walked[reached]) :]
        oldest = min(cycle, key=lambda node: (bool(node.flags & PLACEHOLDER), node.order))
        for node in cycle[cycle.index(oldest) + 1 :]:
            del self._walked[node.id]
            self.gaps.pop(node.id, None)
        parent = None if oldest.id in self.gaps else self._before(oldest)
        self.gaps[oldest.id] = Gap(GapCause.CYCLE, parent)
        return parent

    def _before(self, node: Node) -> Node | None:
        earlier = (self._in_order[order] for order in range(node.order - 1, -1, -1))
        return next((each for each in earlier if each.id not in self._walked), None)

    def _may_be_rewind(self, node: Node) -> bool:
        """A rewind to a prompt makes the prompt's parent the leaf, which is null if the prompt began the file."""
        if node.parent == "" or node.role in (RESPONSE, RESULT):
            return False
        return node.type == "branch_summary" or self._in_order[0].role in (PROMPT, NOTE)

    @cached_property
    def _in_order(self) -> list[Node]:
        return list(self._session.nodes.values())

    @cached_property
    def _first_child(self) -> dict[str | None, Node]:
        return {node.parent: node for node in reversed(self._in_order)}


def walk_like_pi(session: Session) -> Iterator[Node]:
    """Yield the records that pi visits, from the leaf upwards. Raises `RecursionError` where pi would loop forever."""
    header = session.header
    is_read = header is not None and not (
        session.trailing_line_without_id or (header.is_hidden and session.version > 1)
    )
    node = session.leaf if is_read else None
    for _ in range(len(session.nodes) + 1):
        if node is None or (node.flags & HIDDEN and session.version > 1):
            return
        yield node
        node = session.nodes.get(node.parent or "")
    raise RecursionError
