"""Finds the evidence that makes every fix of a Codex rollout unsafe."""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.rollout import Rollout
from riffd.base.source import Source
from riffd.transcript import formats
from riffd.transcript.formats import NEWEST_TESTED, ClientVersion, object_in, quoted
from riffd.transcript.issues import Hazard
from riffd.transcript.values import string_at

_TESTED = NEWEST_TESTED["codex"].version
_HISTORY_MODES = (None, "legacy", "paginated")
_BASE_KEYS = {"thread_id", "end_ordinal_exclusive", "end_byte_offset"}
_NAMES_A_FORMAT = re.compile(r"(\w+_)?(format|schema)(_version)?|((rollout|history)_)?version")


def hazard_in(conversation: Conversation) -> Hazard | None:
    return formats.unknown_format(_format_evidence(conversation)) or _other_session(conversation)


def is_unknown_format(source: Source) -> bool:
    """This function reads the whole rollout."""
    return any(_format_evidence(Conversation(Rollout.of(source), source)))


def _format_evidence(conversation: Conversation) -> Iterator[str]:
    rollout, header = conversation.rollout, conversation.header
    if rollout.is_first_format:
        yield "it is in the format of Codex's first versions"
    if (mode := header.get("history_mode")) not in _HISTORY_MODES:
        yield f"its header has the unknown `history_mode` {quoted(mode)}"
    if (base := header.get("history_base")) is not None and not (isinstance(base, dict) and base.keys() <= _BASE_KEYS):
        yield "its header has an unknown kind of `history_base`"
    yield from (f"its header has the unknown field {quoted(key)}" for key in header if _NAMES_A_FORMAT.fullmatch(key))
    if not header and _starts_with_unknown_record(conversation):
        yield "its first line is an unknown kind of header"
    version = ClientVersion.parse(string_at(header, "cli_version"))
    yield from formats.new_major_version(version, _TESTED)
    # The tested clients skip unknown types. A later client knows the types that it wrote, and may act on them.
    for kind, line in rollout.unknown_types.items():
        if version is not None and version.is_later_series_than(_TESTED):
            yield f"client {version} wrote the unknown type {quoted(kind)} on line {line}"
        elif not rollout.message_ids:
            yield f"line {line} has the unknown type {quoted(kind)}, and no line is a known message"


def _starts_with_unknown_record(conversation: Conversation) -> bool:
    """If the header was merely lost, the first line is a known record or a fragment instead."""
    rollout = conversation.rollout
    if 1 in rollout.unknown_types.values():
        return True
    first = next((bad for bad in rollout.bad_lines[:1] if bad.span.line == 1 and not bad.records), None)
    return first is not None and bool(object_in(conversation.raw(first.span)))


def _other_session(conversation: Conversation) -> Hazard | None:
    """Detect a header from an unrelated session.

    Subagents and legacy forks copy their ancestors' headers, but the first copies come before any message.
    """
    rollout = conversation.rollout
    if len(rollout.headers) == rollout.leading_headers:
        return None
    own = {conversation.location.thread_id} if conversation.location else set()
    for span in rollout.headers[: rollout.leading_headers]:
        header = conversation.read(span)
        own |= {string_at(header, "payload", key) for key in ("id", "forked_from_id", "parent_thread_id")}
    for span in rollout.headers[rollout.leading_headers :]:
        thread = string_at(conversation.read(span), "payload", "id")
        if thread not in own and any(own):
            return formats.other_session(span.line)
        own.add(thread)
    return None
