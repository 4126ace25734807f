"""Decides, in constant time per record, whether the rules could find anything new.

A healthy client writes a prompt, a response, each call's result, and so on, and each record's parent is in the latest
round. While a transcript follows that pattern, there is no need to walk its chain. Any other record, healthy or not,
sets `disturbed`, and the rules then run. Damage that does not set `disturbed` is only found later, because the follower
runs every rule once the session goes quiet.
"""

from collections.abc import Iterable

from riffd.agents.claude.decoding import SIDECHAIN, SUSPECT, Node
from riffd.base.saved import Saved


class FastPath(Saved):
    disturbed: bool
    was_ever_disturbed: bool
    pending: set[str]
    """Calls of the latest response that have no result yet."""
    _round: set[str | None]
    _response: str | None
    _last_calls: tuple[str, ...]
    _first: Node | None
    _answered_since_disturbance: bool

    def __init__(self) -> None:
        self.disturbed = self.was_ever_disturbed = False
        self.pending, self._round = set(), set()
        self._response, self._last_calls, self._first = None, (), None
        self._answered_since_disturbance = True
        self._calls: set[str] = set()

    def note_calls(self, nodes: Iterable[Node]) -> None:
        self._calls.update(call for node in nodes for call in node.calls)

    def disturb(self) -> None:
        self.disturbed = self.was_ever_disturbed = True
        self._answered_since_disturbance = False

    def follow(self, node: Node) -> None:
        first = self._first
        if first is None:
            first = self._first = node
            self._round.add(node.parent)
        # The first record may name any parent, but a later record with that parent's uuid would form a cycle.
        if node.parent not in self._round or node.uuid == first.parent or (node.flags ^ first.flags) & SIDECHAIN:
            self.disturb()
            self._round.clear()
        elif node is first:
            self._round.clear()
        if node.flags & SUSPECT:
            self.disturb()
        if node.type == "assistant":
            self._follow_response(node)
        elif node.results:
            if node.results == self._last_calls:
                node.results = self._last_calls  # Sharing the tuple saves memory in a long transcript.
            for call in node.results:
                if call in self.pending:
                    self.pending.remove(call)
                else:
                    self.disturb()
        elif node.type == "user":
            self._start_round()
        self._round.add(node.uuid)

    def _follow_response(self, node: Node) -> None:
        if node.response != self._response or node.response is None:
            self._answered_since_disturbance |= node.is_from_model
            self._start_round()
            self._response = node.response
        else:
            node.response = self._response
        self._last_calls = node.calls
        for call in node.calls:
            if call in self._calls:
                self.disturb()
            self._calls.add(call)
            self.pending.add(call)

    def _start_round(self) -> None:
        if self.pending:
            self.disturb()
            self.pending.clear()
        self._round.clear()

    def follow_leaf(self, uuid: str) -> None:
        if uuid not in self._round:
            self.disturbed = self.was_ever_disturbed = True

    def note_check(self, leaf: Node | None, running: Iterable[str]) -> None:
        """Record that the rules checked the conversation that ends in `leaf`, with the `running` calls unanswered."""
        self.pending = set(running)
        # Some rules report a branch only after the model has answered on it.
        self.disturbed = not (leaf is not None and leaf.uuid in self._round and self._answered_since_disturbance)
