"""Detects whether the last compaction makes a resume lose history, and builds the edits that undo it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from riffd.agents.claude import content
from riffd.agents.claude.decoding import SUMMARY, Node
from riffd.agents.claude.edits import DropRecord, Edit, Relink
from riffd.agents.claude.graph import Graph
from riffd.agents.claude.session import Session
from riffd.transcript.failed_summaries import is_failed_summary
from riffd.transcript.issues import Risk
from riffd.transcript.values import Json, string_at, value_at

_PREAMBLE = re.compile(r"\s*(This session is being continued[^\n]*\n)?\s*(Summary:)?\s*")
_CLOSING = re.compile(r"(?m)^(If you need specific details|Please continue the conversation)")
_FULL = 0.9


class CompactionFault(Enum):
    NO_SUMMARY = auto()
    ERROR_FOR_A_SUMMARY = auto()
    FROM_THE_MIDDLE = auto()


@dataclass(frozen=True, slots=True)
class BadCompaction:
    fault: CompactionFault
    boundary: Node
    summary: Node | None
    earlier: list[Node]
    """The chain that a resume should load before the compaction."""

    @property
    def messages(self) -> int:
        return sum(node.is_sent for node in self.earlier)


class _Conversation(Protocol):
    """The part of `conversation.Conversation` that this module reads. That class calls `bad_compaction`."""

    session: Session
    graph: Graph
    live: bool

    @property
    def chain(self) -> list[Node]: ...

    @property
    def messages(self) -> list[Node]: ...

    def read(self, node: Node) -> Json: ...


def bad_compaction(conversation: _Conversation) -> BadCompaction | None:
    graph, boundary = conversation.graph, conversation.session.boundary
    if boundary is None or conversation.chain[:1] != [boundary]:
        return None
    summary = next((node for node in graph.thread if node.flags & SUMMARY and node.order > boundary.order), None)
    record = conversation.read(boundary)
    if (fault := _fault_of(conversation, record, summary)) is None:
        return None
    last = graph.nodes.get(string_at(record, "logicalParentUuid") or "")
    if fault is not CompactionFault.FROM_THE_MIDDLE and (last is None or last.order > boundary.order):
        last = next((n for n in reversed(graph.thread) if n.order < boundary.order and n.type != "progress"), None)
    found = BadCompaction(fault, boundary, summary, _as_written(conversation, last, boundary))
    return found if found.messages and not _was_written_again(conversation, found) else None


def _fault_of(conversation: _Conversation, boundary: Json, summary: Node | None) -> CompactionFault | None:
    if summary is None:
        return None if conversation.live and not conversation.messages else CompactionFault.NO_SUMMARY
    text = content.text_of(value_at(conversation.read(summary), *content.CONTENT))
    if is_failed_summary(_CLOSING.split(_PREAMBLE.sub("", text, count=1), maxsplit=1)[0]):
        return CompactionFault.ERROR_FOR_A_SUMMARY
    metadata = value_at(boundary, "compactMetadata")
    names_what_it_keeps = value_at(metadata, "preservedSegment") or value_at(metadata, "preservedMessages")
    return (
        CompactionFault.FROM_THE_MIDDLE
        if value_at(metadata, "messagesSummarized") and not names_what_it_keeps
        else None
    )


def _as_written(conversation: _Conversation, node: Node | None, boundary: Node) -> list[Node]:
    """Return the chain from the root to `node`, ignoring the links that move preserved records after the summary."""
    chain: dict[str, Node] = {}
    while node is not None and node.order < boundary.order and node.uuid not in chain:
        chain[node.uuid] = node
        node = conversation.graph.nodes.get(node.parent or "")
    return list(reversed(chain.values()))


def _was_written_again(conversation: _Conversation, found: BadCompaction) -> bool:
    """Detect plugins that write no summary, and instead write copies of the messages that they keep."""
    earlier = {node.response for node in found.earlier if node.response}
    return any(node.response in earlier for node in conversation.messages if node.order > found.boundary.order)


def without_boundary(conversation: _Conversation, found: BadCompaction) -> Iterator[Edit]:
    yield Relink(found.boundary, found.earlier[-1].uuid)
    yield DropRecord(found.boundary)
    later = (node for node in conversation.chain if node.order > found.boundary.order)
    if (first := next(later, None)) is not None and first.parent != found.boundary.uuid:
        yield Relink(first, found.earlier[-1].uuid)


def risk_of_overflow(conversation: _Conversation, found: BadCompaction) -> Risk | None:
    """Return a risk if undoing the compaction could overflow the context window.

    The earlier history fitted once, so only the turns since the compaction can make the total too long.
    """

    def tokens(nodes: list[Node], index: int) -> int:
        answers = [node for node in nodes if node.is_from_model]
        return content.input_tokens(conversation.read(answers[index])) if answers else 0

    since = [node for node in conversation.chain if node.order > found.boundary.order]
    before, growth = tokens(found.earlier, -1), tokens(since, -1) - tokens(since, 0)
    window = content.context_window(max(before, tokens(since, -1)))
    return Risk.CARRIED_ON if growth > 0 and before + growth > _FULL * window else None
