"""Builds a session's summary, and its outline: the branches, and whether a resume loads each message."""

from collections.abc import Iterator, Mapping

from riffd.agents.pi.branches import is_concurrent, is_hidden_by_rename, side_branches
from riffd.agents.pi.chain import walk_like_pi
from riffd.agents.pi.conversation import Conversation, kept_span, messages_in
from riffd.agents.pi.nodes import FAILED, HIDDEN, METADATA, PROMPT, RESPONSE, Node
from riffd.agents.pi.reading import read_record
from riffd.agents.pi.session import NEWEST_VERSION, Session
from riffd.base.source import Source
from riffd.base.text import encodable, one_line_preview
from riffd.transcript.outline import Branch, LoadOrder, LoadStatus, MessagePosition, Outline
from riffd.transcript.records import Record
from riffd.transcript.summary import Summary
from riffd.transcript.titles import as_title, first_title, prompt_text, reply_text
from riffd.transcript.values import leading_string, string_at

_PREVIEW_CHARACTERS = 80
_HEAD_BYTES = 256


def summarise(session: Session, source: Source) -> Summary:
    def text(value: object, key: str) -> str | None:
        return encodable(found) if (found := string_at(value, key)) else None

    header = session.header.fields if session.header else {}
    messages = (node for node in session.nodes.values() if node.role is not METADATA)
    if (first := next(messages, None)) is None:
        return Summary(lines=session.lines, project=text(header, "cwd"))
    last = next(node for node in reversed(session.nodes.values()) if node.role is not METADATA)
    return Summary(
        lines=session.lines,
        messages=session.messages - sum(_is_hidden_message(session, node) for node in session.flagged),
        session_id=text(header, "id"),
        title=_title(session, source),
        project=text(header, "cwd"),
        last_directory=text(header, "cwd"),
        started_at=text(session.read(source, first), "timestamp"),
        last_active_at=leading_string(source.read(last.offset, min(last.size, _HEAD_BYTES)), "timestamp")
        or text(session.read(source, last), "timestamp"),
        superseded=tuple(session.superseded),
    )


def _is_hidden_message(session: Session, node: Node) -> bool:
    return bool(node.flags & HIDDEN) and node.role is not METADATA and session.is_current(node)


def _title(session: Session, source: Source) -> str | None:
    """Return the name that the session was given, or else the start of its first prompt."""

    def records(role: object) -> Iterator[Record | None]:
        return (
            read_record(source.read(node.offset, node.size)) for node in session.nodes.values() if node.role is role
        )

    named = session.latest.get("session_info")
    name = as_title(string_at(session.read(source, named), "name")) if named else None
    return name or first_title(records(PROMPT), prompt_text) or first_title(records(RESPONSE), reply_text)


def loaded_messages(session: Session, source: Source) -> list[Node]:
    """Return the messages that pi sends when it resumes the file without any repair."""
    try:
        chain = [node for node in walk_like_pi(session) if not node.flags & HIDDEN][::-1]
    except RecursionError:
        return []
    compaction, kept = kept_span(session, source, chain)
    summary = [] if compaction is None else [chain[compaction]]
    sent = messages_in(session, source, chain[(compaction or 0) if kept is None else kept :])
    return [*summary, *(node for node in sent if not node.flags & FAILED)]


def order_of(session: Session, source: Source) -> LoadOrder:
    places = _positions(session, {})
    return LoadOrder(list(places.values()), [places[node.id] for node in loaded_messages(session, source)], ())


def _positions(session: Session, statuses: Mapping[str, LoadStatus]) -> dict[str, MessagePosition]:
    lines = {n.id: session.salvaged_from.get(n.id, n.line) for n in session.nodes.values() if n.role is not METADATA}
    return {
        n.id: MessagePosition(
            encodable(n.id), _role(n), lines[n.id], n.offset, n.size, statuses.get(n.id, LoadStatus.BRANCH)
        )
        for n in (session.nodes[each] for each in sorted(lines, key=lines.__getitem__))
    }


def outline_of(conversation: Conversation) -> Outline:
    session, chain = conversation.session, conversation.chain
    loaded, others = loaded_messages(session, conversation.source), list(side_branches(conversation))
    own = [node for node in conversation.messages if not node.flags & FAILED]
    own = own if conversation.compaction is None else [chain.nodes[conversation.compaction], *own]
    renamed = (other for other in others if is_hidden_by_rename(conversation, other))
    hidden = [node for other in renamed if not is_concurrent(conversation, other) for node in other.nodes]
    statuses = {
        **{node.id: LoadStatus.UNSENT for node in chain.nodes},
        **{node.id: LoadStatus.COMPACTED for node in chain.nodes[: conversation.start]},
        **{node.id: LoadStatus.LOST for node in [*own, *hidden]},
        **{node.id: LoadStatus.UNSENT for node in session.nodes.values() if node.flags & FAILED},
        **{node.id: LoadStatus.LOADED for node in loaded},
    }
    places = _positions(session, statuses)

    def preview(node: Node) -> str:
        record = read_record(conversation.source.read(node.offset, node.size))
        return one_line_preview(record.text, _PREVIEW_CHARACTERS) if record else ""

    def branch(leaf: str, messages: list[Node], line: int | None = None, concurrent: bool = False) -> Branch:
        ends = [node for node in messages if node.role is PROMPT] or messages
        return Branch(leaf, [places[n.id] for n in messages], preview(ends[0]), preview(ends[-1]), line, concurrent)

    branches = [branch("", own)] if own else []
    for other in others if own else ():
        line = (other.fork or other.nodes[0]).line
        branches.append(branch(other.nodes[-1].id, other.messages, line, is_concurrent(conversation, other)))
    accepted = places[last.id] if (last := _last_accepted(conversation)) else None
    notes = list(_notes(session))
    return Outline(list(places.values()), [places[n.id] for n in loaded], branches, accepted, notes)


def _role(node: Node) -> str:
    return "assistant" if node.role is RESPONSE else "user"


def _last_accepted(conversation: Conversation) -> Node | None:
    if conversation.refusal is None or conversation.refusal.is_cured:
        return None
    responses = (node for node in reversed(conversation.chain.nodes) if node.role is RESPONSE)
    return next((node for node in responses if not (node.flags & FAILED or node.call_ids)), None)


def _notes(session: Session) -> Iterator[str]:
    if session.version > NEWEST_VERSION:
        yield f"Its format, version {session.version}, is newer than riffd knows, so it is archived but not checked."
    elif session.version < NEWEST_VERSION:
        yield f"Its format is version {session.version}, so pi rewrites the file when it next opens it."
