"""Finds the breaks in a parent graph, and chooses a new parent to repair each one."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from riffd.agents.claude import content
from riffd.agents.claude.decoding import BOUNDARY, SIDECHAIN, SUMMARY, Node
from riffd.agents.claude.graph import Graph, by_order
from riffd.agents.claude.rewinds import RootOrigin, origin_of
from riffd.agents.claude.session import BadLine

_NAMES_ITS_PARENT = re.compile(rb'\{\s*"parentUuid"\s*:\s*"([\w-]+)"')
_SHORTCUT_EVERY = 16


class BreakCause(StrEnum):
    DANGLING = "dangling"
    NULL = "null"
    CYCLE = "cycle"


@dataclass(frozen=True, slots=True)
class Break:
    node: Node
    cause: BreakCause
    parent: Node | None
    """The parent that repairs the break. None makes the record a root."""
    may_be_rewind: bool = False


def relink_breaks(graph: Graph) -> dict[str, Break]:
    """Relink the in-memory graph across every break, and return the breaks by uuid."""
    if graph.is_plain_tree:
        return {}
    causes = {
        node.uuid: BreakCause.NULL if node.parent is None else BreakCause.DANGLING
        for node in islice(graph.thread, 1, None)
        if graph.parent(node) is None and not node.flags & BOUNDARY
    }
    causes.update(dict.fromkeys(_cut_cycles(graph), BreakCause.CYCLE))
    return _BreakRelinker(graph).relink_breaks(causes) if causes else {}


def _cut_cycles(graph: Graph) -> list[str]:
    """Unlink the earliest record of each cycle, since that record names a parent that was written after it.

    The main chain can lead into a cycle that consists only of a subagent's records, so all records are searched.
    """
    cut: list[str] = []
    walk_of: dict[str, int] = {}
    starts = [node for node in graph.nodes.values() if (parent := graph.parent(node)) and parent.place >= node.place]
    for walk, start in enumerate(starts):
        path, node = [], graph.nodes.get(start.uuid)
        while node is not None and node.uuid not in walk_of:
            walk_of[node.uuid] = walk
            path.append(node)
            node = graph.parent(node)
        if node is not None and walk_of[node.uuid] == walk:
            cut.append(min(path[path.index(node) :], key=by_order).uuid)
            graph.links[cut[-1]] = None
    return cut


class _BreakRelinker:
    """Walks the thread in file order, so that each break is linked only to a record that was written before it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._root_shortcuts: dict[str, str] = {}
        self._by_call: dict[str, Node] = {}
        self._by_response: dict[str | None, Node] = {}
        """`_by_call` and `_by_response` index only the ids that a record without a parent refers to."""
        self._child_of_missing_parent: dict[str | None, Node] = {}
        self._last_response: str | None = None
        self._has_response = False
        self._last_prompt: Node | None = None
        self._first_answer: Node | None = None
        self._last_answer: Node | None = None
        self._bad_offsets = [bad.offset for bad in graph.session.bad_lines]

    def relink_breaks(self, causes: dict[str, BreakCause]) -> dict[str, Break]:
        breaks, cut_off = {}, [self._graph.nodes[uuid] for uuid in causes]
        calls, responses = {n.results[0] for n in cut_off if n.results}, {n.response for n in cut_off}
        for index, node in enumerate(self._graph.thread):
            if (cause := causes.get(node.uuid)) and (origin := self._origin(index, cause)) is not RootOrigin.REWIND:
                parent = self._choose_parent(index, cause)
                if parent is not None:
                    self._graph.links[node.uuid] = parent.uuid
                if parent is not None or cause is BreakCause.CYCLE:
                    breaks[node.uuid] = Break(node, cause, parent, origin is RootOrigin.UNKNOWN)
                if node.is_message:
                    self._child_of_missing_parent[node.parent] = node
            if node.type == "assistant":
                if node.calls:
                    self._by_call.update(dict.fromkeys(calls.intersection(node.calls), node))
                if node.response in responses:
                    self._by_response[node.response] = node
                self._last_response, self._has_response = node.response, True
                if node.is_from_model:
                    self._first_answer, self._last_answer = self._first_answer or node, node
            elif node.is_prompt:
                self._last_prompt = node
        return breaks

    def _origin(self, index: int, cause: BreakCause) -> RootOrigin:
        node = self._graph.thread[index]
        if cause is not BreakCause.CYCLE and self._is_legitimate_root(index, cause):
            return RootOrigin.REWIND
        if cause is not BreakCause.NULL or node.type != "user" or node.results or node.flags & SUMMARY:
            return RootOrigin.BREAK
        return origin_of(self._graph, index, self._first_answer, self._last_answer)

    def _is_legitimate_root(self, index: int, cause: BreakCause) -> bool:
        """Return whether the record is meant to have no parent."""
        node, previous = self._graph.thread[index], self._graph.thread[index - 1]
        if node.flags & SUMMARY:
            # If the summary's boundary record is lost, the summary still replaces the history before it.
            return not previous.flags & BOUNDARY
        if cause is BreakCause.DANGLING:
            # If a subagent's first parent is in the main transcript, other parents may be there too.
            starts_elsewhere = self._graph.session.is_subagent and self._graph.thread[0].parent is not None
            return starts_elsewhere and not (self._torn_before(index) or self._related_by_id(node))
        if node.type != "user" or node.results:
            return False
        fragments = self._graph.session.fragments
        was_torn = bisect_left(fragments, previous.offset) < bisect_left(fragments, node.offset)
        is_unanswered = not (self._has_response or was_torn or self._torn_before(index))
        # The user withdrew the first prompt before it was answered, and typed it again.
        return is_unanswered and node.is_prompt and self._last_prompt is not None and self._last_prompt.parent is None

    def _torn_before(self, index: int) -> BadLine | None:
        """Return the first unreadable line between the record and the previous one."""
        previous, node = self._graph.thread[index - 1], self._graph.thread[index]
        first = bisect_left(self._bad_offsets, previous.offset)
        return self._graph.session.bad_lines[first] if first < bisect_left(self._bad_offsets, node.offset) else None

    def _rewound_to(self, index: int) -> Node | None:
        """Return the parent that a torn line still names, if linking to it skips a later prompt as a rewind does."""
        if self._last_prompt is None or (torn := self._torn_before(index)) is None:
            return None
        if torn.whole and torn.whole[0][0] == torn.offset:
            return None  # The line starts with another record.
        match = _NAMES_ITS_PARENT.match(self._graph.source.read(torn.offset, min(torn.size, 200)))
        named = self._graph.nodes.get(match[1].decode()) if match else None
        is_in_thread = named is not None and not (named.flags ^ self._last_prompt.flags) & SIDECHAIN
        return named if named and is_in_thread and named.order < self._last_prompt.order else None

    def _related_by_id(self, node: Node) -> Node | None:
        """Return the earlier record that has this result's tool call, or the same response id."""
        if node.results:
            return self._by_call.get(node.results[0])
        return self._by_response.get(node.response) if node.response else None

    def _choose_parent(self, index: int, cause: BreakCause) -> Node | None:
        node = self._graph.thread[index]
        relative = self._related_by_id(node)
        if relative is not None and self._can_be_parent(relative, node) and self._is_better_parent(relative, node):
            return relative
        if cause is BreakCause.DANGLING and (fork := self._rewound_to(index)) and self._can_be_parent(fork, node):
            return fork
        sibling = (
            self._child_of_missing_parent.get(node.parent)
            if cause is BreakCause.DANGLING and relative is None
            else None
        )
        # Prompts with the same missing parent come from a rewind, so they stay on separate branches. A result is linked
        # to its sibling.
        if sibling is not None and (node.results or node.is_prompt):
            shared = sibling if node.results else self._graph.parent(sibling)
            if shared is not None and self._can_be_parent(shared, node):
                return shared
        earlier = (self._graph.thread[position] for position in range(index - 1, -1, -1))
        return next((candidate for candidate in earlier if self._can_be_parent(candidate, node)), None)

    def _is_better_parent(self, relative: Node, node: Node) -> bool:
        """Return whether `relative` is a better parent than the previous record.

        Within one round the previous record is the right parent, unless the client makes each result a child of its
        call.
        """
        if relative.response != self._last_response:
            return True
        return bool(node.results) and "sourceToolAssistantUUID" in content.read(self._graph.source, node)

    def _can_be_parent(self, parent: Node, node: Node) -> bool:
        return self._root(parent) != node.uuid

    def _root(self, node: Node) -> str:
        """Return the root of the record's tree. Path compression keeps the total cost linear with many breaks."""
        path = []
        while True:
            shortcut = self._root_shortcuts.get(node.uuid)
            above = self._graph.nodes[shortcut] if shortcut else self._graph.parent(node)
            if above is None:
                break
            path.append(node.uuid)
            node = above
        self._root_shortcuts.update(dict.fromkeys(path[::_SHORTCUT_EVERY], node.uuid))
        return node.uuid
