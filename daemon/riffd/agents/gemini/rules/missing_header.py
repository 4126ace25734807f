"""No readable line gives the session's id and project.

The header is torn or follows a byte order mark, or the file was deleted under a running client, which continued in a
new one. A second client does that to one that has had no prompt yet. The client finds no such session, and deletes the
file at its next start. The fix appends a header. Its id is what is left of the old one, or the one in the project's
`logs.json`, or else a new one that starts as the file's name ends.
"""

from collections.abc import Iterator

from riffd.agents.gemini import layout
from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.edits import Write
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import string_at


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.log.splitter is not None or conversation.is_readable or not conversation.messages:
        return
    known, path, fix = conversation.metadata, conversation.path, None
    if session_id := known.session_id or (path and layout.id_for_lost_header(path)):
        first = conversation.read(next(iter(conversation.log.seen.values())))
        # `lastUpdated` is left out, since it would override the later dates.
        header = {
            "sessionId": session_id,
            "projectHash": known.project_hash or layout.project_hash((path and layout.project_at(path)) or ""),
            "startTime": known.start_time or string_at(first, "timestamp"),
            "kind": known.kind or ("subagent" if path and layout.parent_id_of(path) else "main"),
        }
        fix = Fix("append a header", (Write(header),))
    yield Finding("", 1, "The file has no readable header, so the client deletes it at its next start.", fix)


RULE = Rule("gemini-missing-header", 20, find, (Severity.BLOCKS_RESUME,), "Append a header", needs_every_line=False)
