"""Matches tool calls with their results, round by round."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from riffd.agents.claude.decoding import INVALID_ID, Node


@dataclass(eq=False, slots=True)
class Round:
    """One response and its results, as positions in the conversation."""

    start: int
    end: int
    """The position of the last record of the response or its results that comes before any other message."""


@dataclass(eq=False, slots=True)
class PairedResult:
    id: str
    node: Node
    ordinal: int
    """The index of this result among the record's results."""
    round: Round | None


@dataclass(eq=False, slots=True)
class PairedCall:
    id: str
    node: Node
    ordinal: int
    round: Round
    results: list[PairedResult] = field(default_factory=list)
    first: "PairedCall | None" = None
    """The earlier call with the same id."""


@dataclass(frozen=True, slots=True)
class Pairing:
    calls: list[PairedCall]
    orphans: list[PairedResult]
    last_round: Round | None
    ids: set[str]
    """The ids that were paired. Every other id belongs to exactly one call, which has one result in its round."""


def pair(nodes: Sequence[Node], extra_ids: Iterable[str] = ()) -> Pairing:
    """Pair only the suspect ids and `extra_ids`, since nearly all ids in a long session are healthy."""
    ids, last_round = _suspect_ids(nodes)
    ids.update(extra_ids)
    calls: list[PairedCall] = []
    latest: dict[str, PairedCall] = {}
    waiting: dict[str, deque[PairedCall]] = {}
    """The calls of this round that share an id. They receive their results in order."""
    orphans: list[PairedResult] = []
    for node, current in _rounds(nodes if ids else ()):
        if current is not last_round:
            last_round = current
            waiting.clear()
        for ordinal, call_id in enumerate(node.calls):
            if call_id in ids and current is not None:
                calls.append(call := PairedCall(call_id, node, ordinal, current))
                if (earlier := latest.get(call_id)) is not None:
                    call.first = earlier.first or earlier
                    if earlier.round is current and not earlier.results:
                        waiting.setdefault(call_id, deque()).append(earlier)
                latest[call_id] = call
        for ordinal, call_id in enumerate(node.results):
            if call_id in ids:
                owner = waiting[call_id].popleft() if waiting.get(call_id) else latest.get(call_id)
                (orphans if owner is None else owner.results).append(PairedResult(call_id, node, ordinal, current))
    for result in orphans:
        if (later := latest.get(result.id)) is not None:
            later.results.append(result)
    _match_by_parent(call for call in calls if call.first is not None)
    return Pairing(calls, [result for result in orphans if result.id not in latest], last_round, ids)


def _rounds(nodes: Iterable[Node]) -> Iterator[tuple[Node, Round | None]]:
    """Yield each record that starts a round or has calls or results, together with its round."""
    current: Round | None = None
    response: str | None = None
    after_user = interrupted = False
    for position, node in enumerate(nodes):
        if node.type == "assistant" and node.is_sent:
            if current is None or node.response != response or (response is None and after_user):
                current, response = Round(position, position), node.response
            current.end, after_user, interrupted = position, False, False
            if node.calls or current.start == position:
                yield node, current
        elif node.type == "user":
            after_user = True
            if not node.results:
                interrupted = interrupted or node.is_prompt
                continue
            if current is not None and not interrupted:
                current.end = position
            yield node, current


def _suspect_ids(nodes: Iterable[Node]) -> tuple[set[str], Round | None]:
    """Return the suspect call ids, and the last round.

    An id is suspect unless it is valid, belongs to one call, and has one result in that call's round.
    """
    suspect, seen, unanswered, last_round = set[str](), set[str](), set[str](), None
    for node, current in _rounds(nodes):
        if current is not last_round:
            last_round = current
            suspect |= unanswered
            unanswered.clear()
        for call_id in node.calls:
            if call_id in seen or node.flags & INVALID_ID:
                suspect.add(call_id)
            seen.add(call_id)
            unanswered.add(call_id)
        for call_id in node.results:
            unanswered.remove(call_id) if call_id in unanswered else suspect.add(call_id)
    return suspect | unanswered, last_round


def _match_by_parent(reusing: Iterable[PairedCall]) -> None:
    """Reassign results by their parent links, since calls that share an id can finish in any order.

    This applies only if each of the calls is the parent of one result.
    """
    groups: dict[tuple[str, Round], dict[str | None, PairedCall]] = {}
    for call in reusing:
        group = groups.setdefault((call.id, call.round), {})
        for each in (call.first, call):
            if each is not None and each.round is call.round:
                group[each.node.uuid] = each
    for group in groups.values():
        results = {result.node.parent: result for call in group.values() for result in call.results}
        if results.keys() == group.keys() and all(len(call.results) == 1 for call in group.values()):
            for uuid, call in group.items():
                call.results = [results[uuid]]
