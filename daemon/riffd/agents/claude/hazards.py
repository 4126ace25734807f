"""Finds the evidence that makes every fix of a Claude Code transcript unsafe."""

from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.breaks import BreakCause
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.session import Session
from riffd.base.source import Source
from riffd.transcript import formats
from riffd.transcript.formats import NEWEST_TESTED, ClientVersion, object_in, quoted, references_in
from riffd.transcript.issues import Hazard
from riffd.transcript.salvage import escaped
from riffd.transcript.values import string_at

_TESTED = NEWEST_TESTED["claude"].version
_NODE_TYPES = frozenset({"user", "assistant", "system", "attachment", "progress"})
_KNOWN_REFERENCES = frozenset(
    {"uuid", "sourceToolAssistantUUID", "forkedFrom", "promptId", "message", "data", "toolUseResult", "riffd"}
)
"""The keys under which an ordinary record may refer to another record without being linked to it in the chain."""


def hazard_in(conversation: Conversation) -> Hazard | None:
    return formats.unknown_format(_format_evidence(conversation)) or _other_session(conversation)


def _format_evidence(conversation: Conversation) -> Iterator[str]:
    session, source = conversation.session, conversation.source
    version = _last_version(session, source)
    yield from formats.new_major_version(version, _TESTED)
    for node in session.nodes.values():
        if node.type not in _NODE_TYPES:
            yield f"line {node.line} is a linked record of the unknown type {quoted(node.type)}"
    for gap in conversation.breaks:
        if gap.cause is BreakCause.NULL and references_in(
            content.read(source, gap.node), session.nodes, _KNOWN_REFERENCES
        ):
            yield f"line {gap.node.line} links to another record by an unknown field"
    if not session.unknown_records:
        return
    is_later_series = version is not None and version.is_later_series_than(_TESTED)
    is_untested = version is None or version > _TESTED
    loose_ends = {gap.node.parent or gap.node.uuid for gap in conversation.breaks}
    for line, offset, size in session.unknown_records:
        record = object_in(escaped(source.read(offset, size)))
        kind = string_at(record, "type")
        # Metadata often refers to one message, and a tested client's metadata may refer to two. A record that is a link
        # refers to one end of a break.
        if references_in(record, loose_ends) or (is_untested and len(references_in(record, session.nodes)) > 1):
            yield f"line {line} is an unknown kind of record that links others"
        elif kind is not None and is_later_series:
            yield f"client {version} wrote the unknown record type {quoted(kind)} on line {line}"
        elif not session.messages:
            yield f"line {line} is an unknown kind of record, and no line is a known message"


def _last_version(session: Session, source: Source) -> ClientVersion | None:
    last = next((node for node in reversed(session.nodes.values()) if node.is_message), None)
    if (context := session.last_context) is not None and context[0] is last:  # This saves parsing the record again.
        return ClientVersion.parse(context[3] if isinstance(context[3], str) else None)
    return None if last is None else ClientVersion.parse(string_at(content.read(source, last), "version"))


def _other_session(conversation: Conversation) -> Hazard | None:
    """Detect a break between two session ids. A fork can have two ids too, but has no break where the id changes."""
    for gap in conversation.breaks:
        if gap.parent is not None and gap.cause is not BreakCause.CYCLE:
            ids = {string_at(content.read(conversation.source, node), "sessionId") for node in (gap.node, gap.parent)}
            if len(ids - {None}) > 1:
                return formats.other_session(gap.node.line)
    return None
