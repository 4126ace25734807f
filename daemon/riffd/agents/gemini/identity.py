"""Finds a session's whole id and its current files, and copies a session under a new id."""

import os
import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress

from riffd.agents.gemini import layout
from riffd.agents.gemini.edits import appended
from riffd.agents.gemini.sweep import replay
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import CHUNK_BYTES, Source, chunks, lines
from riffd.transcript.splices import Patched
from riffd.transcript.values import serialise
from riffd.transcript.writer import Writer


def whole_id_of(path: str) -> str | None:
    """Return the session's whole id. For a file without a header, return the id that its repair would write."""
    with suppress(OSError, RiffdError), open_file(path) as file:
        return replay(file).metadata.session_id or layout.id_for_lost_header(path)
    return None


def latest_of(paths: Sequence[str]) -> list[str]:
    """A resume continues in a `.jsonl` copy of a `.json` file, and also creates an empty file under a later name."""
    holds = {path: _holds_messages(path) for path in paths if f"{path}l" not in paths}
    kept = [path for path in holds if holds[path] is not False] or list(holds)
    # A second file of the same minute has a number in its name.
    first = min(map(os.path.basename, kept), key=lambda name: (name[: len("session-2026-01-01T00-00")], len(name)))
    return [path for path in kept if holds[path] or os.path.basename(path) == first]


def _holds_messages(path: str) -> bool | None:
    with suppress(OSError, RiffdError), open_file(path) as file:
        return file.size > CHUNK_BYTES or bool(replay(file).messages)
    return None


def as_new_session(path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterable[bytes]]:
    session_id, conversation = session_id or str(uuid.uuid4()), replay(source)
    if layout.owner_of(path) is not None:
        raise RiffdError("a subagent's transcript cannot be resumed by itself")
    stem, _, suffix = os.path.basename(path).rpartition(layout.session_id_of(path))
    new_path = os.path.join(os.path.dirname(path), f"{stem}{session_id[: layout.SHORT_ID]}{suffix}")
    if (old_id := conversation.metadata.session_id) is None:
        header = {"sessionId": session_id, "projectHash": layout.project_hash(layout.project_at(path) or "")}
        return new_path, chunks(Patched(source, [appended(source, [header])]))
    # When it deletes a file, the client also deletes the side files of the id on its first line.
    old = re.compile(rb'("sessionId"\s*:\s*)' + re.escape(serialise(old_id).encode()))
    return new_path, (old.sub(rb"\1" + serialise(session_id).encode(), line) for _, line in lines(source))


class GeminiWriter(Writer):
    as_new_session = staticmethod(as_new_session)
