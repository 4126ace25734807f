"""The transcript once held messages and now holds none.

The client then finds no conversation to resume. The evidence is an archived version or, for Claude Code, the
session's subagent folder or a `last-prompt` record that names a message. `riffd restore` brings back what the
archive holds.
"""

from collections.abc import Iterator

from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.rules import HasExtent


def find(conversation: HasExtent) -> Iterator[Finding]:
    extent = conversation.extent
    if not extent.messages and (extent.past.held_messages or extent.names_a_message):
        yield Finding("", 1, "The transcript held messages and has been emptied. Try `riffd restore --force`.")


RULE = Rule("emptied-transcript", 270, find, (Severity.LOSES_HISTORY,))
