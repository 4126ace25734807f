"""A whole record is in a line that the client skips: it is joined to another, or follows NUL bytes or a torn one.

A resume silently leaves it out. The fix appends the message again and moves it to its place, unless its turn has since
been withdrawn. For a hidden rewind or removal, it appends what that was to remove. The line itself stays.
"""

from collections.abc import Iterator
from itertools import dropwhile

from riffd.agents.gemini.conversation import Conversation, CorruptLine
from riffd.agents.gemini.decoding import MODEL, PROMPT, SENT
from riffd.agents.gemini.edits import Edit, Move, Remove, Write
from riffd.agents.gemini.reading import record_of
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.records import Record
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.values import Json, string_at, value_at


def find(conversation: Conversation) -> Iterator[Finding]:
    log = conversation.log
    restored: dict[str | None, list[str]] = {}
    """The ids restored after each message so far, so that the next restored message can follow them."""
    for corrupt_line in conversation.corrupt_lines:
        edits: list[Edit] = []
        after, siblings = corrupt_line.bad.after, restored.setdefault(corrupt_line.bad.after, [])
        for value in (piece.value for piece in corrupt_line.whole):
            if (record := record_of(value)) is None:
                edits += _removal(conversation, corrupt_line, value)
            elif (node := log.seen.get(record.uuid)) is not None:
                if node.offset < corrupt_line.bad.offset and node.id in log.current and node.patched is None:
                    edits.append(Write(value))
            elif record.uuid in siblings:
                edits.append(Write(value))
            elif record.blocks and _should_restore(conversation, corrupt_line, record):
                earlier = conversation.dropped_before(corrupt_line.bad.line) if after is None else [after]
                edits += Write(value), Move([record.uuid], {*earlier, *siblings})
                siblings.append(record.uuid)
        if edits:
            records = counted(sum(not isinstance(edit, Move) for edit in edits), "record")
            severity = Severity.LOSES_HISTORY if any(isinstance(edit, Move) for edit in edits) else Severity.MINOR
            message = f"The line is not one JSON object, so the client skips {records} in it."
            yield Finding(
                str(corrupt_line.bad.offset),
                corrupt_line.bad.line,
                message,
                Fix(f"append {records}", (*edits,)),
                severity,
            )


def _should_restore(conversation: Conversation, corrupt_line: CorruptLine, record: Record) -> bool:
    """A prompt or summary is restored only if its answer remains, and any other message if its predecessor does."""
    log, after = conversation.log, corrupt_line.bad.after
    if after is not None and after not in log.current and not record.is_summary:
        return False
    later = (node for node in log.seen.values() if node.line > corrupt_line.bad.line and node.flags & (SENT | PROMPT))
    answer = next(later, None) if record.typed_text or record.is_summary else None
    return answer is None or not answer.flags & MODEL or answer.id in log.current


def _removal(conversation: Conversation, corrupt_line: CorruptLine, operation: Json) -> list[Remove]:
    earlier = [node.id for node in conversation.order if node.offset < corrupt_line.bad.offset]
    listed = value_at(operation, "$patch", "removeIds")
    if (target := string_at(operation, "$rewindTo")) is not None:
        listed = list(dropwhile(target.__ne__, earlier))
    ids = [each for each in earlier if each in listed] if isinstance(listed, list) else []
    return [Remove(ids)] if ids and not conversation.was_continued_after(corrupt_line.bad.line) else []


RULE = Rule(
    "gemini-hidden-record",
    40,
    find,
    (Severity.LOSES_HISTORY, Severity.MINOR),
    "Append the record, and move it to its place",
    restores_history=True,
    cures=UNPAIRED,
)
