"""The transcript once held messages and now holds none.

The client then finds no conversation to resume. The evidence is an archived version, the session's subagent
folder, or a `last-prompt` record that names a message. `riffd restore` brings back what the archive holds.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    session = conversation.session
    names_a_message = session.leaf_hint is not None and not session.nodes and not conversation.live
    if not session.messages and (conversation.past.held_messages or names_a_message):
        yield Finding("", 1, "The transcript held messages and has been emptied. Try `riffd restore --force`.")


RULE = Rule("emptied-transcript", 270, find, (Severity.LOSES_HISTORY,))
