"""A session in the old `.json` format is torn, or has stray bytes around it.

The client cannot read it, so it finds no such session, and deletes the file at its next start. The fix closes the
document after its whole messages, and keeps any other text in a `riffdFragment` field, which the client ignores.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import pairwise

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.document import FRAGMENT_KEY
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Patched, Splice
from riffd.transcript.values import JSON_DECODER, decode, encode, parse, serialise

_BETWEEN_MESSAGES = re.compile(rb"\s*,\s*")


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.log.splitter is None or conversation.is_readable or conversation.live or not conversation.messages:
        return
    data = conversation.source.read(0, conversation.source.size)
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    splices = [Splice(0, start, b"")] * bool(start) + (
        _absorb_trailing_bytes(data, start) or _close_torn_document(conversation, data)
    )
    result = Patched(conversation.source, splices)
    try:
        parse(result.read(0, result.size))
        fix = Fix("close the document after its last complete message", tuple(splices))
    except (ValueError, RecursionError):
        fix = None
    yield Finding("", 1, "The file is not one JSON document, so the client deletes it at its next start.", fix)


def _fragment_field(fragments: list[bytes]) -> bytes:
    text = b"\n".join(fragments).decode(errors="replace").strip("\0 \t\r\n,{}[]")
    return b",\n  %b: %b" % (FRAGMENT_KEY, serialise(text).encode())


def _absorb_trailing_bytes(data: bytes, start: int) -> list[Splice]:
    """Return the splice for a whole document that is followed by extra bytes."""
    try:
        end = JSON_DECODER.raw_decode(text := decode(data[start:]), text.index("{"))[1]
    except (ValueError, RecursionError):
        return []
    last_value = start + len(encode(text[: end - 1].rstrip()))
    return [Splice(last_value, len(data) - last_value, _fragment_field([encode(text[end:])]) + b"\n}")]


def _close_torn_document(conversation: Conversation, data: bytes) -> list[Splice]:
    spans = sorted((node.offset, node.offset + node.size) for node in conversation.log.seen.values())
    gaps = [(a, b) for (_, a), (b, _) in pairwise(spans) if not _BETWEEN_MESSAGES.fullmatch(data, a, b)]
    kept = _fragment_field([*(data[start:end] for start, end in gaps), data[(last := spans[-1][1]) :]])
    ending = Splice(last, len(data) - last, b"\n  ]" + kept + b"\n}")
    return [*(Splice(start, end - start, b",\n    ") for start, end in gaps), ending]


RULE = Rule(
    "gemini-broken-document",
    10,
    find,
    (Severity.BLOCKS_RESUME,),
    "Close the document after its last complete message, and keep the rest as text",
    needs_every_line=False,
    restores_history=True,
)
