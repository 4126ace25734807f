"""A session in brief: its few lasting facts, and what a resume makes of each message."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import DecodeError, Raw, Struct, field
from msgspec.json import Decoder

from riffd.agents.gemini import layout
from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import ACKNOWLEDGES, CONTEXT, MODEL, PROMPT, SENT, SLASHED, Node, mended
from riffd.agents.gemini.reading import record_of, workspace_in
from riffd.base.text import encodable, gist
from riffd.transcript.outline import Branch, LoadStatus, MessagePosition, Outline
from riffd.transcript.summary import Summary
from riffd.transcript.values import leading_string, parse_encodable, string_at

_TITLE_CHARACTERS = 120
_PREVIEW_CHARACTERS = 80
_HEAD_BYTES = 256
_PROMPTS_TRIED = 5


class _Calls(Struct):
    calls: Raw = field(name="toolCalls")


_decode_calls = Decoder(_Calls).decode


def summarise(conversation: Conversation) -> Summary:
    log, metadata, path = conversation.log, conversation.metadata, conversation.path
    last = next((node for node in reversed(log.seen.values()) if node.flags & (SENT | PROMPT)), None)
    if last is None:
        return Summary(lines=log.lines)
    first = next(iter(log.seen.values()))
    named = workspace_in(conversation.read(first)) if first.flags & CONTEXT else None
    owner = path and layout.parent_id_of(path)
    return Summary(
        lines=log.lines,
        messages=conversation.messages,
        is_subagent=bool(owner) or metadata.kind == "subagent",
        session_id=owner or metadata.session_id,
        title=gist(metadata.summary or "", _TITLE_CHARACTERS)
        or _start(conversation, log.seen.values(), _TITLE_CHARACTERS)
        or None,
        project=path and (layout.project_at(path) or named),  # The context is out of date once a session has moved.
        started_at=metadata.start_time or _time(conversation, first),
        last_active_at=_time(conversation, last) or metadata.last_updated,
    )


def _time(conversation: Conversation, node: Node) -> str | None:
    time = leading_string(conversation.source.read(node.offset, min(node.size, _HEAD_BYTES)), "timestamp")
    return (time := time or string_at(conversation.read(node), "timestamp")) and encodable(time)


def _start(conversation: Conversation, nodes: Iterable[Node], length: int) -> str:
    """How the first that a person typed starts."""
    prompts = islice((node for node in nodes if node.flags & PROMPT), _PROMPTS_TRIED)
    records = (record_of(parse_encodable(conversation.source.read(node.offset, node.size))) for node in prompts)
    return next(filter(None, (gist(record.typed_text, length) for record in records if record)), "")


def outline_of(conversation: Conversation) -> Outline:
    places, loaded = positions_of(conversation)
    previews = (_start(conversation, way(conversation.order), _PREVIEW_CHARACTERS) for way in (iter, reversed))
    return Outline(places, loaded, [Branch("", loaded, next(previews), next(previews))] if loaded else [])


def positions_of(conversation: Conversation) -> tuple[list[MessagePosition], list[MessagePosition]]:
    """Returns every message, and those that a resume loads."""
    log, is_readable = conversation.log, conversation.is_readable
    lost = {node.id for burial in log.burials for node in conversation.buried_by(burial)}
    compressed_at = max((node.line - 1 for node in log.seen.values() if node.flags & ACKNOWLEDGES), default=0)
    answered = {call for node in log.seen.values() for call in node.results}

    def standing_of(node: Node) -> LoadStatus:
        if not node.flags & (SENT | PROMPT):
            return LoadStatus.UNSENT
        if node.id in log.current:
            return LoadStatus.LOADED if is_readable and not node.flags & SLASHED else LoadStatus.LOST
        return (
            LoadStatus.LOST
            if node.id in lost
            else LoadStatus.COMPACTED
            if node.line < compressed_at
            else LoadStatus.BRANCH
        )

    def places_of(node: Node) -> Iterator[MessagePosition]:
        standing = standing_of(node)
        yield MessagePosition(
            node.id, "assistant" if node.flags & MODEL else "user", node.line, node.offset, node.size, standing
        )
        if not answered.issuperset(node.listed) and (span := _span_of_results(conversation, node)):
            yield MessagePosition(f"{node.id}_response", "user", node.line, *span, standing)

    places = {node.id: list(places_of(node)) for node in log.seen.values() if node.flags & (SENT | PROMPT | MODEL)}
    loaded = [place for each in log.current for place in places.get(each, ()) if place.standing is LoadStatus.LOADED]
    return [place for each in places.values() for place in each], loaded


def _span_of_results(conversation: Conversation, node: Node) -> tuple[int, int] | None:
    """Older clients keep a result only in its call."""
    raw = mended(conversation.source.read(node.offset, node.size))
    try:
        calls = bytes(_decode_calls(raw).calls)
    except DecodeError:
        return None
    return (node.offset + raw.find(calls), len(calls)) if b'"functionResponse"' in calls else None
