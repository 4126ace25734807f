"""A record was appended again, under the same uuid and with the same parent and content.

Clients keep one copy, but the file grows with each replay. The fix removes the later line. A later line with other
content or another parent replaces the earlier one, and is not an issue.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import SALVAGED
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json

# The client sets these fields afresh when it writes a record again.
_CONTEXT_FIELDS = frozenset({"sessionId", "version", "cwd", "gitBranch", "slug", "entrypoint", "userType", "promptId"})


def find(conversation: Conversation) -> Iterator[Finding]:
    for earlier, later in conversation.session.replaced:
        if earlier.parent != later.parent or earlier.flags & SALVAGED:
            continue
        if _without_context(conversation.read(earlier)) == _without_context(conversation.read(later)):
            removal = Splice(later.offset, min(later.size + 1, conversation.source.size - later.offset), b"")
            message = f"The record on line {earlier.line} is stored again."
            yield Finding(later.uuid, later.line, message, Fix("remove the copy", (removal,)))


def _without_context(record: Json) -> Json:
    return {key: value for key, value in record.items() if key not in _CONTEXT_FIELDS}


RULE = Rule("repeated-record", 20, find, (Severity.MINOR,), "Remove the later copy")
