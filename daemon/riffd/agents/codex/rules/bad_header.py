"""The `session_meta` header is missing, torn, incomplete, or not the first line.

The client does not load the file. The fix moves the header up, or makes one from what is left of it and from the
later records. A fork's or a subagent's header alone says where it comes from, so only `riffd restore` brings that
back.
"""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import SetValue, record_of, reorder, replace_in_place
from riffd.agents.codex.rollout import RecordSpan
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice
from riffd.transcript.values import JSON_DECODER, Json, serialise, string_at, value_at

_RECOVERABLE_FIELD = re.compile(
    r'"(session_id|id|forked_from_id|parent_thread_id|timestamp|cwd|originator|cli_version|source|model_provider'
    r'|history_mode|history_base|subagent_history_start_ordinal)"\s*:\s*'
)
_REQUIRED_FIELDS = ("id", "timestamp", "cwd", "originator", "cli_version")
_RECORDS_SEARCHED = 200
_TOO_LITTLE = "The header is missing, and too little is left to create one. Try `riffd restore --force`."


def find(conversation: Conversation) -> Iterator[Finding]:
    rollout, header = conversation.rollout, conversation.header_span
    if rollout.first is None:
        return
    before = rollout.bad_lines[:1] if rollout.bad_lines and rollout.bad_lines[0].span.line < rollout.first.line else []
    fragment = before[0].span if before else None
    recovered = _recover_fields(conversation, fragment)
    # A subagent's second line is its parent's header.
    if header is None or ("id" in recovered and recovered["id"] != conversation.header.get("id")):
        yield _missing(conversation, rollout.first, fragment if recovered else None, recovered)
    elif header == rollout.first and not fragment and _is_parent_header(conversation, header):
        yield Finding("", 1, _TOO_LITTLE)
    elif header != rollout.first or fragment:
        records = takewhile(lambda each: each[0] <= header, conversation.records(rollout.first))
        above: dict[RecordSpan, int | None] = {
            bad.span: None for bad in rollout.bad_lines if not bad.records and bad.span < header
        }
        above |= {span: record.ordinal for span, record in records}
        fix = Fix("move it to the first line", tuple(reorder(conversation, sorted(above.items()))))
        yield Finding("", header.line, "The header is not the first line.", fix)
    elif lacking := [key for key in _REQUIRED_FIELDS if not isinstance(conversation.header.get(key), str)]:
        inferred = _inferred_header(conversation, header)
        edits = tuple(SetValue(header, ("payload", key), inferred[key]) for key in lacking)
        fill = Fix("add the missing fields", edits) if all(inferred[key] for key in lacking) else None
        yield Finding("", header.line, f"The header has no {', '.join(lacking)}.", fill)


def _is_parent_header(conversation: Conversation, header: RecordSpan) -> bool:
    if conversation.rollout.first_ordinal != 1 or conversation.header.get("history_base"):
        return False
    later = (conversation.read(span) for span, _ in islice(conversation.records(header), _RECORDS_SEARCHED))
    return any(
        string_at(record, "payload", "thread_id") not in (None, conversation.header.get("id")) for record in later
    )


def _recover_fields(conversation: Conversation, fragment: RecordSpan | None) -> Json:
    text = conversation.raw(fragment).decode(errors="replace") if fragment else ""
    recovered: Json = {}
    for key in _RECOVERABLE_FIELD.finditer(text.partition('"session_meta"')[2]):
        try:
            recovered.setdefault(key[1], JSON_DECODER.raw_decode(key.string, key.end())[0])
        except ValueError:
            break
    return recovered


def _inferred_header(conversation: Conversation, first: RecordSpan) -> Json:
    records = [conversation.read(span) for span, _ in islice(conversation.records(first), _RECORDS_SEARCHED)]

    def named(*path: str) -> str | None:
        return next(filter(None, (string_at(record, "payload", *path) for record in reversed(records))), None)

    return {
        "id": getattr(conversation.location, "thread_id", None) or named("thread_id"),
        "timestamp": next(filter(None, (string_at(record, "timestamp") for record in records)), ""),
        "cwd": string_at(conversation.read(conversation.rollout.context), "payload", "cwd")
        or named("thread_settings", "cwd"),
        "originator": "riffd",
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": named("thread_settings", "model_provider_id"),
        "history_mode": "paginated" if conversation.is_paginated else "legacy",
    }


def _missing(conversation: Conversation, first: RecordSpan, fragment: RecordSpan | None, recovered: Json) -> Finding:
    header = _inferred_header(conversation, first) | recovered
    ordinal = value_at(recovered, "history_base", "end_ordinal_exclusive") or 0
    has_lost_more = (
        isinstance(start := conversation.rollout.first_ordinal, int)
        and start > 1 + len(conversation.rollout.bad_lines)
        and not ordinal
    )
    if has_lost_more or not (header["id"] and header["cwd"]):
        return Finding("", 1, _TOO_LITTLE)
    numbered = ordinal if conversation.is_paginated else None
    line = record_of(header["timestamp"], numbered, "session_meta", serialise(header), {"made": "header"})
    splice = replace_in_place(conversation, fragment, [line]) if fragment else Splice(0, 0, line + b"\n")
    return Finding("", 1, f"The header is {'torn' if fragment else 'missing'}.", Fix("create a header", (splice,)))


RULE = Rule("codex-bad-header", 40, find, (Severity.BLOCKS_RESUME,), "Move the header to the first line, or create one")
