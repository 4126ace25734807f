"""Pairs calls with results as a resume does. The client answers calls in `toolCalls`, and drops repeated results."""

from collections.abc import Collection
from typing import NamedTuple

from riffd.agents.gemini.decoding import MODEL, SENT, Node


class MisplacedResults(NamedTuple):
    """A message with results that do not follow their calls."""

    node: Node
    calls: list[str]
    caller: Node | None
    """The response that made the calls, if it is anywhere in the conversation."""


class Pairing(NamedTuple):
    misplaced: list[MisplacedResults]
    unanswered: list[Node]


def pair(nodes: Collection[Node]) -> Pairing:
    misplaced: list[tuple[Node, list[str]]] = []
    call_ids: tuple[str | None, ...] = ()
    answered: list[str | None] = []
    # The client does not answer the calls that are only in a response's content, as after a compression.
    unlisted: list[tuple[Node, list[str | None]]] = []
    awaits_user, last = False, None
    for node in nodes:
        if node.flags & MODEL:
            last = node
            if awaits_user and not node.calls:
                continue  # The client sends this response and the previous one as one turn.
            call_ids, answered = node.calls, []
            if awaits_user := bool(call_ids and not node.listed):
                unlisted.append((node, answered))
        elif node.flags & SENT:
            awaits_user = False
            if results := node.results:
                answered += results
                if results != call_ids and None not in call_ids and (unexpected := _not_in(call_ids, results)):
                    misplaced.append((node, unexpected))
    callers = {call: node for node in nodes for call in node.calls} if misplaced else {}
    late = [call for _, calls in misplaced for call in calls]
    # The client does answer the calls of the very last turn.
    needing_results = unlisted[:-1] if awaits_user and unlisted[-1][0] is last else unlisted
    return Pairing(
        [MisplacedResults(node, calls, callers.get(calls[0])) for node, calls in misplaced],
        [node for node, results in needing_results if None not in results and _not_in([*results, *late], node.calls)],
    )


def _not_in(known: Collection[str | None], calls: Collection[str | None]) -> list[str]:
    return [call for call in dict.fromkeys(calls) if call and call not in known]
