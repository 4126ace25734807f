"""Reasoning has plain `content`, an id without ciphertext, or ciphertext that the API cannot decrypt.

Other providers write these, and OpenAI's API refuses them. The fix moves the plain text into the summary, and removes
an id and ciphertext that are of no use. Ciphertext that looks like OpenAI's counts only once the API has refused it,
and removing that is unsafe: it may be readable again later, or from the account that it was made for.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation, Item
from riffd.agents.codex.decoding import BAD_CIPHERTEXT, PLAIN_REASONING
from riffd.agents.codex.edits import SetValue, set_field
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity

_UNVERIFIED = re.compile(r"encrypted[ _]content", re.IGNORECASE)
_ERROR = re.compile(rf"{_UNVERIFIED.pattern}|\]\.content|not persisted|\brs_\w+. not found", re.IGNORECASE)


def find(conversation: Conversation) -> Iterator[Finding]:
    flagged = conversation.flagged(PLAIN_REASONING | BAD_CIPHERTEXT)
    for item in flagged:
        if item.kind == "reasoning":
            fix = Fix("keep it as a summary", tuple(_edits(conversation, item, bool(item.flaws & BAD_CIPHERTEXT))))
            yield Finding(item.subject, item.span.line, "The reasoning is in a form that the API refuses.", fix)
    refusal = conversation.refusal
    if flagged or not refusal or refusal.is_cured or not _UNVERIFIED.search(refusal.text) or "cmp_" in refusal.text:
        return
    if sealed := [item for item in conversation.items if item.kind == "reasoning" and item.is_sealed]:
        edits = tuple(edit for item in sealed for edit in _edits(conversation, item, True))
        fix = Fix(f"keep only the summary of {counted(len(sealed), 'reasoning item')}", edits, Risk.DISCARDS_CONTENT)
        yield Finding("", sealed[0].span.line, "The API could not decrypt the reasoning.", fix)


def _edits(conversation: Conversation, item: Item, is_unreadable: bool) -> Iterator[SetValue]:
    reasoning = conversation.content(item)
    if item.flaws & PLAIN_REASONING:
        thoughts = [{"type": "summary_text", "text": part.get("text", "")} for part in reasoning["content"]]
        yield set_field(item, "summary", [*(reasoning.get("summary") or ()), *thoughts])
        yield set_field(item, "content", None)
    if is_unreadable:
        yield from (set_field(item, key, None) for key in ("id", "encrypted_content") if key in reasoning)


RULE = Rule(
    "codex-foreign-reasoning",
    125,
    find,
    (Severity.BLOCKS_RESUME,),
    "Keep it as a summary",
    (Risk.DISCARDS_CONTENT,),
    cures=_ERROR,
)
