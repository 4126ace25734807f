"""Rewrites records for a copy or an undo, so that clients can load the result."""

import os
from collections.abc import Iterator
from uuid import uuid4

from riffd.agents.claude.branches import other_branches
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import SALVAGED
from riffd.agents.claude.edits import DropRecord
from riffd.agents.claude.session import Session
from riffd.agents.claude.splicing import repoint, splices_for
from riffd.base.errors import RiffdError
from riffd.base.source import Source, lines
from riffd.transcript import jsontext
from riffd.transcript.ancestors import surviving_ancestors
from riffd.transcript.splices import Patched, Splice
from riffd.transcript.values import decode, encode, parse, serialise, string_at
from riffd.transcript.writer import Writer


def only_branch(source: Source, leaf: str) -> Source:
    conversation = Conversation(session := Session.of(source), source, leaf=leaf)
    if not conversation.messages:
        raise RiffdError("it holds no conversation to copy")
    graph, dropped = conversation.graph, {}
    for branch in other_branches(conversation):
        top = branch.messages[0]
        while (above := graph.parent(top)) is not None and above is not branch.fork:
            top = above
        # If another branch continues from a sibling result, that result belongs to the other branch.
        top = branch.fork if branch.fork.uuid in conversation.sibling_uuids and branch.fork.results else top
        dropped.update({node.uuid: node for node in [top, *graph.descendants(top)] if not node.flags & SALVAGED})
    if leaf:
        later = graph.descendants(session.nodes[leaf])
        dropped.update({n.uuid: n for n in later if not (n.flags & SALVAGED or n.uuid in conversation.sibling_uuids)})
    if not dropped or conversation.leaf is None:
        return source
    pruned = Patched(source, splices_for(session, source, map(DropRecord, dropped.values())))
    pointer = serialise({"type": "last-prompt", "leafUuid": conversation.leaf.uuid, "sessionId": ""})
    newline = "" if pruned.read(pruned.size - 1, 1) == b"\n" else "\n"
    return pruned.then([Splice(pruned.size, 0, f"{newline}{pointer}\n".encode())])


def as_new_session(path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterator[bytes]]:
    session_id = session_id or str(uuid4())
    return os.path.join(os.path.dirname(path), f"{session_id}.jsonl"), _with_session_id(source, session_id)


def _with_session_id(source: Source, session_id: str) -> Iterator[bytes]:
    for _, line in lines(source):
        try:
            has_id = string_at(parse(line), "sessionId") is not None
            yield encode(jsontext.set_value(decode(line), ("sessionId",), session_id)) if has_id else line
        except (ValueError, RecursionError):
            yield line


def keep_later_turns(repaired: Patched, current: Source) -> list[Splice]:
    """Relink each later record whose parent the repair created to the nearest ancestor that survives the undo."""
    survivors = surviving_ancestors(Session.of(repaired).nodes, Session.of(repaired.base).nodes)
    splices = []
    for offset, line in lines(current, repaired.size) if survivors else ():
        try:
            changed = encode(repoint(decode(line), parse(line), survivors))
        except (ValueError, RecursionError):
            continue
        if changed != line:
            splices.append(Splice(offset, len(line), changed))
    return splices


class ClaudeWriter(Writer):
    keep_later_turns = staticmethod(keep_later_turns)
    only_branch = staticmethod(only_branch)
    as_new_session = staticmethod(as_new_session)
