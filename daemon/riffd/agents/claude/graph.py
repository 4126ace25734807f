"""The parent graph of one thread, and the leaf that a resume picks in it."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter

from riffd.agents.claude import content
from riffd.agents.claude.decoding import BOUNDARY, SIDECHAIN, Node
from riffd.agents.claude.session import Session
from riffd.base.source import Source
from riffd.transcript.values import string_at, value_at

by_order: Callable[[Node], int] = attrgetter("place")


class Graph:
    def __init__(self, session: Session, source: Source, nodes: dict[str, Node] | None = None) -> None:
        self.session = session
        self.source = source
        self.nodes = session.nodes if nodes is None else nodes
        side = SIDECHAIN if session.is_subagent else 0
        self.thread = [node for node in self.nodes.values() if node.flags & SIDECHAIN == side]
        self.links: dict[str, str | None] = {}
        """Parent links that override the ones in the file."""
        self.missing_preserved: list[str] = []
        self._link_preserved()

    @property
    def is_plain_tree(self) -> bool:
        """Whether the file is one thread in which every record but the first comes after its parent, as is usual."""
        session = self.session
        if session.roots != 1 or session.replaced or self.links or len(self.thread) != len(session.nodes):
            return False
        return self.thread[0].parent not in self.nodes

    def parent(self, node: Node) -> Node | None:
        if node.flags & BOUNDARY:
            return None
        return self.nodes.get(self.links.get(node.uuid, node.parent) or "")

    def chain(self, leaf: Node | None) -> list[Node]:
        """Return the records from the root to `leaf`. The graph must have no cycle, as after `relink_breaks`."""
        chain, nodes, links = [], self.nodes, self.links
        while leaf is not None:  # `parent` is inlined here to save a call per record.
            chain.append(leaf)
            leaf = None if leaf.flags & BOUNDARY else nodes.get(links.get(leaf.uuid, leaf.parent) or "")
        chain.reverse()
        return chain

    def children(self, node: Node) -> list[Node]:
        """Return the node's children in file order."""
        children, index = self._distant_children.get(node.uuid, []), bisect_left(self.thread, node.place, key=by_order)
        if index + 1 < len(self.thread) and self.thread[index] is node is self.parent(self.thread[index + 1]):
            return sorted([*children, self.thread[index + 1]], key=by_order) if children else [self.thread[index + 1]]
        return children

    @cached_property
    def _distant_children(self) -> dict[str, list[Node]]:
        """The few children that do not directly follow their parent in the file, by the parent's uuid."""
        children: dict[str, list[Node]] = {}
        previous = None
        for node in self.thread:
            if (parent := self.parent(node)) is not None and parent is not previous:
                children.setdefault(parent.uuid, []).append(node)
            previous = node
        return children

    def relink(self, parents: dict[str, str]) -> None:
        self.links.update(parents)
        vars(self).pop("_distant_children", None)

    def descendants(self, node: Node) -> list[Node]:
        found, stack = [], [node]
        while stack:
            below = [child for child in self.children(stack.pop()) if child is not node]
            found += below
            stack += below
        return found

    def leaf(self) -> Node | None:
        """Return the file's last leaf among those that descend from the record that the last `last-prompt` names."""
        hint = self.nodes.get(self.session.leaf_hint or "")
        below_hint: dict[str, bool] = {} if hint is None else {hint.uuid: True}
        candidates = (node for node in reversed(self.thread) if node.type != "progress")
        last = next((node for node in candidates if hint is None or self._is_below(node, below_hint)), hint)
        # `last` is a leaf unless a child was written before it, or a compaction linked records below it.
        if last is None or not (last.uuid in self.links.values() or any(n.parent == last.uuid for n in self.thread)):
            return last
        below = [node for node in self.descendants(last) if node.type != "progress"]
        parents = {parent.uuid for node in below if (parent := self.parent(node)) is not None}
        return max((node for node in below if node.uuid not in parents), key=by_order, default=last)

    def _is_below(self, node: Node, known: dict[str, bool]) -> bool:
        path, current = [], self.nodes.get(node.uuid)
        while current is not None and current.uuid not in known:
            known[current.uuid] = False
            path.append(current.uuid)
            current = self.parent(current)
        answer = current is not None and known[current.uuid]
        known.update(dict.fromkeys(path, answer))
        return answer

    def _link_preserved(self) -> None:
        """Link the records that the last compaction preserved after its summary, as the client does."""
        if (boundary := self.session.boundary) is None:
            return
        metadata = value_at(content.read(self.source, boundary), "compactMetadata")
        anchor, kept = self._preserved(metadata)
        if anchor is None or not kept:
            return
        self.missing_preserved = [uuid for uuid in [anchor, *kept] if uuid not in self.nodes]
        if self.missing_preserved or anchor in kept:
            return
        self.links.update({node.uuid: kept[-1] for node in self.thread if node.parent == anchor})
        self.links.update(zip(kept, [anchor, *kept], strict=False))

    def _preserved(self, metadata: object) -> tuple[str | None, list[str]]:
        if isinstance(uuids := value_at(metadata, "preservedMessages", "uuids"), list):
            anchor = string_at(metadata, "preservedMessages", "anchorUuid")
            return anchor, list(dict.fromkeys(uuid for uuid in uuids if isinstance(uuid, str)))
        segment = value_at(metadata, "preservedSegment")
        head, uuid = string_at(segment, "headUuid"), string_at(segment, "tailUuid")
        kept: dict[str, None] = {}
        while uuid is not None and uuid not in kept and head not in kept:
            kept[uuid] = None
            uuid = node.parent if (node := self.nodes.get(uuid)) else None
        if head is not None:
            kept[head] = None
        return string_at(segment, "anchorUuid"), list(reversed(kept))
