"""The transcript has lost messages that the archive still holds.

Something cut it short, or put an older copy in its place. A resume works, without those turns. riffd cannot know
whether that was meant, so it only reports this. `riffd export --version N` shows the fuller version, and
`riffd restore --version N --force` puts it back. The client itself removes at most one unfinished response.
"""

from collections.abc import Iterator

from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.rules import HasExtent


def find(conversation: HasExtent) -> Iterator[Finding]:
    past = conversation.extent.past
    if past.lost_messages and conversation.extent.messages:
        message = (
            f"The archive holds {counted(past.lost_messages, 'message')} that the transcript has lost. "
            f"`riffd restore --version {past.version} --force` brings that version back."
        )
        yield Finding(str(past.version), 1, message)


RULE = Rule("shortened-transcript", 280, find, (Severity.LOSES_HISTORY,))
