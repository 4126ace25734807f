"""Distinguishes a rewind to the first prompt from a lost parent link. Both leave a later prompt without a parent."""

import re
from enum import Enum, auto

from riffd.agents.claude import content
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.graph import Graph
from riffd.transcript.values import Json, string_at, value_at

_FIRST_CLIENT_TO_NUMBER_TURNS = (2, 1, 328)
_DEQUEUED = re.compile(rb'"operation"\s*:\s*"dequeue"[^\n]*\s*\Z')
# What the client adds to a request varies, so only a larger relative change in input tokens indicates history.
_NOISE = 0.1
_RECORDS_TO_THE_ANSWER = 200


class RootOrigin(Enum):
    REWIND = auto()
    BREAK = auto()
    UNKNOWN = auto()


def origin_of(graph: Graph, index: int, first: Node | None, last: Node | None) -> RootOrigin:
    """Return why the user record at `index` has no parent.

    `first` and `last` are the model's first and last records before it.
    """
    node = graph.thread[index]
    record = content.read(graph.source, node)
    text = content.text_of(value_at(record, *content.CONTENT))
    turn = value_at(record, "turnPosition", "turnIndex")
    if turn == 1 or "<command-name>/clear<" in text:
        return RootOrigin.REWIND
    if turn is not None or graph.session.is_subagent or first is None or last is None:
        return RootOrigin.BREAK
    if (by_tokens := _by_tokens(graph, index, first, last)) is not RootOrigin.UNKNOWN:
        return by_tokens
    would_be_numbered = node.is_prompt and not text.startswith("<") and _numbers_turns(record)
    return RootOrigin.BREAK if would_be_numbered or _was_queued(graph, node) else RootOrigin.UNKNOWN


def _by_tokens(graph: Graph, index: int, first: Node, last: Node) -> RootOrigin:
    """Use the next answer's input tokens to infer whether the model was sent the earlier turns."""
    following = graph.thread[index : index + _RECORDS_TO_THE_ANSWER]
    if (answer := next((node for node in following if node.is_from_model), None)) is None:
        return RootOrigin.UNKNOWN
    start, before, after = (content.input_tokens(content.read(graph.source, node)) for node in (first, last, answer))
    if 0 < after <= start and after < before:
        return RootOrigin.REWIND
    at_most_new = sum(node.size for node in following if node.order < answer.order and node.type != "progress") // 2
    kept_history = start > 0 and after - at_most_new > start * (1 + _NOISE) and after > before * (1 - _NOISE)
    return RootOrigin.BREAK if kept_history else RootOrigin.UNKNOWN


def _numbers_turns(record: Json) -> bool:
    version = re.findall(r"[0-9]{1,9}", string_at(record, "version") or "")
    return tuple(map(int, version)) >= _FIRST_CLIENT_TO_NUMBER_TURNS


def _was_queued(graph: Graph, node: Node) -> bool:
    """A queued prompt comes from print mode or follows a running turn, so it cannot be the result of a rewind."""
    start = max(0, node.offset - 512)
    return _DEQUEUED.search(graph.source.read(start, node.offset - start)) is not None
