"""Saves and loads a session's state as checkpoint parts: first its own fields, then its nodes in batches."""

import sys
from collections.abc import Iterator
from itertools import islice

import msgspec

from riffd.agents.claude.decoding import Node
from riffd.agents.claude.session import Session
from riffd.base import saved

_NODES_PER_PART = 2048
_decode_nodes = msgspec.json.Decoder(list[Node]).decode


def save(session: Session) -> Iterator[bytes]:
    if session.is_between_records:
        yield saved.dump(session)
        nodes = iter(session.nodes.values())
        while part := list(islice(nodes, _NODES_PER_PART)):
            yield msgspec.json.encode(part)


def load(session: Session, parts: Iterator[bytes]) -> None:
    fields, nodes, previous = next(parts, b""), session.nodes, Node(0, "", None, None)
    for part in parts:
        for node in _decode_nodes(part):
            # Equal values are shared, as they are when the file is read. Otherwise nodes take 50% more memory.
            node.type = node.type and sys.intern(node.type)
            if (parent := nodes.get(node.parent or "")) is not None and node.parent:
                node.parent = parent.uuid
            if node.response == previous.response:
                node.response = previous.response
            if node.results == previous.calls:
                node.results = previous.calls
            nodes[node.uuid] = previous = node
    saved.load(session, fields)
