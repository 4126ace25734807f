"""The last compaction's summary is empty, is an API error, or only says that it is unavailable.

pi sends it in place of the history, so the model knows nothing of what came before. The fix makes the compaction a
record that pi ignores, which brings that history back. It is unsafe, since the session was compacted for a reason and
may no longer fit.
"""

from collections.abc import Iterator
from itertools import takewhile

from riffd.agents.pi.conversation import Conversation, kept_span, messages_in
from riffd.agents.pi.edits import make_ignored
from riffd.agents.pi.nodes import COMPACTION, FAILED, NO_SUMMARY
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    nodes, session, source = conversation.chain.nodes, conversation.session, conversation.source
    if conversation.compaction is None or not (last := nodes[conversation.compaction]).flags & NO_SUMMARY:
        return
    compactions = (node for node in reversed(nodes) if node.role is COMPACTION)
    failed = list(takewhile(lambda node: node.flags & NO_SUMMARY, compactions))
    earlier, kept = kept_span(session, source, nodes[: conversation.place[failed[-1].id]])
    hidden = messages_in(session, source, nodes[(earlier or 0) if kept is None else kept : conversation.start])
    if lost := sum(not node.flags & FAILED for node in hidden) + (earlier is not None):
        fix = Fix("undo the compaction", tuple(edit for node in failed for edit in make_ignored(node)), Risk.CARRIED_ON)
        message = f"The summary of {counted(lost, 'message')} is empty or is an error."
        yield Finding(last.id, last.line, message, fix)


RULE = Rule("pi-failed-summary", 65, find, (Severity.LOSES_HISTORY,), "Undo the compaction", (Risk.CARRIED_ON,))
