"""Rewrites a rollout for a copy or an undo, so that the client can load the result."""

import os
import re
from collections.abc import Iterator
from uuid import uuid4

from riffd.agents.codex.reading import read_record
from riffd.base.source import Source, lines
from riffd.transcript.splices import Patched, Splice
from riffd.transcript.writer import Writer

_NAME = re.compile(r"rollout-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-")
_HEADER = re.compile(rb'"type"\s*:\s*"session_meta"')
_ID = re.compile(rb'"id"\s*:\s*"([\w-]+)"')
_TURN_END = re.compile(rb'"type"\s*:\s*"task_complete"')


def as_new_session(path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterator[bytes]]:
    session_id = session_id or str(uuid4())
    folder, name = os.path.split(path)
    start = named[0] if (named := _NAME.match(name)) else "rollout-1970-01-01T00-00-00-"
    return os.path.join(folder, f"{start}{session_id}.jsonl"), _with_id(source, session_id.encode())


def _with_id(source: Source, new: bytes) -> Iterator[bytes]:
    """Replace the thread's id. A revert's header also has that id in `history_base`, where it must not change."""
    own = None
    for _, line in lines(source):
        if own is None and _HEADER.search(line) and (old := _ID.search(line)):
            own = re.compile(rb'("(?:thread_id|session_id)"\s*:\s*")%s"' % old[1])
            yield re.sub(rb'("(?:id|session_id)"\s*:\s*")%s"' % old[1], rb'\g<1>%s"' % new, line)
        else:
            yield own.sub(rb'\g<1>%s"' % new, line) if own else line


def only_branch(source: Source, leaf: str) -> Source:
    """A rollout has only one branch. If `leaf` is given, the result ends with the turn that contains that answer."""
    is_found = False
    for offset, line in lines(source) if leaf else ():
        if is_found and _TURN_END.search(line):
            return Patched(source, [Splice(end := offset + len(line), source.size - end, b"")])
        is_found = is_found or ((record := read_record(line)) is not None and record.uuid == leaf)
    return source


def keep_later_turns(repaired: Patched, current: Source) -> list[Splice]:
    """Replace the bytes that the repair added with spaces, so that later turns keep their offsets."""
    original = repaired.base
    added = repaired.size - original.size - (original.read(original.size - 1, 1) != b"\n")
    is_paginated = b'"ordinal":' in current.read(repaired.size, 100)
    return [Splice(repaired.size, 0, b"\n".rjust(added))] if added > 0 and is_paginated else []


class CodexWriter(Writer):
    keep_later_turns = staticmethod(keep_later_turns)
    only_branch = staticmethod(only_branch)
    as_new_session = staticmethod(as_new_session)
