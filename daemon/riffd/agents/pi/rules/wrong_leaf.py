"""The last line is not the end of the conversation, and pi resumes from it.

Either it has no id, so that all history is lost, or it is a name given in a second client that had not seen the latest
turns, which hides those. The fix appends a record that links to the real end. The name stays. For a name it is unsafe,
since a user who goes back with `/tree`, names the session and quits leaves the same file.
"""

from collections.abc import Iterator

from riffd.agents.pi.branches import chain_after_fork, is_hidden_by_rename, side_branches
from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import EndAt
from riffd.agents.pi.nodes import METADATA
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity

_SUMMARY = "append a record that links to the real end of the conversation"


def find(conversation: Conversation) -> Iterator[Finding]:
    session, latest = conversation.session, next(side_branches(conversation), None)
    if session.trailing_line_without_id and session.last and session.messages:
        message = "The last line has no id, so pi loses the history."
        yield Finding(
            session.last.id, session.trailing_line_without_id.line, message, Fix(_SUMMARY, (EndAt(session.last),))
        )
    after = chain_after_fork(conversation, latest) if latest and is_hidden_by_rename(conversation, latest) else []
    if latest and after and all(node.role is METADATA for node in after):
        hidden = counted(len(latest.messages), "message")
        message = f"The session was named from an earlier turn, so pi leaves out {hidden} after that."
        fix = Fix(_SUMMARY, (EndAt(latest.nodes[-1]),), Risk.MAY_BE_REWIND)
        yield Finding(f"name {after[0].id}", after[0].line, message, fix)


RULE = Rule(
    "pi-wrong-leaf",
    30,
    find,
    (Severity.LOSES_HISTORY,),
    "Append a record that links to the real end of the conversation",
    (Risk.MAY_BE_REWIND,),
)
