"""A line is not one JSON object: it is torn, joined to another, or broken by raw newlines or NUL bytes.

Clients skip such a line silently. If it held a link of the chain, they also skip everything before it. The fix joins a
record that raw control characters broke, and escapes them. It gives each other whole record a line of its own, byte for
byte, and keeps a torn fragment as the text of a `riffd-fragment` record, which clients ignore. A partial last line is
not an issue while a client may still be writing it. A whole message with only a slip in its JSON can be corrected by
hand, so setting that aside is unsafe.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from hashlib import sha256
from itertools import zip_longest

from riffd.agents.claude.breaks import BreakCause
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import FRAGMENT_TYPE, RIFFD_KEY, SALVAGED
from riffd.agents.claude.session import BadLine, LineFlaw
from riffd.base.source import Source
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.salvage import HOLE, escaped
from riffd.transcript.splices import Splice
from riffd.transcript.values import serialise

_NAME = "unreadable-line"
_KEY_BYTES = 4096
_NO_CONTENT = re.compile(r'(\{("(parentUuid|isSidechain|type)":"?[\w-]*+"?,?)*+)?')
_NEARLY_JSON = (
    "The record is whole but not valid JSON, so clients skip it. To keep it, undo any repair that linked around it, "
    "and correct it by hand."
)


def find(conversation: Conversation) -> Iterator[Finding]:
    bad_lines = [bad for bad in conversation.session.bad_lines if not bad.is_past_limits]
    if not bad_lines:
        return
    hidden = {node.line: node for node in conversation.flagged(SALVAGED)}
    numbers = [bad.line for bad in bad_lines]
    # A torn line just before a break is the one that held the missing parent.
    lost_links = {
        number
        for gap in conversation.breaks
        if gap.parent is not None
        for number in numbers[bisect_left(numbers, gap.parent.line) : bisect_left(numbers, gap.node.line + 1)]
    }
    # Once a parentless prompt has its own line, only the fragment distinguishes it from a retyped first prompt.
    parentless = {gap.node.line for gap in conversation.breaks if gap.cause is BreakCause.NULL}
    for bad in bad_lines:
        loses = bad.line in hidden or (bad.flaw is LineFlaw.TORN and bad.line in lost_links)
        carried_on = bad.line in hidden and conversation.carried_on_without(hidden[bad.line])
        message, risk = _describe(bad), Risk.CARRIED_ON if carried_on else None
        if bad.flaw is LineFlaw.TORN and any(map(_is_nearly_json, _fragments(conversation.source, bad))):
            message, risk, loses = _NEARLY_JSON, Risk.DISCARDS_CONTENT, True
        fix = Fix(_summarise(bad), (_salvage(conversation.source, bad, bad.line in parentless),), risk)
        subject = sha256(conversation.source.read(bad.offset, min(bad.size, _KEY_BYTES)).rstrip(b"\r")).hexdigest()
        yield Finding(subject, bad.line, message, fix, Severity.LOSES_HISTORY if loses else Severity.MINOR)


def _is_nearly_json(line: bytes) -> bool:
    """Return whether the line is a whole message with a small syntax error from an editor or script.

    An example is a stray quote.
    """
    line = line.strip()
    has_both_ends = line.startswith(b"{") and line.endswith(b"}") and line.count(b"{") == line.count(b"}")
    return has_both_ends and b'"message"' in line and b'"uuid"' in line and b"\0" not in line


def _fragments(source: Source, bad: BadLine) -> Iterator[bytes]:
    start = bad.offset
    for offset, size in [*bad.whole, (bad.offset + bad.size, 0)]:
        yield source.read(start, offset - start)
        start = offset + size


def _describe(bad: BadLine) -> str:
    if bad.flaw is LineFlaw.UNESCAPED:
        return "The record holds raw newlines or other control characters, so clients skip it."
    holds = f", with {counted(len(bad.whole), 'whole record')} in it" if bad.whole else ""
    return f"The line is {bad.flaw}{holds}, so clients skip it."


def _summarise(bad: BadLine) -> str:
    if bad.flaw is LineFlaw.UNESCAPED:
        return "join the record and escape what broke it"
    if bad.whole:
        return f"salvage {counted(len(bad.whole), 'whole record')}"
    return "keep any text in a record that clients ignore" if bad.flaw is LineFlaw.TORN else "remove the line"


def _salvage(source: Source, bad: BadLine, is_evidence: bool) -> Splice:
    end = bad.offset + bad.size
    ending = b"\r\n" if source.read(end - 1, 1) == b"\r" else b"\n"
    lines: list[bytes] = []
    for fragment, span in zip_longest(_fragments(source, bad), bad.whole):
        lines += _fragment_records(fragment, is_evidence)
        if span is not None:
            lines.append(escaped(source.read(*span)) if bad.flaw is LineFlaw.UNESCAPED else source.read(*span))
    return Splice(bad.offset, min(end + 1, source.size) - bad.offset, b"".join(line + ending for line in lines))


def _fragment_records(fragment: bytes, is_evidence: bool) -> Iterator[bytes]:
    for part in HOLE.split(fragment):
        text = part.decode(errors="replace").strip("\0 \t\r\ufeff")
        if (text and is_evidence) or not _NO_CONTENT.fullmatch(text):
            yield serialise({"type": FRAGMENT_TYPE, RIFFD_KEY: {"made": _NAME}, "text": text}).encode()


# A torn line shows where a break's parent was, so this rule runs after `broken-chain`.
RULE = Rule(
    _NAME,
    40,
    find,
    (Severity.LOSES_HISTORY, Severity.MINOR),
    "Join or salvage every whole record, and keep the rest as text",
    (Risk.CARRIED_ON, Risk.DISCARDS_CONTENT),
    needs_every_line=False,
    cures=UNPAIRED,
)
