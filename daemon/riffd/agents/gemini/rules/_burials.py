"""Brings back the messages that an operation buried."""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import ACKNOWLEDGES, SENT
from riffd.agents.gemini.edits import Move, Write
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Severity

SEVERITIES = (Severity.LOSES_HISTORY, Severity.BLOCKS_RESUME)
FIX = "Append the buried messages, and put them first"


def findings(conversation: Conversation, cause: str, *, by_rewind: bool) -> Iterator[Finding]:
    for burial in conversation.log.burials:
        if (burial.rewind_to is not None) != by_rewind or not (buried := conversation.buried_by(burial)):
            continue
        move = Move([node.id for node in buried], conversation.buried_before(burial.line))
        edits = (*(Write(conversation.read(node)) for node in buried), move)
        is_compressed = any(node.line > burial.line for node in conversation.flagged(ACKNOWLEDGES))
        risk = Risk.CARRIED_ON if is_compressed or conversation.has_carried_on(burial.line) else None
        fix = Fix(f"append {counted(len(buried), 'message')} again", edits, risk)
        severity = Severity.LOSES_HISTORY if conversation.flagged(SENT) else Severity.BLOCKS_RESUME
        message = f"{cause}, so a resume loses {counted(len(buried), 'message')}."
        yield Finding(buried[0].id, burial.line, message, fix, severity)
