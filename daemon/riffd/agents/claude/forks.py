"""Finds where the chain leaves the conversation although nobody rewound. A rewind always replaces a prompt."""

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
    """The record of the chain that belongs behind `skipped`."""
    skipped: list[Node]
    """What it leaves out, from the chain down."""
    carried_on: bool = False
    """The model has since answered without that."""

    @property
    def messages(self) -> int:
        return sum(node.is_message for node in self.skipped)


def mend_forks(graph: Graph, leaf: Node | None, *, live: bool) -> tuple[list[Node], list[Fork]]:
    """Link the graph across every fork that the session has not carried on from. Returns its chain, and the forks."""
    forks: dict[str, Fork] = {}
    while len(chain := graph.chain(leaf)) < len(graph.thread):
        finder = _Finder(graph, chain, live)
        found = [fork for fork in finder.find() if fork.node.uuid not in forks]
        forks.update({fork.node.uuid: fork for fork in found})
        if not (links := {fork.node.uuid: fork.skipped[-1].uuid for fork in found if not fork.carried_on}):
            break
        graph.relink(links)
    return chain, list(forks.values())


class _Finder:
    """Goes through the thread in file order, and looks at what was written just before each record of the chain."""

    def __init__(self, graph: Graph, chain: list[Node], live: bool) -> None:
        self._live = live
        self._graph = graph
        self._chain = chain
        self._positions = Positions(graph.session, chain)
        self._walked: set[str] = set()
        """Each branch is judged once, so that two clients who take turns stay linear."""
        self._taken_until = -1
        """Forks of one look never overlap, so their links cannot close a cycle."""

    def find(self) -> Iterator[Fork]:
        answer = prompt = None
        callers: dict[str, Node] = {}
        tip = None
        # A fork skips a response of which the chain has no part.
        apart = {node.response for node in self._positions.missing_from(self._graph.thread) if node.is_from_model}
        apart.difference_update(node.response for node in self._chain if node.response)
        for node, position in self._positions.of_each(self._graph.thread if self._chain and apart else ()):
            if position == ABSENT:
                if node.is_from_model and node.response in apart:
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
            # A client that is still there may be about to answer.
            return None if self._live else self._late_result(start, position, skipped)
        return self._progress(start, position, skipped, answer)

    def _late_result(self, start: int, position: int, skipped: list[Node]) -> Fork | None:
        """If the model went on from the result, two clients were at work, and only the user can choose."""
        if not any(node.is_prompt for node in skipped) or any(node.is_from_model for node in self._chain[position:]):
            return None
        # The rest of a response stays with its start, and so do the results that came in time.
        shared = {node.response for node in (*self._chain[: start + 1], *skipped) if node.response}
        own = (node for node in self._chain[start + 1 : position] if node.is_from_model and node.response not in shared)
        return Fork(ForkCause.LATE_RESULT, next(own, self._chain[position]), skipped)

    def _progress(self, start: int, position: int, skipped: list[Node], answer: Node) -> Fork | None:
        chain, first = self._chain, next(node for node in skipped if node.is_message)
        following = [node for node in chain[position : position + _RECORDS_TO_THE_ANSWER] if node.is_message]
        if not (first.is_from_model or first.results) or (
            following and (following[0].response or following[0].results)
        ):
            return None  # A rewind, or a request that was tried again.
        run = position
        while run - 1 > start and chain[run - 1].type == "progress":
            run -= 1
        before = next((chain[index] for index in range(start, -1, -1) if chain[index].is_message), first)
        if before.is_from_model and not before.calls and before.response != first.response:
            return None  # A response to a finished answer has only lost its prompt.
        own = {before.response, *(node.response for node in skipped)}
        if any(node.is_from_model and node.response not in own for node in chain[start + 1 : run]):
            return None
        after = next((node for node in following if node.is_from_model), None)
        at_fork = next((chain[index] for index in range(start, -1, -1) if chain[index].is_from_model), answer)
        # Old thinking leaves the context, so the next request need only be nearer to the whole turn than to the fork.
        carried_on = after is not None and 0 < 2 * self._tokens(after) < self._tokens(at_fork) + self._tokens(answer)
        return Fork(ForkCause.PROGRESS, chain[run], skipped, carried_on)

    def _tokens(self, node: Node) -> int:
        return content.input_tokens(content.read(self._graph.source, node))
