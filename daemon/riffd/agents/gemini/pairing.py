"""Pairs calls with results as a resume does, which answers a call in `toolCalls` and drops a repeated result."""

from collections.abc import Collection
from typing import NamedTuple

from riffd.agents.gemini.decoding import MODEL, SENT, Node


class Stray(NamedTuple):
    """A message with results that do not follow their calls."""

    node: Node
    calls: list[str]
    caller: Node | None
    """The response that made them, if it is anywhere in the conversation."""


class Pairing(NamedTuple):
    strays: list[Stray]
    unanswered: list[Node]


def pair(nodes: Collection[Node]) -> Pairing:
    strays: list[tuple[Node, list[str]]] = []
    asked: tuple[str | None, ...] = ()
    answered: list[str | None] = []
    # The client does not answer the calls that are only in a response's content, as after a compression.
    exposed: list[tuple[Node, list[str | None]]] = []
    awaits_user, last = False, None
    for node in nodes:
        if node.flags & MODEL:
            last = node
            if awaits_user and not node.calls:
                continue  # The two are sent as one turn.
            asked, answered = node.calls, []
            if awaits_user := bool(asked and not node.listed):
                exposed.append((node, answered))
        elif node.flags & SENT:
            awaits_user = False
            if results := node.results:
                answered += results
                if results != asked and None not in asked and (stray := _not_in(asked, results)):
                    strays.append((node, stray))
    callers = {call: node for node in nodes for call in node.calls} if strays else {}
    late = [call for _, calls in strays for call in calls]
    # It does close the calls of the very last turn.
    closed = exposed[:-1] if awaits_user and exposed[-1][0] is last else exposed
    return Pairing(
        [Stray(node, calls, callers.get(calls[0])) for node, calls in strays],
        [node for node, results in closed if None not in results and _not_in([*results, *late], node.calls)],
    )


def _not_in(known: Collection[str | None], calls: Collection[str | None]) -> list[str]:
    return [call for call in dict.fromkeys(calls) if call and call not in known]
