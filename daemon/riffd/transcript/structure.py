"""Distinguishes a transcript's structure from its text, so that removing a secret does not break a session."""

import re

from riffd.base.source import Source
from riffd.transcript.agent import Agent
from riffd.transcript.splices import Splice
from riffd.transcript.values import parse

MAX_PARSED_BYTES = 16 << 20
"""A redaction parses no line or document above this size, since parsing takes several times as much memory."""

_DEPTH = 4
"""Fields that are nested deeper than this belong to a tool, and not to the transcript's structure."""
_STRUCTURAL_KEY = re.compile(r"type|role|cwd|model|timestamp|version|uuid|.*(Uuid|UUID)|id|sessionId|parentId")
_RECORD_CONTAINER_KEYS = ("payload", "messages")
_FIELD_NAME = re.compile(r"[$a-zA-Z_]+\d?[a-zA-Z_]*")
"""Matches the keys that are field names. Clients also use text as a key, such as a question for its answer."""

_CONTEXT_BYTES = 256
_IN_STRUCTURAL_VALUE = re.compile(
    rb'[{,\s]"(?:type|role|cwd|model|timestamp|version|uuid|id|\w+(?:Uuid|UUID|Id|_id))": ?"[^"\\]*\Z'
)
_UNESCAPED_QUOTE = re.compile(rb'(?<!\\)(?:\\\\)*"')


def alters_structure(agent: Agent, old: bytes, new: bytes) -> bool:
    """Whether more than text differs between two lines, or two whole documents."""
    try:
        before = parse(old)
    except (ValueError, RecursionError):
        return False
    try:
        return _differs(before, parse(new), _DEPTH, is_record=True) or _links(agent, old) != _links(agent, new)
    except ValueError:
        return True


def may_alter_structure(source: Source, splice: Splice) -> bool:
    """Judge one splice by the bytes around it, for a line that is too long to parse.

    This check cannot see how deeply a field is nested, so it also treats a tool's own `id` or `type` as structure.
    """
    start = max(0, splice.offset - _CONTEXT_BYTES)
    data = source.read(start, splice.offset - start + splice.size + _CONTEXT_BYTES)
    first, last = splice.offset - start, splice.offset - start + splice.size
    if _IN_STRUCTURAL_VALUE.search(data, 0, first) or _UNESCAPED_QUOTE.search(data, first, last):
        return True
    opening, closing = data.rfind(b'"', 0, first), data.find(b'":', last)
    return opening >= 0 and closing >= 0 and bool(_FIELD_NAME.fullmatch(data[opening + 1 : closing].decode("latin-1")))


def _differs(old: object, new: object, depth: int, *, is_record: bool) -> bool:
    if is_record and isinstance(old, list) and isinstance(new, list):
        return any(_differs(*pair, depth, is_record=True) for pair in zip(old, new, strict=False))
    if not (depth and isinstance(old, dict)):
        return False
    if not isinstance(new, dict) or len(old) != len(new):
        return True
    return any(
        (name != new_name and _FIELD_NAME.fullmatch(name))
        or (is_record and value != new_value and _STRUCTURAL_KEY.fullmatch(name))
        or _differs(value, new_value, depth - 1, is_record=name in _RECORD_CONTAINER_KEYS)
        for (name, value), (new_name, new_value) in zip(old.items(), new.items(), strict=True)
    )


def _links(agent: Agent, line: bytes) -> object:
    if (record := agent.records.read_record(line)) is None:
        return None
    calls = [*((call.id, call.name) for call in record.calls), *(result.call_id for result in record.results)]
    return record.parent, record.role, record.model, record.directory, calls
