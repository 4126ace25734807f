"""What the real client recorded against the mock API, and those recordings with one fault each."""

import re
import tarfile
import time

from riffd.transcript.times import format_time, parse_time, time_at
from tests.home import FIXTURES

with tarfile.open(FIXTURES / "gemini" / "sessions.tar.xz") as _archive:
    SESSIONS = {re.split("[/.]", each.name)[1]: _archive.extractfile(each).read() for each in _archive if each.isfile()}

DAMAGED = {
    "second_client_started": "missing-header",
    "removed_while_live": "missing-header",
    "torn_header": "missing-header",
    "bom": "missing-header",
    "messages_reset": "messages-reset",
    "legacy_torn": "broken-document",
    "legacy_trailing_bytes": "broken-document",
    "rewind_to_unknown_id": "unknown-rewind",
    "prompt_starts_with_slash": "prompt-like-command",
    "glued": "hidden-record",
    "nul_before_line": "hidden-record",
    "compression_patch_torn": "unfinished-compression",
    "two_clients": "late-result",
    "late_result": "late-result",
    "orphan_result": "orphan-result",
    "empty_tool_name": "empty-tool-name",
    "null_part": "null-part",
}
BEYOND_REPAIR = ("torn_prompt", "torn_tail")
HEALTHY = [name for name in SESSIONS if name not in (*DAMAGED, *BEYOND_REPAIR)]


def dated(data, days_ago=2):
    """The client deletes a session by the dates inside it."""
    date = format_time(time_at(time.time() - days_ago * 86400)).encode()
    return re.sub(rb'("lastUpdated": ?")[^"]{24}', lambda match: match[1] + date, data)


def days_since_update(path):
    date = path.read_text().rpartition('"lastUpdated":')[2].split('"')[1]
    return (time.time() - parse_time(date).timestamp()) / 86400
