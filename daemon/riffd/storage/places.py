"""Derives a file's kind, session and conversation from its path, for any agent and for a sync tool's copies."""

import os
import re
from collections.abc import Callable, Iterable

from riffd.agents import agent_of, id_in_name
from riffd.base.errors import RiffdError
from riffd.base.text import UUID
from riffd.storage.conflict_copies import strip_copy_markers
from riffd.transcript.agent import WHOLE_IDS, FileKind, SharedFiles
from riffd.transcript.summary import NO_SUMMARY, Summary

_UNIQUE = re.compile(UUID)
_SHORTEST_ID = 8
_START_OF_A_UUID = re.compile("[0-9a-f]{8}")


def kind_of(path: str, root: str = "") -> FileKind | None:
    """`root` is a folder that the user chose, so a sync tool's markers in the path of `root` itself are ignored."""
    root = root.rstrip("/")
    original, is_spare = strip_copy_markers(path[len(root) :])
    name = path.rpartition("/")[2]
    is_riffds = name.startswith(".") and "riffd-" in name
    kind = None if is_spare or is_riffds else agent_of(root + original).layout.kind_of(root + original)
    # A conflict copy may hold turns that exist nowhere else, so it is archived with its session.
    return FileKind.SIDE_FILE if kind and root + original != path else kind


def original_of(path: str) -> str | None:
    """Return the original's path for a sync tool's copy. A trash folder is flat, so there only the name is reliable."""
    original = strip_copy_markers(path)[0]
    return None if original == path else original


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    """Return the main transcript that a subagent's transcript, a side file or a conflict copy belongs to."""
    original, is_spare = strip_copy_markers(path)
    if is_spare or original == path:
        return agent_of(path).layout.owner_of(path, summary)
    return agent_of(original).layout.owner_of(original) or (
        original if kind_of(original) is FileKind.TRANSCRIPT else None
    )


def session_id_of(path: str, summary: Summary = NO_SUMMARY) -> str:
    """Return the session's id, completing it if the file name holds only its start."""
    named, recorded = id_in_name(path), summary.session_id or ""
    if len(named) >= _SHORTEST_ID and recorded.startswith(named):
        return recorded
    return (
        whole.rpartition("/")[2]
        if agent_of(path).short_ids.has_short_id(path) and (whole := whole_id_of(path))
        else named
    )


def has_short_id(path: str) -> bool:
    """Whether the path alone does not identify the file's conversation."""
    return agent_of(path := original_of(path) or path).short_ids.has_short_id(path)


def has_random_id(path: str) -> bool:
    """Whether a short id is the start of a UUID, which two sessions rarely share, unlike a name that the user chose."""
    return _START_OF_A_UUID.fullmatch(agent_of(path).layout.session_id_of(path)) is not None


def whole_id_of(path: str) -> str | None:
    """For a file with a short id, return the whole id from its content, or else the one recorded for its path."""
    agent = agent_of(original := original_of(path) or path)
    if found := agent.short_ids.whole_id_at(path) or WHOLE_IDS.get(path):
        return found
    source = original if original != path else agent.layout.owner_of(path)
    return whole_id_of(source) if source else None


def provisional_conversation(path: str) -> str:
    """Return a placeholder conversation id for a file with a short id whose whole id is unknown."""
    agent = agent_of(path := original_of(path) or path)
    folder = "" if has_random_id(path) else os.path.basename(agent.projects.project_folder_of(path) or "")
    stem = agent.short_ids.plain_name(os.path.basename(path)).partition(".")[0]
    return f"{agent.name}:{folder}?{stem}/{agent.layout.session_id_of(path)}"


def is_unique(conversation: str) -> bool:
    """Whether a conversation id is globally unique. Any other is unique only within a folder, or is provisional."""
    session = conversation.partition(":")[2]
    return session.startswith("@") or _UNIQUE.search(session, session.rfind("/") + 1) is not None


