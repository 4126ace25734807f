"""A text part has the other role's type, or an image's `image_url` is neither a URL nor image data.

The API refuses every request that holds it. The fix corrects the type, and turns such an image into its text. Where
that is long, a note takes its place, which is unsafe.
"""

import re
from collections.abc import Iterator

import msgspec

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import BAD_IMAGE, BAD_PART, Part, flaws_of_part
from riffd.agents.codex.edits import SetValue
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import serialise

_LONGEST_KEPT = 2000
_NOTE = "[riffd: an image that the API refuses was here.]"


def find(conversation: Conversation) -> Iterator[Finding]:
    for item in conversation.flagged(BAD_PART | BAD_IMAGE):
        key, kind = (
            "content" if item.kind == "message" else "output",
            "output_text" if item.role == "assistant" else "input_text",
        )
        edits, risk = [], None
        for index, part in enumerate(conversation.content(item)[key]):
            flaw = flaws_of_part(msgspec.json.decode(serialise({**part, "text": None}), type=Part), item.role)
            if flaw == BAD_PART:
                edits.append(SetValue(item.span, (*item.path, key, index, "type"), kind))
            elif flaw == BAD_IMAGE:
                if len(text := str(part.get("image_url") or "[image]")) > _LONGEST_KEPT:
                    text, risk = _NOTE, Risk.DISCARDS_CONTENT
                edits.append(SetValue(item.span, (*item.path, key, index), {"type": kind, "text": text}))
        message = "An image has no valid URL." if item.flaws & BAD_IMAGE else "A text part has the other role's type."
        yield Finding(
            item.subject, item.span.line, message, Fix("convert it to a text part of this role", tuple(edits), risk)
        )


_ERROR = re.compile(r"image_url|(input|output)_text")
RULE = Rule(
    "codex-invalid-part",
    220,
    find,
    (Severity.BLOCKS_RESUME,),
    "Convert it to a text part",
    (Risk.DISCARDS_CONTENT,),
    cures=_ERROR,
)
