"""Finds an API refusal that pi logged, which it stores as a failed response."""

from collections.abc import Sequence
from typing import NamedTuple

from riffd.agents.pi.nodes import COMPACTION, FAILED, OVERFLOWED, REFUSED, RESPONSE, RIFFD_TYPE, Node
from riffd.agents.pi.session import Session
from riffd.base.source import Source
from riffd.transcript.refusals import Refusal
from riffd.transcript.values import string_at


class LoggedRefusal(NamedTuple):
    node: Node
    refusal: Refusal


def final_refusal(session: Session, source: Source, chain: Sequence[Node], *, live: bool) -> LoggedRefusal | None:
    """Return the last refusal after the last response or compaction. A later outage does not hide it."""
    refused: list[Node] = []
    for node in reversed(chain):
        if node.role is COMPACTION or (node.role is RESPONSE and not node.flags & FAILED):
            break
        if node.flags & REFUSED:
            refused.append(node)
    # pi answers the first overflow of the context with a compaction, so a running client may yet recover.
    if not refused or (live and len(refused) == 1 and refused[0].flags & OVERFLOWED):
        return None
    last, *earlier = (session.read(source, node) for node in refused)
    text, follows_repair = string_at(last, "message", "errorMessage") or "", any(RIFFD_TYPE in each for each in earlier)
    return LoggedRefusal(refused[0], Refusal(refused[0].line, text, RIFFD_TYPE in last, follows_repair))
