"""The edits that pi's fixes consist of, and their conversion to splices.

A missing record is appended, and a wrong record is changed in place. pi would accept an appended, corrected copy too,
but its `/tree` shows everything below a repeated id twice, so a few dozen copies freeze it, and it never terminates on
a cycle.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from riffd.agents.pi.nodes import RIFFD_TYPE, Node, id_from
from riffd.agents.pi.session import Session
from riffd.base.source import Source
from riffd.transcript import jsontext
from riffd.transcript.records import RIFFD_LABEL
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, JsonPath, decode, encode, serialise, string_at

_NO_TIME = "1970-01-01T00:00:00.000Z"


class SetField(NamedTuple):
    node: Node
    path: JsonPath
    value: object


class Append(NamedTuple):
    line: bytes


class EndAt(NamedTuple):
    """Make a resume continue from this record."""

    node: Node


class EndLine(NamedTuple):
    """Append only the final newline, if the file lacks it. Every other append does this first too."""


Edit = SetField | Append | EndAt | EndLine | Splice


def make_ignored(node: Node) -> tuple[Edit, ...]:
    """Make pi ignore a message by changing its type. The record keeps its position and its content."""
    return SetField(node, ("type",), "custom"), SetField(node, ("customType",), RIFFD_TYPE)


def note(text: str) -> Json:
    return {"type": "text", "text": f"{RIFFD_LABEL} {text}]"}


def link_record(own_id: str, parent: Node | None, session: Session, source: Source) -> bytes:
    """Build a record that only links the chain. pi neither sends nor shows it."""
    dated = next((node for node in (parent, session.last) if node and session.is_current(node)), None)
    time = (dated and string_at(session.read(source, dated), "timestamp")) or _NO_TIME
    record = {"type": "custom", "customType": RIFFD_TYPE, "id": own_id, "parentId": parent and parent.id}
    return serialise({**record, "timestamp": time}).encode()


def splices_for(session: Session, source: Source, edits: Iterable[Edit]) -> list[Splice]:
    edits = list(edits)
    splices = [*(edit for edit in edits if isinstance(edit, Splice)), *_changed_lines(source, edits)]
    lines = [edit.line for edit in edits if isinstance(edit, Append)]
    ends = [edit.node for edit in edits if isinstance(edit, EndAt)]
    if lines or ends:  # A resume continues from the last line, so that line must be a child of the true leaf.
        end = ends[-1] if ends else session.last
        lines.append(link_record(_fresh_id(session, source), end, session, source))
    if lines or any(isinstance(edit, EndLine) for edit in edits):
        newline = b"" if source.read(source.size - 1, 1) == b"\n" else b"\n"
        splices.append(Splice(source.size, 0, newline + b"".join(line + b"\n" for line in lines)))
    return sorted(splices, key=lambda splice: (splice.offset, splice.size))


def _changed_lines(source: Source, edits: list[Edit]) -> Iterator[Splice]:
    texts: dict[tuple[int, int], str] = {}
    for node, path, value in (edit for edit in edits if isinstance(edit, SetField)):
        span = node.offset, node.size
        texts[span] = jsontext.set_value(texts.get(span) or decode(source.read(*span)), path, value)
    return (Splice(*span, encode(text)) for span, text in texts.items())


def _fresh_id(session: Session, source: Source) -> str:
    """Derive an unused id deterministically, so that the same bytes get the same repair on any machine."""
    fresh = id_from(f"{source.size} {session.last.id if session.last else ''}")[:8]
    while fresh in session.nodes:
        fresh = id_from(fresh)[:8]
    return fresh
