"""Builds a session's summary, and its outline, which says whether a resume loads each message."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import DecodeError, Raw, Struct, field
from msgspec.json import Decoder

from riffd.agents.gemini import layout
from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import ACKNOWLEDGES, CONTEXT, LOOKS_LIKE_COMMAND, MODEL, PROMPT, SENT, Node, sanitised
from riffd.agents.gemini.reading import record_of, workspace_in
from riffd.agents.gemini.session_files import is_unmarked_subagent
from riffd.base.text import counted, encodable, one_line_preview
from riffd.transcript.outline import Branch, LoadStatus, MessagePosition, Outline
from riffd.transcript.records import Record
from riffd.transcript.summary import Summary
from riffd.transcript.titles import as_title, first_title, prompt_text, reply_text
from riffd.transcript.values import leading_string, parse_encodable, string_at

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
        is_subagent=bool(owner) or metadata.kind == "subagent" or is_unmarked_subagent(conversation),
        session_id=owner or metadata.session_id,
        title=_title(conversation),
        # The directory in the context message is out of date once a session has moved.
        project=path and (layout.project_at(path) or named),
        started_at=metadata.start_time or _time(conversation, first),
        last_active_at=_time(conversation, last) or metadata.last_updated,
    )


def _title(conversation: Conversation) -> str | None:
    """`summary` is the name under which the client lists the session."""

    def records(flag: int) -> Iterator[Record | None]:
        nodes = (node for node in conversation.log.seen.values() if node.flags & flag)
        return (record_of(parse_encodable(conversation.source.read(node.offset, node.size))) for node in nodes)

    return (
        as_title(conversation.metadata.summary)
        or first_title(records(PROMPT), prompt_text)
        or first_title(records(SENT), reply_text)
    )


def _time(conversation: Conversation, node: Node) -> str | None:
    time = leading_string(conversation.source.read(node.offset, min(node.size, _HEAD_BYTES)), "timestamp")
    return (time := time or string_at(conversation.read(node), "timestamp")) and encodable(time)


def _first_prompt_preview(conversation: Conversation, nodes: Iterable[Node], length: int) -> str:
    """Return the start of the first of these prompts that a person typed."""
    prompts = islice((node for node in nodes if node.flags & PROMPT), _PROMPTS_TRIED)
    records = (record_of(parse_encodable(conversation.source.read(node.offset, node.size))) for node in prompts)
    return next(filter(None, (one_line_preview(record.typed_text, length) for record in records if record)), "")


def outline_of(conversation: Conversation) -> Outline:
    places, loaded = positions_of(conversation)
    previews = (
        _first_prompt_preview(conversation, direction(conversation.order), _PREVIEW_CHARACTERS)
        for direction in (iter, reversed)
    )
    branches = [Branch("", loaded, next(previews), next(previews))] if loaded else []
    return Outline(places, loaded, branches, notes=list(_notes(conversation)))


def _notes(conversation: Conversation) -> Iterator[str]:
    if (failed := conversation.log.failed_prompts) and not conversation.log.errors:
        yield (
            f"The client took back its last {counted(failed, 'prompt')} unanswered, and logged no reason. "
            "If the API keeps refusing the session, `riffd resume --in gemini` continues it in a plain copy."
        )


def positions_of(conversation: Conversation) -> tuple[list[MessagePosition], list[MessagePosition]]:
    """Return the positions of every message, and of the messages that a resume loads."""
    log, is_readable = conversation.log, conversation.is_readable
    lost = {node.id for reset in log.resets for node in conversation.dropped_by(reset)}
    compressed_at = max((node.line - 1 for node in log.seen.values() if node.flags & ACKNOWLEDGES), default=0)
    answered = {call for node in log.seen.values() for call in node.results}

    def status_of(node: Node) -> LoadStatus:
        if not node.flags & (SENT | PROMPT):
            return LoadStatus.UNSENT
        if node.id in log.current:
            return LoadStatus.LOADED if is_readable and not node.flags & LOOKS_LIKE_COMMAND else LoadStatus.LOST
        return (
            LoadStatus.LOST
            if node.id in lost
            else LoadStatus.COMPACTED
            if node.line < compressed_at
            else LoadStatus.BRANCH
        )

    def places_of(node: Node) -> Iterator[MessagePosition]:
        status = status_of(node)
        yield MessagePosition(
            node.id, "assistant" if node.flags & MODEL else "user", node.line, node.offset, node.size, status
        )
        if not answered.issuperset(node.listed) and (span := _span_of_results(conversation, node)):
            yield MessagePosition(f"{node.id}_response", "user", node.line, *span, status)

    places = {node.id: list(places_of(node)) for node in log.seen.values() if node.flags & (SENT | PROMPT | MODEL)}
    loaded = [place for each in log.current for place in places.get(each, ()) if place.standing is LoadStatus.LOADED]
    return [place for each in places.values() for place in each], loaded


def _span_of_results(conversation: Conversation, node: Node) -> tuple[int, int] | None:
    """Locate a response's `toolCalls` if they hold results. Older clients store a result only inside its call."""
    raw = sanitised(conversation.source.read(node.offset, node.size))
    try:
        calls = bytes(_decode_calls(raw).calls)
    except DecodeError:
        return None
    return (node.offset + raw.find(calls), len(calls)) if b'"functionResponse"' in calls else None
