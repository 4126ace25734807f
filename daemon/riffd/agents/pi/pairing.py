"""Matches results to calls as pi does when it builds a request. pi makes up any result that is missing."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from riffd.agents.pi.nodes import FAILED, RESPONSE, RESULT, Node


@dataclass(slots=True)
class Pairing:
    orphans: list[Node] = field(default_factory=list)
    repeated: list[tuple[Node, Node]] = field(default_factory=list)
    """Pairs of a call's first result and a further result for the same call."""
    results_of_failed: dict[str, list[Node]] = field(default_factory=dict)
    """The results of each failed response, by the response's id. pi does not send such a response."""
    late: dict[str, Node] = field(default_factory=dict)
    """The last result that another message separates from its response, by the response's id."""


def pair(messages: Iterable[Node]) -> Pairing:
    found, answers = Pairing(), list[Node]()
    response, is_interrupted = None, False
    for node in messages:
        if node.role is RESPONSE:
            response, is_interrupted, answers = node, False, []
        elif node.role is not RESULT:
            is_interrupted = True
        elif response is None or node.call_ids[0] not in response.call_ids:
            found.orphans.append(node)
        elif response.flags & FAILED:
            found.results_of_failed.setdefault(response.id, []).append(node)
        elif answers and (first := _already_answered(response, node, answers)):
            found.repeated.append((first, node))
        else:
            answers.append(node)
            if is_interrupted:
                found.late[response.id] = node
    return found


def _already_answered(response: Node, result: Node, answers: list[Node]) -> Node | None:
    """Return the earlier result that this one repeats. Some providers give all of a response's calls the same id."""
    same = [answer for answer in answers if answer.call_ids == result.call_ids]
    return same[0] if same and len(same) >= response.call_ids.count(result.call_ids[0]) else None
