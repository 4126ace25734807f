"""A whole record is on a line that pi cannot read: it is joined to another line, or follows NUL bytes.

pi silently skips the line, and with it everything before it on the chain. The fix appends the record, byte for byte,
and leaves the line as it is. It is unsafe once the session has continued without that history, which shows in requests
that got smaller. A torn line that holds no whole record is harmless unless it breaks the chain.
"""

from collections.abc import Iterator
from itertools import groupby

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Append, Edit
from riffd.agents.pi.nodes import HIDDEN, Node
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.splices import Splice


def find(conversation: Conversation) -> Iterator[Finding]:
    for line, group in groupby(conversation.flagged(HIDDEN), lambda node: node.line):
        nodes = list(group)
        needed = [node for node in nodes if conversation.cuts_off_history(node)]
        records = counted(len(nodes), "whole record")
        risk = Risk.CARRIED_ON if any(map(conversation.continued_without, needed)) else None
        fix = Fix(f"salvage {records}", tuple(_salvage(conversation, node) for node in nodes), risk)
        message = f"pi cannot read the line, which holds {records}."
        yield Finding(nodes[0].id, line, message, fix, Severity.LOSES_HISTORY if needed else Severity.MINOR)


def _salvage(conversation: Conversation, node: Node) -> Edit:
    record = conversation.source.read(node.offset, node.size)
    if conversation.session.version > 1:
        return Append(record)
    # Version 1 has no ids, so only the record's position links it.
    return Splice(node.offset, node.size, b"\n" + record + b"\n")


RULE = Rule(
    "pi-hidden-record",
    40,
    find,
    (Severity.LOSES_HISTORY, Severity.MINOR),
    "Append the record",
    (Risk.CARRIED_ON,),
    needs_every_line=False,
    cures=UNPAIRED,
)
