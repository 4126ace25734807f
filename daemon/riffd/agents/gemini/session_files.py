"""Compares the files that hold one session id. The client resumes only one of them, and ignores the others."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from riffd.agents.gemini import layout
from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import PROMPT
from riffd.agents.gemini.log import OperationLog
from riffd.agents.gemini.reading import record_of, text_of
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.transcript.times import parse_time
from riffd.transcript.values import Json


class SessionFile(NamedTuple):
    path: str
    started: float
    updated: float


def resumed_file_of(path: str) -> str:
    """Return the file that the client loads for this file's session."""
    if not layout.files_with_same_short_id(path):
        return path
    with suppress(OSError, RiffdError), open_file(path) as file:
        files = files_of_session(Conversation(OperationLog.of(file), file, path))
        return resumed_among(files).path if files else path
    return path


def files_of_session(own: Conversation) -> list[SessionFile]:
    """Return the files that the client could resume under this file's id, in the order of their start.

    The list is empty unless another file is among them.
    """
    if own.path is None or not (paths := layout.files_with_same_short_id(own.path)):
        return []
    files = []
    for path in paths:
        with suppress(OSError, RiffdError), open_file(path) as file:
            other = Conversation(OperationLog.of(file), file)
            if other.metadata.session_id == own.metadata.session_id and _is_resumable(other):
                files.append(_session_file(path, other))
    if files and _is_resumable(own):
        files.append(_session_file(own.path, own))
    return sorted(files, key=lambda each: (each.started, each.path))


def resumed_among(files: list[SessionFile]) -> SessionFile:
    """The client takes the file that was updated last, and of equals the first by name."""
    return min(files, key=lambda each: (-each.updated, each.path))


def is_unmarked_subagent(own: Conversation) -> bool:
    """Older clients wrote a subagent's one task to a later file with its parent's session id, and with no `kind`.

    If the client resumes such a file in place of its parent's, it stands for the session until a repair joins the two.
    """
    if own.metadata.kind is not None or len(files := files_of_session(own)) < 2:
        return False
    prompts = [record for node in own.flagged(PROMPT) if (record := record_of(own.read(node)))]
    is_later = any(each.path == own.path and each.started > files[0].started for each in files)
    return is_later and resumed_among(files).path != own.path and len(prompts) == 1 and not prompts[0].is_summary


def _is_resumable(conversation: Conversation) -> bool:
    return conversation.is_readable and conversation.metadata.kind != "subagent" and bool(conversation.order)


def _session_file(path: str, conversation: Conversation) -> SessionFile:
    started, updated = map(parse_time, (conversation.metadata.start_time, conversation.metadata.last_updated))
    started, updated = started or updated, updated or started
    return SessionFile(path, started.timestamp() if started else 0, updated.timestamp() if updated else 0)


def lost_messages(earlier: Conversation, resumed: Conversation) -> list[Json]:
    """Return the messages of an earlier file that the resumed one lacks, if a prompt is lost with them.

    Nothing is lost if the resumed file starts with a summary, or repeats the prompts under new ids.
    """
    missing = [node for node in earlier.order if node.id not in resumed.log.seen]
    if not missing or ((first := record_of(resumed.read(resumed.order[0]))) and first.is_summary):
        return []
    known = {text_of(resumed.read(node)) for node in resumed.log.seen.values() if node.flags & PROMPT}
    if all(text_of(earlier.read(node)) in known for node in missing if node.flags & PROMPT):
        return []
    return [earlier.read(node) for node in missing]


def replays(files: list[SessionFile]) -> Iterator[Conversation]:
    """Yield each file's conversation, which can be read only until the next one is yielded."""
    for each in files:
        with suppress(FileNotFoundError), open_file(each.path) as file:
            yield Conversation(OperationLog.of(file), file, each.path)
