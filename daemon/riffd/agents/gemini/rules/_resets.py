"""Restores the messages that were dropped when an operation emptied the conversation."""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import ACKNOWLEDGES, SENT
from riffd.agents.gemini.edits import Move, Write
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Severity

SEVERITIES = (Severity.LOSES_HISTORY, Severity.BLOCKS_RESUME)
FIX = "Append the lost messages, and put them first"


def findings(conversation: Conversation, cause: str, *, by_rewind: bool) -> Iterator[Finding]:
    for reset in conversation.log.resets:
        if (reset.rewind_to is not None) != by_rewind or not (dropped := conversation.dropped_by(reset)):
            continue
        move = Move([node.id for node in dropped], conversation.dropped_before(reset.line))
        edits = (*(Write(conversation.read(node)) for node in dropped), move)
        is_compressed = any(node.line > reset.line for node in conversation.flagged(ACKNOWLEDGES))
        risk = Risk.CARRIED_ON if is_compressed or conversation.was_continued_after(reset.line) else None
        fix = Fix(f"append {counted(len(dropped), 'message')} again", edits, risk)
        severity = Severity.LOSES_HISTORY if conversation.flagged(SENT) else Severity.BLOCKS_RESUME
        message = f"{cause}, so a resume loses {counted(len(dropped), 'message')}."
        yield Finding(dropped[0].id, reset.line, message, fix, severity)
