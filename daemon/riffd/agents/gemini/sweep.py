"""Predicts what the client's cleanup deletes at each start, and protects a session from it."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from riffd.agents.gemini import layout
from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import PROMPT, SENT
from riffd.agents.gemini.edits import appended
from riffd.agents.gemini.log import OperationLog
from riffd.agents.gemini.session_files import files_of_session, resumed_among
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source
from riffd.transcript.external import ExternalEdit
from riffd.transcript.splices import Splice
from riffd.transcript.times import DAY_SECONDS, format_time, parse_time, time_at
from riffd.transcript.values import Json, parse, value_at
from riffd.transcript.writer import Relocation

_UNITS = {"h": 3600, "d": DAY_SECONDS, "w": 7 * DAY_SECONDS, "m": 30 * DAY_SECONDS}
_DEFAULT_SECONDS = 30 * DAY_SECONDS
_WRITE_DELAY_SECONDS = 60
"""How far a file's mtime may be behind or ahead of its `lastUpdated` in ordinary use."""
_COMMENT = re.compile(rb'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_DATE = re.compile(rb'"lastUpdated"\s*:\s*"([^"]*)"')


def replay(source: Source) -> Conversation:
    return Conversation(OperationLog.of(source), source)


def retention_seconds(watched: str) -> float:
    return min(map(_seconds_of, _retentions(watched)))


def _retentions(watched: str) -> list[Json]:
    """Return every retention setting that may apply.

    A session can be moved, and the client ignores the settings of an untrusted project.
    """
    users, *projects = map(_retention_in, layout.settings_files(watched))
    return [users | own for own in ({}, *projects)]


def _retention_in(path: str) -> Json:
    try:
        settings = parse(_COMMENT.sub(rb"\1", Path(path).read_bytes()))
    except (OSError, ValueError, RecursionError):
        return {}
    return retention if isinstance(retention := value_at(settings, "general", "sessionRetention"), dict) else {}


def _seconds_of(retention: Json) -> float:
    if retention.get("enabled") is False:
        return float("inf")
    age = re.fullmatch(r"([1-9]\d{0,5})([hdwm])", str(value_at(retention, "maxAge")))
    return int(age[1]) * _UNITS[age[2]] if age else _DEFAULT_SECONDS


def refresh_expiry(source: Source, at: float, watched: str) -> list[Splice]:
    """Refresh `lastUpdated`, by which the cleanup judges age. A session that has a day left is not changed.

    Under `maxCount` the cleanup keeps only the newest sessions, so this one must also rank where `at` puts it.
    """
    conversation, retentions = replay(source), _retentions(watched)
    retention = min(map(_seconds_of, retentions))
    oldest_safe = min(at, time.time() - retention + min(DAY_SECONDS, retention / 4))
    if any(each.get("maxCount") and each.get("enabled") is not False for each in retentions):
        oldest_safe = max(oldest_safe, at - _WRITE_DELAY_SECONDS)
    updated = parse_time(conversation.metadata.last_updated)
    if updated is None or updated.timestamp() >= oldest_safe:
        return []
    date = format_time(time_at(at))
    if conversation.log.splitter is None:
        return [appended(source, [{"$set": {"lastUpdated": date}}])]
    match = _DATE.search(source.read(0, source.size))
    return [Splice(match.start(1), len(match[1]), date.encode())] if match else []


def twins_of(path: str, own: Conversation) -> list[str]:
    """Return the files with the same short id that the client will delete first, and that hold no other messages."""

    def is_redundant(other: str) -> bool:
        with suppress(OSError, RiffdError), open_file(other) as file:
            twin = replay(file)
            messages = [node.id for node in twin.log.seen.values() if node.flags & (SENT | PROMPT)]
            if not messages:
                return not any(b'"content"' in file.read(bad.offset, bad.size) for bad in twin.log.bad_lines)
            if not all(each in own.log.seen for each in messages):
                return False
            if f"{other}l" == path:
                return True
            files = files_of_session(own)
            return any(each.path == other for each in files) and resumed_among(files).path == path
        return False

    return list(filter(is_redundant, layout.files_with_same_short_id(path)))


def twin_renames(path: str, source: Source) -> list[ExternalEdit]:
    def free_name(twin: str) -> str:
        names = (f"{twin}{f'.{n}' if n else ''}.bak" for n in count())
        return os.path.basename(next(name for name in names if not os.path.lexists(name)))

    twins = twins_of(path, Conversation(OperationLog.of(source), source, path))
    return [ExternalEdit("the name of its twin", os.path.basename(twin), free_name(twin)) for twin in twins]


def rename(path: str, edits: Sequence[ExternalEdit]) -> None:
    folder = os.path.dirname(path)
    for edit in edits:
        old, new = (os.path.join(folder, os.path.basename(name or "")) for name in (edit.before, edit.after))
        if os.path.isfile(old) and not os.path.lexists(new):
            os.rename(old, new)
            durable.flush(folder)


class GeminiRelocation(Relocation):
    refresh_expiry = staticmethod(refresh_expiry)
    retention_seconds = staticmethod(retention_seconds)
