"""Detects a file that is not a Claude Code transcript, and describes what it is instead."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from riffd.agents.claude.decoding import FRAGMENT_TYPE, HAS_CONTENT, METADATA_TYPES
from riffd.agents.claude.session import BadLine, Session
from riffd.base.source import Source, lines
from riffd.transcript.salvage import escaped
from riffd.transcript.values import parse, string_at

_HEAD_BYTES = 4096
_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|\{\0.\0|\0\{\0.", re.DOTALL)
# This also matches an array with one record per line, in which only the last record's line is valid JSON.
_PRETTY_PRINTED = re.compile(rb'\s*(\{[ \t\r]*\n\s*"|\[\s*\{)')
_OWN_FIRST_LINE = re.compile(rb'\s*[^\n]*"(parentUuid|sessionId|leafUuid|messageId|riffd)"\s*:')
_RECORD_STARTS = (b'{"parentUuid":', *(f'{{"type":"{kind}",'.encode() for kind in METADATA_TYPES))
_OTHER_AGENTS = {
    "Codex": re.compile(rb'"type"\s*:\s*"(session_meta|response_item|event_msg|turn_context)"'),
    "pi or OpenClaw": re.compile(rb'"type"\s*:\s*"session"|"parentId"\s*:'),
    "Gemini CLI": re.compile(rb'"projectHash"\s*:'),
}


def foreign_reason(session: Session, source: Source) -> str | None:
    """Return the reason to leave the file alone, or None for a transcript. An empty file counts as a transcript."""
    is_proven = _is_conversation(session, source) or _has_only_client_lines(session, source)
    if is_proven and not session.bad_lines:
        return None
    head = source.read(0, _HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    if _UTF_16.match(head):
        return "it is encoded as UTF-16; save it as UTF-8"
    if _PRETTY_PRINTED.match(head) and 2 * len(session.bad_lines) >= len(session.nodes):
        return "it is pretty-printed JSON or a JSON array; a transcript has one record a line (try `jq -c`)"
    if is_proven or not session.lines or not head.strip() or _is_only_past_limits(session):
        return None
    if not head.strip(b"\0"):
        return "it is filled with NUL bytes, as after a power cut; `riffd restore` may bring it back"
    for agent, signature in _OTHER_AGENTS.items():
        if signature.search(head):
            return f"it is a {agent} transcript, but is not named or placed as that agent would"
    if session.metadata or len(session.nodes) > session.strays or any(n.parent for n in session.nodes.values()):
        return "too little of it is Claude Code records"
    return "it holds no Claude Code record"


def _is_only_past_limits(session: Session) -> bool:
    """Return whether every bad line is too long or too deeply nested. Such a line is reported but has no fix."""
    return not (session.strays or session.has_bom) and {bad.is_past_limits for bad in session.bad_lines} == {True}


def _is_conversation(session: Session, source: Source) -> bool:
    """Return whether a message has its parent in the file, and the file starts like a transcript or is mostly one."""
    nodes = session.nodes
    if not any(n.flags & HAS_CONTENT and n.parent in nodes and n.parent != n.uuid for n in nodes.values()):
        return False
    is_mostly_records = len(nodes) >= session.strays + sum(not bad.whole for bad in session.bad_lines)
    return is_mostly_records or _OWN_FIRST_LINE.match(source.read(0, _HEAD_BYTES)) is not None


def _has_only_client_lines(session: Session, source: Source) -> bool:
    """Return whether the client wrote every line. Without a conversation, nothing else identifies a transcript."""
    if not (session.nodes or session.metadata) or not all(_is_damaged_record(source, bad) for bad in session.bad_lines):
        return False
    known = unknown = 0
    for text in _objects(session, source):
        record = parse(text)
        kind = string_at(record, "type")
        is_node = kind is not None and "uuid" in record and "parentUuid" in record
        if (is_node or kind in METADATA_TYPES) and _has_client_id_field(record):
            known += 1
        elif kind and string_at(record, "sessionId"):
            unknown += 1
        elif kind != FRAGMENT_TYPE:
            return False
    return known >= max(unknown, 1)


def _has_client_id_field(record: object) -> bool:
    return any(string_at(record, key) for key in ("sessionId", "leafUuid", "messageId"))


def _objects(session: Session, source: Source) -> Iterator[bytes]:
    bad_lines = session.bad_lines
    yield from (escaped(source.read(*span)) for bad in bad_lines for span in bad.whole)
    for offset, line in islice(lines(source, len(codecs.BOM_UTF8) * session.has_bom), session.lines):
        index = bisect_right(bad_lines, offset, key=lambda bad: bad.offset)
        if line.strip() and not (index and offset <= bad_lines[index - 1].offset + bad_lines[index - 1].size):
            yield line


def _is_damaged_record(source: Source, bad: BadLine) -> bool:
    start = source.read(bad.offset, min(bad.size, 64)).strip(b"\0\r").replace(b" ", b"")
    return bool(bad.whole) or any(start.startswith(known) or known.startswith(start) for known in _RECORD_STARTS)