def conversation_of(path: str, summary: Summary = NO_SUMMARY) -> str:
    """Return the id that all files and copies of a session have in common. Shared files have an id of their own."""
    agent = agent_of(original := original_of(path) or path)
    if agent.short_ids.has_short_id(original):
        return f"{agent.name}:{whole}" if (whole := whole_id_of(path)) else provisional_conversation(path)
    if (parent := agent.short_ids.parent_id_of(path := original)) is not None:
        return f"{agent.name}:{parent}"
    if isinstance(served := agent.layout.session_served_by(path), SharedFiles):
        return shared_id(agent.name, served)
    owner = agent.layout.owner_of(path, summary) or path
    if not _UNIQUE.search(session := served or agent.layout.session_id_of(owner)):
        session = f"{os.path.basename(os.path.dirname(owner))}/{session}"  # Any folder may have a `notes.jsonl`.
    return f"{agent.name}:{session}"


def shared_id(agent: str, shared: SharedFiles) -> str:
    return f"{agent} {shared.topic}:{shared.name}"


def is_main(path: str) -> bool:
    """Whether the file is a main transcript, judged by its path alone."""
    return kind_of(path) is not FileKind.SIDE_FILE and owner_of(path) is None


def is_shared(path: str) -> bool:
    return isinstance(agent_of(path).layout.session_served_by(path), SharedFiles)


def portable_name(path: str) -> tuple[str, str]:
    """Return the agent and the part of the path that survives a move. Files with equal names need not be copies."""
    return (agent := agent_of(path)).name, agent.short_ids.plain_name(agent.layout.name_of(path))


def is_same_file(one: str, other: str) -> bool:
    """Whether two paths hold copies of the same file of the same conversation."""
    return portable_name(one) == portable_name(other) and conversation_of(one) == conversation_of(other)


def project_of(path: str, summary: Summary, moved_to: str | None = None) -> str | None:
    """Return the session's working directory, preferring the one after which its project folder is named."""
    agent = agent_of(path)
    recorded = summary.project or agent.projects.project_at(path)
    known = dict.fromkeys(filter(None, (moved_to, recorded, summary.last_directory)))
    if len(known) > 1:
        name = os.path.basename(agent.projects.project_folder_of(path) or "")
        return next((each for each in known if agent.projects.project_folder_for(each) == name), moved_to or recorded)
    return moved_to or recorded


def split_place(path: str, as_linked: Callable[[str], str] = str) -> tuple[str, str]:
    """Return the file's watched folder and the name of its project folder, as the agent's `path_of` takes them."""
    folder = as_linked((agent := agent_of(path)).projects.project_folder_of(path) or "")
    return os.path.split(folder) if agent.projects.has_project_folder(path) else (folder, os.path.basename(folder))


def check_name(path: str) -> None:
    """Reject a name that is not UTF-8, which the journal, the archive and the database cannot store."""
    if not path.isprintable() and path != path.encode(errors="replace").decode():
        raise RiffdError("its name is not UTF-8, so it is left alone")


def may_be_id_of(typed: str, path: str) -> bool:
    named = (agent := agent_of(path)).layout.session_id_of(path)
    if not agent.short_ids.has_short_id(path):
        return named.startswith(typed)
    if typed[:_SHORTEST_ID] not in os.path.basename(path):  # This avoids reading the file.
        return False
    if whole_id_of(path) is not None:
        return session_id_of(path).startswith(typed)
    return named.startswith(typed) or (len(named) == _SHORTEST_ID and typed.startswith(named))


def path_named(paths: Iterable[str], wanted: str, cwd: str) -> str | None:
    as_path = os.path.realpath(os.path.join(cwd, wanted))
    found = {path for path in paths if path == as_path or (wanted and may_be_id_of(wanted, path))}
    found = {path for path in found if session_id_of(path) == wanted} or found
    if len({(conversation_of(path), session_id_of(path)) for path in found}) > 1:
        raise RiffdError(f"{wanted!r} matches {len(found)} sessions; give more of the id, or the path")
    return found.pop() if found else None
