"""Determines for each message whether a resume loads it, and if not, why."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import MISSHAPEN, OUTPUT_OF, OUTPUTS, CompactedLine, EventLine, ItemLine
from riffd.agents.codex.reading import read_record
from riffd.agents.codex.rollout import INSTRUCTION_ROLES, MESSAGE_TYPES, RecordSpan
from riffd.base.source import Source
from riffd.base.text import one_line_preview, shown
from riffd.transcript.outline import Branch, LoadOrder, LoadStatus, MessagePosition, Outline
from riffd.transcript.values import string_at

_PREVIEW_CHARACTERS = 80


def outline_of(conversation: Conversation) -> Outline:
    places: list[MessagePosition] = []
    prompts: list[str] = []
    answer = accepted = None
    status_of = _LoadStatuses(conversation)
    for span, line in conversation.records(RecordSpan(1, 0, 0)):
        if type(line) is EventLine and line.payload.type == "task_complete":
            accepted = answer or accepted
        if not isinstance(line, ItemLine | CompactedLine) or (record := read_record(conversation.raw(span))) is None:
            continue
        places.append(place := MessagePosition(record.uuid, record.role, *span, status_of(span)))
        is_loaded = place.standing is LoadStatus.LOADED
        answer = place if is_loaded and record.role == "assistant" and record.text and not record.calls else None
        if is_loaded and record.typed_text:
            prompts[1:] = [one_line_preview(record.typed_text, _PREVIEW_CHARACTERS)]
    loaded = [place for place in places if place.standing is LoadStatus.LOADED and place.role != "compacted"]
    branches = [Branch("", loaded, *(prompts[0], prompts[-1]) if prompts else ("", ""))] if loaded else []
    is_refused = conversation.refusal is not None and not conversation.refusal.is_cured
    return Outline(places, loaded, branches, accepted if is_refused else None, list(_notes(conversation)))


class _Position(NamedTuple):
    """The position of a message. Its id is read from the file only on demand."""

    line: int
    offset: int
    size: int
    source: Source

    @property
    def uuid(self) -> str:
        return record.uuid if (record := read_record(self.source.read(self.offset, self.size))) else ""


def order_of(conversation: Conversation) -> LoadOrder:
    rollout, source, status_of = conversation.rollout, conversation.source, _LoadStatuses(conversation)
    compactions = [_Position(*span, source) for span in rollout.compactions]
    messages, loaded = [], []
    for span in rollout.message_spans:
        messages.append(position := _Position(*span, source))
        if status_of(span) is LoadStatus.LOADED:
            loaded.append(position)
    return LoadOrder(sorted([*messages, *compactions], key=attrgetter("offset")), loaded, compactions)


def count_loaded(conversation: Conversation) -> int:
    """Count the loaded messages, including those inside the last compaction. Earlier lines are not read."""
    status_of = _LoadStatuses(conversation)
    messages_sent = (
        item for item in conversation.items if item.kind in MESSAGE_TYPES and item.role not in INSTRUCTION_ROLES
    )
    return sum(status_of(item.span) is LoadStatus.LOADED for item in messages_sent)


class _LoadStatuses:
    def __init__(self, conversation: Conversation) -> None:
        rollout = conversation.rollout
        self._start = conversation.start
        # A compaction that riffd wrote restates the whole history, so the messages before it still count as loaded.
        own = (span for span in reversed(rollout.compactions) if not _is_by_riffd(conversation, span))
        self._compacted = next(own, RecordSpan(1, 0, 0))
        self._sent = {item.span for item in conversation.items} if rollout.may_skip_items else None
        self._unread = {
            span for bad in rollout.bad_lines for span in (bad.records if bad.has_extra_content else bad.misshapen)
        }
        suspect_items = conversation.items if rollout.may_skip_items else []
        called = {item.call_id for item in suspect_items if item.kind in OUTPUT_OF} | {None}
        for item in suspect_items:
            if item.flaws & MISSHAPEN or (item.kind in OUTPUTS and item.call_id not in called):
                self._unread.add(item.span)
        self._bad_lines = {span.line for span in rollout.bad_encodings}
        self._cut = (
            rollout.headers[-1] if len(rollout.headers) > 1 and conversation.is_paginated else RecordSpan(1, 0, 0)
        )

    def __call__(self, span: RecordSpan) -> LoadStatus:
        if span < self._compacted:
            return LoadStatus.COMPACTED
        if span <= self._start:
            return LoadStatus.LOADED
        if span in self._unread or span.line in self._bad_lines or span < self._cut:
            return LoadStatus.LOST
        return LoadStatus.LOADED if self._sent is None or span in self._sent else LoadStatus.BRANCH


def _is_by_riffd(conversation: Conversation, span: RecordSpan) -> bool:
    return (record := read_record(conversation.raw(span))) is not None and record.made_by_riffd


def _notes(conversation: Conversation) -> Iterator[str]:
    if conversation.inherits:
        parent = shown(string_at(conversation.header, "history_base", "thread_id") or "")
        yield f"A resume first loads its earlier turns from a file of {parent}. They are not counted here."
