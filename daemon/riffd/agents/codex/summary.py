"""Builds a rollout's summary, which is kept after the checker's state is discarded."""

from itertools import islice

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import EventLine, ItemLine
from riffd.agents.codex.events import display_event_of
from riffd.agents.codex.reading import read_record
from riffd.agents.codex.rollout import RecordSpan
from riffd.base.text import encodable, normalised_remote
from riffd.transcript.summary import Summary
from riffd.transcript.titles import as_title, first_title, reply_text
from riffd.transcript.values import leading_string, string_at, value_at

_HEAD_BYTES = 256
_RECORDS_TRIED_FOR_TITLE = 100


def summarise(conversation: Conversation, first_prompt: str | None) -> Summary:
    rollout, header = conversation.rollout, conversation.header
    if rollout.last is None:
        return Summary(lines=rollout.lines)
    directory = _text(conversation.read(rollout.context), "payload", "cwd")
    name = _text(conversation.read(rollout.last_rename), "payload", "thread_name")
    parent = _parent(header)
    return Summary(
        lines=rollout.lines,
        messages=len(rollout.message_ids),
        is_subagent=parent is not None,
        session_id=parent or _text(header, "id"),
        title=as_title(name) or first_prompt or _first_reply(conversation),
        project=_text(header, "cwd") or directory,
        last_directory=directory or _text(header, "cwd"),
        branch=_text(header, "git", "branch"),
        remote=normalised_remote(_text(header, "git", "repository_url") or "") or None,
        client_version=_text(header, "cli_version"),
        started_at=_text(header, "timestamp") or _text(conversation.read(rollout.first), "timestamp"),
        last_active_at=rollout.last.timestamp or None,
        last_message_at=_last_message_time(conversation),
        base=_text(header, "history_base", "thread_id"),
    )


def _text(value: object, *path: str) -> str | None:
    return encodable(string_at(value, *path) or "") or None


def _last_message_time(conversation: Conversation) -> str | None:
    if (last := conversation.rollout.last_message) is None:
        return None
    return leading_string(conversation.source.read(last.offset, min(last.size, _HEAD_BYTES)), "timestamp")


def _first_reply(conversation: Conversation) -> str | None:
    return first_title((read_record(conversation.raw(span)) for span in conversation.rollout.message_spans), reply_text)


def _parent(header: object) -> str | None:
    """Return a subagent's root session, or else the session that started it. Return None for any other session."""
    if (started_by := value_at(header, "source", "subagent")) is None:
        return None
    if (root := _text(header, "session_id")) and root != _text(header, "id"):
        return root
    return _text(header, "parent_thread_id") or _text(started_by, "thread_spawn", "parent_thread_id")


def first_prompt_of(conversation: Conversation) -> str | None:
    """Return the start of the first prompt. If its item is torn, the screen's event is used instead."""
    for span, record in islice(conversation.records(RecordSpan(1, 0, 0)), _RECORDS_TRIED_FOR_TITLE):
        text = ""
        if type(record) is ItemLine and record.payload.role == "user":
            text = message.typed_text if (message := read_record(conversation.raw(span))) else ""
        elif (
            type(record) is EventLine
            and (displayed := display_event_of(conversation.read(span)))
            and displayed.role == "user"
        ):
            text = displayed.text
        if start := as_title(text):
            return start
    return None
