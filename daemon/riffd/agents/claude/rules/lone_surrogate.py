"""A message holds half of a UTF-16 surrogate pair, usually where output was cut inside an emoji.

That is not valid Unicode, and the API refuses every request from an older client. The fix puts U+FFFD in its
place, as the current client does when it loads the file. Inside signed thinking that voids the signature.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import LONE_SURROGATE, SENT_FIELDS
from riffd.agents.claude.edits import SetValue
from riffd.base.text import SURROGATE, encodable
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import JsonPath, has_lone_surrogate

_ERROR = re.compile(r"surrogate|not valid JSON")


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.flagged(LONE_SURROGATE):
        record = conversation.read(node)
        edits = tuple(
            SetValue(node, *change) for key in SENT_FIELDS for change in _replacements(record.get(key), (key,))
        )
        in_signed = any(block.get("signature") and has_lone_surrogate(block) for block in content.blocks(record))
        fix = Fix("replace it with U+FFFD", edits, Risk.INVALIDATES_THINKING if in_signed else None)
        yield Finding(node.uuid, node.line, "The record holds a lone surrogate, which the API refuses.", fix)


def _replacements(value: object, path: JsonPath) -> Iterator[tuple[JsonPath, object]]:
    if isinstance(value, str) and SURROGATE.search(value):
        yield path, encodable(value)
    elif isinstance(value, dict) and any(SURROGATE.search(key) for key in value):
        renamed = {encodable(key): item for key, item in value.items()}
        yield path, renamed
        yield from _replacements(renamed, path)
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _replacements(item, (*path, step))


RULE = Rule(
    "lone-surrogate",
    180,
    find,
    (Severity.BLOCKS_RESUME,),
    "Replace it with U+FFFD",
    (Risk.INVALIDATES_THINKING,),
    cures=_ERROR,
)
