"""Finds the branches of a conversation, and detects whether two of them were written at the same time."""

from dataclasses import dataclass
from datetime import datetime

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.graph import by_order
from riffd.transcript.times import parse_time


@dataclass(frozen=True, slots=True)
class OtherBranch:
    """The messages of a branch that leaves the active chain at `fork` and ends at `leaf`."""

    fork: Node
    leaf: Node
    messages: list[Node]
    concurrent: bool
    """Whether the branch overlaps the active branch in time. The branches of a rewind never do."""


def other_branches(conversation: Conversation) -> list[OtherBranch]:
    """Return every branch that a resume does not load, ordered by where it forks from the chain."""
    graph, loaded = conversation.graph, conversation.positions
    if conversation.session.messages == len(conversation.messages):
        return []
    heads = [
        (fork, head)
        for head in loaded.missing_from(graph.thread)
        if (fork := graph.parent(head)) is not None
        if fork.uuid in loaded
    ]
    branches = []
    for fork, head in sorted(heads, key=lambda each: loaded[each[0].uuid]):
        for leaf in _leaves_below(conversation, head):
            messages = _branch_messages(conversation, leaf)
            if any(node.is_prompt or node.is_from_model for node in messages):
                branches.append(OtherBranch(fork, leaf, messages, _overlaps_active(conversation, fork, messages)))
    return branches


def _leaves_below(conversation: Conversation, head: Node) -> list[Node]:
    """Return the last message of each branch below `head`. Parallel calls and results are not branches."""
    graph = conversation.graph
    below = [head, *graph.descendants(head)]
    candidates = [node for node in below if node.is_prompt or node.is_from_model]
    passed: set[str] = set()
    finished: set[str] = set()
    for node in candidates:
        above = graph.parent(node)
        while above is not None and above.uuid not in conversation.positions:
            if above.response and above.response != node.response:
                finished.add(above.response)
            if above.uuid in passed:
                break
            passed.add(above.uuid)
            above = graph.parent(above)
    leaves = [node for node in candidates if node.uuid not in passed and node.response not in finished]
    return [max([leaf, *(n for n in graph.descendants(leaf) if n.is_message)], key=by_order) for leaf in leaves]


def _branch_messages(conversation: Conversation, leaf: Node) -> list[Node]:
    messages = []
    node: Node | None = leaf
    while node is not None and node.uuid not in conversation.positions:
        if node.is_message:
            messages.append(node)
        node = conversation.graph.parent(node)
    return messages[::-1]


def _overlaps_active(conversation: Conversation, fork: Node, other: list[Node]) -> bool:
    if not any(node.is_from_model for node in other):
        return False
    start = fork
    while start.uuid in conversation.sibling_uuids and (above := conversation.graph.parent(start)) is not None:
        start = above
    following = conversation.nodes[conversation.positions.get(start.uuid, 0) + 1 :]
    active = [node for node in following if node.is_message and node.uuid not in conversation.sibling_uuids]
    if not any(node.is_from_model for node in active):
        return False
    if fork.uuid in conversation.sibling_uuids:
        other = [fork, *other]
    return _prompts_during(conversation, start, other, active) or _prompts_during(conversation, start, active, other)


def _prompts_during(conversation: Conversation, fork: Node, working: list[Node], prompting: list[Node]) -> bool:
    """Return whether the `prompting` branch received a prompt while the `working` branch was in progress."""
    began = _time(conversation, fork if _continues_work(conversation, working[0]) else working[0])
    ended = _time(conversation, next(node for node in reversed(working) if node.is_from_model))
    if began is None or ended is None:
        return False
    for prompt in (node for node in prompting if node.is_prompt):
        if (time := _time(conversation, prompt)) is not None and time >= began:
            return time < ended
    return False


def _continues_work(conversation: Conversation, first: Node) -> bool:
    """Return whether a branch starts with real output, which means it was in progress since the fork."""
    if first.is_from_model:
        above = conversation.graph.parent(first)
        while above is not None and not above.is_message:
            above = conversation.graph.parent(above)
        # A response that follows a finished answer continues nothing. Its prompt is merely missing.
        return above is None or not above.is_from_model or bool(above.calls) or above.response == first.response
    results = content.blocks_of_type(conversation.read(first), "tool_result")
    return any(not content.is_placeholder(block) for _, block in results)


def _time(conversation: Conversation, node: Node) -> datetime | None:
    return parse_time(conversation.read(node).get("timestamp"))
