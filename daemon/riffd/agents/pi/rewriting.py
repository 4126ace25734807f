"""Changes the records as a move, a sync, a copy or an undo requires, so that pi can load the result."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from uuid import uuid4

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import EndAt, splices_for
from riffd.agents.pi.hazards import is_unknown_format
from riffd.agents.pi.layout import path_beside, project_slug
from riffd.agents.pi.nodes import HIDDEN
from riffd.agents.pi.session import Session
from riffd.base.errors import RiffdError
from riffd.base.paths import moved
from riffd.base.source import Source, chunks, lines
from riffd.transcript import jsontext
from riffd.transcript.ancestors import surviving_ancestors
from riffd.transcript.splices import Patched, Splice
from riffd.transcript.values import Json, decode, encode, parse, string_at
from riffd.transcript.writer import Relocation, Writer


def relocate(source: Source, old: str, new: str) -> list[Splice]:
    """pi works in the folder that the header names, and stops if that folder is missing."""

    def changes(header: Json) -> Json:
        before = string_at(header, "cwd") or ""
        if not before or (after := moved(before, old, new)) is None:
            return {}
        fork_of = string_at(header, "parentSession")
        parent = fork_of and fork_of.replace(f"/{project_slug(before)}/", f"/{project_slug(after)}/")
        return {"cwd": after, "parentSession": parent}

    return _edit_known_header(source, changes)


def localise(source: Source, project: str, project_there: str = "") -> list[Splice]:
    return _edit_known_header(source, lambda _: {"cwd": project})


def _edit_known_header(source: Source, changes: Callable[[Json], Json]) -> list[Splice]:
    """A session in an unknown format is moved and synced byte for byte."""
    splices = _edit_header(source, changes)
    return [] if splices and is_unknown_format(source) else splices


def as_new_session(path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterator[bytes]]:
    session_id = session_id or str(uuid4())
    return path_beside(path, session_id), chunks(Patched(source, _edit_header(source, lambda _: {"id": session_id})))


def _edit_header(source: Source, changes: Callable[[Json], Json]) -> list[Splice]:
    session = Session()
    for _, line in lines(source):
        session.feed(line if line.endswith(b"\n") else line + b"\n")
        if session.header or session.nodes:
            break
    if (header := session.header) is None:
        return []
    text = original = decode(source.read(header.offset, header.size))
    for key, value in changes(header.fields).items():
        if value != header.fields.get(key):
            text = jsontext.set_value(text, (key,), value)
    return [Splice(header.offset, header.size, encode(text))] if text != original else []


def only_branch(source: Source, leaf: str) -> Source:
    session = Session.of(source)
    conversation = Conversation(session, source, leaf=session.nodes.get(leaf))
    if not conversation.messages and conversation.compaction is None:
        raise RiffdError("it holds no conversation to copy")
    # The session's name is kept, on whichever branch it was given.
    off_chain = (n for n in session.nodes.values() if n not in conversation.chain and n.type != "session_info")
    dropped = [(node.offset, node.size) for node in off_chain if not node.flags & HIDDEN]
    if not dropped or conversation.leaf is None:
        return source
    removals = [Splice(offset, min(size + 1, source.size - offset), b"") for offset, size in sorted(dropped)]
    pruned = Patched(source, removals)
    left = Session.of(pruned)
    if (end := left.nodes.get(conversation.leaf.id)) is None or end is left.last:
        return pruned
    return pruned.then(splices_for(left, pruned, [EndAt(end)]))


def keep_later_turns(repaired: Patched, current: Source) -> list[Splice]:
    """Relink the later records whose parent the undo removes to that parent's nearest surviving ancestor."""
    new_parents = surviving_ancestors(Session.of(repaired).nodes, Session.of(repaired.base).nodes)
    children: dict[str, str | None] = {}
    splices = []
    for offset, line in lines(current, repaired.size) if new_parents else ():
        with suppress(ValueError, RecursionError):
            record, text = parse(line), decode(line)
            if (parent := string_at(record, "parentId")) in new_parents:
                text, children[parent] = (
                    jsontext.set_value(text, ("parentId",), new_parents[parent]),
                    string_at(record, "id"),
                )
            if (first_kept := string_at(record, "firstKeptEntryId")) in children:
                text = jsontext.set_value(text, ("firstKeptEntryId",), children[first_kept])
            splices += [Splice(offset, len(line), changed)] if (changed := encode(text)) != line else []
    return splices


class PiWriter(Writer):
    keep_later_turns = staticmethod(keep_later_turns)
    only_branch = staticmethod(only_branch)
    as_new_session = staticmethod(as_new_session)


class PiRelocation(Relocation):
    relocate = staticmethod(relocate)
    localise = staticmethod(localise)
