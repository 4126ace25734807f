"""The first line is not the session's header, because the header is torn, missing or preceded by other data.

pi then cannot find the session, `pi -c` silently starts another, and `pi --session PATH` empties the file in pi 0.73. A
file loses its header when it is deleted under a running pi, which keeps appending. The fix puts the header first. A new
one takes its id and time from what is left of the old one or from the file's name, and its working directory from the
project's folder. If that cannot be told, pi uses the one that it is started in.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.session import NEWEST_VERSION, HeaderLine
from riffd.base.source import Source
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, parse, serialise

_HEAD_BYTES = 8192
_FIELDS = ("id", "timestamp", "cwd", "parentSession")
_TORN = re.compile(rb'\W*type":\s*"session"(?:(?!"type":).)*')
_PADDING = re.compile(rb"(?:\xef\xbb\xbf|[\s\0])*")


def find(conversation: Conversation) -> Iterator[Finding]:
    header, source = conversation.session.header, conversation.source
    if header is None:
        known = {**conversation.header_hints(), **_fields_of_torn_header(source)}
        fields = {"type": "session", "version": NEWEST_VERSION, **{key: known[key] for key in _FIELDS if key in known}}
        fix = Fix("write a header", (Splice(0, 0, f"{serialise(fields)}\n".encode()),)) if "id" in known else None
        yield Finding("", 1, "The session has no header, so pi cannot find it, and may empty it.", fix)
    elif header.offset or header.is_hidden:
        message = "The header does not have the first line to itself, so pi may not find the session."
        yield Finding(
            "",
            header.line,
            message,
            Fix("put the header first, on a line of its own", _move_to_first_line(source, header)),
        )


def _fields_of_torn_header(source: Source) -> Json:
    torn, found = _TORN.match(source.read(0, _HEAD_BYTES)), {}
    for key in _FIELDS:
        if torn and (match := re.search(rb'"%s":\s*("(?:[^"\\]|\\.)*")' % key.encode(), torn[0])):
            with suppress(ValueError):
                found[key] = parse(match[1])
    return found


def _move_to_first_line(source: Source, header: HeaderLine) -> tuple[Splice, ...]:
    text, end = source.read(header.offset, header.size), header.offset + header.size
    if header.offset > _HEAD_BYTES or not _PADDING.fullmatch(source.read(0, header.offset)):
        return Splice(0, 0, text + b"\n"), Splice(header.offset, header.size, b"")
    return (Splice(0, end, text if source.read(end, 2).startswith((b"\n", b"\r\n")) else text + b"\n"),)


RULE = Rule("pi-unreadable-header", 10, find, (Severity.BLOCKS_RESUME,), "Put a header first", needs_every_line=False)
