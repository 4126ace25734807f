"""Finds the evidence that makes every fix of a pi session unsafe."""

from collections.abc import Iterator

from riffd.agents.pi.nodes import METADATA
from riffd.agents.pi.session import NEWEST_VERSION, Session
from riffd.base.source import Source
from riffd.transcript import formats
from riffd.transcript.formats import object_in, quoted, references_in
from riffd.transcript.issues import Hazard
from riffd.transcript.values import string_at

_ROLES = (None, "bashExecution", "system", "branchSummary", "compactionSummary")
"""The known roles of a message that riffd counts as metadata."""


def hazard_in(session: Session, source: Source) -> Hazard | None:
    if (hazard := formats.unknown_format(_format_evidence(session, source))) is not None:
        return hazard
    return formats.other_session(session.other_header_line) if session.other_header_line else None


def is_unknown_format(source: Source) -> bool:
    """This reads the whole session."""
    return any(_format_evidence(Session.of(source), source))


def _format_evidence(session: Session, source: Source) -> Iterator[str]:
    version = session.header.fields.get("version") if session.header else None
    if version is not None and not (type(version) is int and version <= NEWEST_VERSION):
        yield f"its header has the format version {quoted(version)}, and riffd knows up to {NEWEST_VERSION}"
    for node in session.nodes.values():
        if node.role is METADATA and node.type == "message":
            role = string_at(session.read(source, node), "message", "role")
            if role not in _ROLES:
                yield f"line {node.line} is a message with the unknown role {quoted(role)}"
    if not session.unknown_records:
        return
    ids = {*session.nodes, *(node.parent for node in session.nodes.values() if node.parent)}
    for span in session.unknown_records:
        record = object_in(source.read(span.offset, span.size))
        # pi passes through an entry of any type that has the usual two links, and so does riffd.
        has_usual_links = "id" in record and "parentId" in record
        if session.header is None and span.line == 1 and not has_usual_links:
            yield "its first line is an unknown kind of header"
        elif references_in(record, ids, ("id", "parentId") if has_usual_links else ()):
            yield f"line {span.line} is an unknown kind of entry that links others"
        elif not session.messages:
            yield f"line {span.line} is an unknown kind of entry, and no line is a known message"
