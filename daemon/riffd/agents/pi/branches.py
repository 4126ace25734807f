"""Finds the branches that a resume leaves out, and which of them a second client wrote."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.nodes import METADATA, PROMPT, RESPONSE, RESULT, Node


class SideBranch(NamedTuple):
    fork: Node | None
    nodes: list[Node]
    """The records after the fork, down to the leaf."""

    @property
    def messages(self) -> list[Node]:
        return [node for node in self.nodes if node.role is not METADATA]


def side_branches(conversation: Conversation) -> Iterator[SideBranch]:
    """Yield the branches off the chain that hold messages, the latest first."""
    nodes, chain = conversation.session.nodes, conversation.chain
    if len(chain.nodes) == len(nodes) and not chain.gaps:
        return
    off_chain = [node for node in reversed(nodes.values()) if node not in chain]
    parents, taken = {node.parent for node in off_chain}, set[str]()
    for leaf in (node for node in off_chain if node.id not in parents):
        branch: list[Node] = []
        node: Node | None = leaf
        while node is not None and node not in chain and node.id not in taken:
            taken.add(node.id)
            branch.append(node)
            node = nodes.get(node.parent or "")
        if (found := SideBranch(node, branch[::-1])).messages:
            yield found


def first_after_fork(conversation: Conversation, branch: SideBranch) -> Node | None:
    """Return the chain's first record after the point at which the branch forks from it."""
    place = conversation.place.get(branch.fork.id) if branch.fork else None
    nodes = conversation.chain.nodes
    return nodes[place + 1] if place is not None and place + 1 < len(nodes) else None


def chain_after_fork(conversation: Conversation, branch: SideBranch) -> list[Node]:
    first = first_after_fork(conversation, branch)
    return conversation.chain.nodes[conversation.place[first.id] :] if first else []


def is_hidden_by_rename(conversation: Conversation, branch: SideBranch) -> bool:
    """Whether the chain's first record after the fork is a session rename that was written after the branch."""
    first = first_after_fork(conversation, branch)
    return first is not None and first.type == "session_info" and first.order > branch.nodes[-1].order


def is_concurrent(conversation: Conversation, branch: SideBranch) -> bool:
    """One client cannot write to two branches within a turn. Any weaker evidence may come from a user's rewind."""
    own = chain_after_fork(conversation, branch)
    if all(node.role is not PROMPT for node in branch.nodes) or all(node.role is METADATA for node in own):
        return False
    return is_hidden_by_rename(conversation, branch) or _interrupts(own, branch.nodes) or _interrupts(branch.nodes, own)


def _interrupts(one: list[Node], other: list[Node]) -> bool:
    orders = sorted(node.order for node in one if node.role is not METADATA)
    return any(
        bisect_right(orders, parent.order) < bisect_right(orders, node.order)
        for parent, node in pairwise(other)
        if node.role in (RESPONSE, RESULT)
    )
