"""Finds forks where the chain skips part of the conversation although the user did not rewind.

A rewind can be told apart because it always replaces a prompt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from riffd.agents.claude import content
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.graph import Graph
from riffd.agents.claude.positions import ABSENT, Positions

_RECORDS_TO_THE_ANSWER = 200


class ForkCause(Enum):
    PROGRESS = auto()
    LATE_RESULT = auto()


@dataclass(frozen=True, slots=True)
class Fork:
    cause: ForkCause
    node: Node
    """The record of the chain that should follow `skipped`."""
    skipped: list[Node]
    """The records that the chain skips, from the fork downwards."""
    carried_on: bool = False
    """Whether the model has since answered without the skipped records."""

    @property
    def messages(self) -> int:
        return sum(node.is_message for node in self.skipped)


def relink_forks(graph: Graph, leaf: Node | None, *, live: bool) -> tuple[list[Node], list[Fork]]:
    """Relink the graph across every fork that is not `carried_on`. Return the new chain and all the forks."""
    forks: dict[str, Fork] = {}
    while len(chain := graph.chain(leaf)) < len(graph.thread):
        finder = _ForkFinder(graph, chain, live)
        found = [fork for fork in finder.find() if fork.node.uuid not in forks]
        forks.update({fork.node.uuid: fork for fork in found})
        if not (links := {fork.node.uuid: fork.skipped[-1].uuid for fork in found if not fork.carried_on}):
            break
        graph.relink(links)
    return chain, list(forks.values())


class _ForkFinder:
    """Walks the thread in file order, and inspects what was written just before each record of the chain."""

    def __init__(self, graph: Graph, chain: list[Node], live: bool) -> None:
        self._live = live
        self._graph = graph
        self._chain = chain
        self._positions = Positions(graph.session, chain)
        self._walked: set[str] = set()
        """Each branch is inspected once, so that the cost stays linear when two clients write alternately."""
        self._taken_until = -1
        """The forks found in one pass never overlap, so their new links cannot form a cycle."""

    def find(self) -> Iterator[Fork]:
        answer = prompt = None
        callers: dict[str, Node] = {}
        tip = None
        # A fork must skip a response that has no record on the chain.
        off_chain_responses = {
            node.response for node in self._positions.missing_from(self._graph.thread) if node.is_from_model
        }
        off_chain_responses.difference_update(node.response for node in self._chain if node.response)
        for node, position in self._positions.of_each(
            self._graph.thread if self._chain and off_chain_responses else ()
        ):
            if position == ABSENT:
                if node.is_from_model and node.response in off_chain_responses:
                    answer = tip = node
                elif node.type != "progress" and tip is not None and self._follows(node, tip):
                    tip = node
            elif node.type != "progress":
                if tip and answer and (fork := self._fork_at(position, tip, answer, prompt, callers)):
                    self._taken_until = position
                    yield fork
                tip = answer = None
            if node.is_prompt:
                prompt = node
            elif node.calls:
                callers.update(dict.fromkeys(node.calls, node))

    def _follows(self, node: Node, tip: Node) -> bool:
        above = self._graph.parent(node)
        while above is not None and above.type == "progress" and above.order > tip.order:
            above = self._graph.parent(above)
        return above is tip

    def _fork_at(
        self, position: int, tip: Node, answer: Node, prompt: Node | None, callers: dict[str, Node]
    ) -> Fork | None:
        node = self._chain[position]
        caller = callers.get(node.results[0]) if node.results else None
        is_late = caller is not None and prompt is not None and caller.order < prompt.order
        if not (is_late or (position and self._chain[position - 1].type == "progress")):
            return None
        skipped, above = [], self._graph.nodes.get(tip.uuid)
        while above is not None and above.uuid not in self._positions:
            if above.uuid in self._walked:
                return None
            self._walked.add(above.uuid)
            skipped.append(above)
            above = self._graph.parent(above)
        if above is None or not self._taken_until <= (start := self._positions[above.uuid]) < position:
            return None
        if any(each.is_prompt for each in self._chain[start + 1 : position]):
            return None
        skipped.reverse()
        if is_late:
            # A live client may be about to answer the late result.
            return None if self._live else self._late_result(start, position, skipped)
        return self._progress(start, position, skipped, answer)

    def _late_result(self, start: int, position: int, skipped: list[Node]) -> Fork | None:
        """If the model continued from the late result, two clients were running, and the user must pick a branch."""
        if not any(node.is_prompt for node in skipped) or any(node.is_from_model for node in self._chain[position:]):
            return None
        # The fork goes after the remaining records of a response that has started, and after its timely results.
        shared = {node.response for node in (*self._chain[: start + 1], *skipped) if node.response}
        own = (node for node in self._chain[start + 1 : position] if node.is_from_model and node.response not in shared)
        return Fork(ForkCause.LATE_RESULT, next(own, self._chain[position]), skipped)

    def _progress(self, start: int, position: int, skipped: list[Node], answer: Node) -> Fork | None:
        chain, first = self._chain, next(node for node in skipped if node.is_message)
        following = [node for node in chain[position : position + _RECORDS_TO_THE_ANSWER] if node.is_message]
        if not (first.is_from_model or first.results) or (
            following and (following[0].response or following[0].results)
        ):
            return None  # This is a rewind or a retried request.
        run = position
        while run - 1 > start and chain[run - 1].type == "progress":
            run -= 1
        before = next((chain[index] for index in range(start, -1, -1) if chain[index].is_message), first)
        if before.is_from_model and not before.calls and before.response != first.response:
            return None  # A response that follows a finished answer is not a fork. Its prompt is merely missing.
        own = {before.response, *(node.response for node in skipped)}
        if any(node.is_from_model and node.response not in own for node in chain[start + 1 : run]):
            return None
        after = next((node for node in following if node.is_from_model), None)
        at_fork = next((chain[index] for index in range(start, -1, -1) if chain[index].is_from_model), answer)
        # Old thinking is dropped from the context. So the next request counts as including the skipped turn if its
        # token count is nearer to that of the whole turn than to that at the fork.
        carried_on = after is not None and 0 < 2 * self._tokens(after) < self._tokens(at_fork) + self._tokens(answer)
        return Fork(ForkCause.PROGRESS, chain[run], skipped, carried_on)

    def _tokens(self, node: Node) -> int:
        return content.input_tokens(content.read(self._graph.source, node))
