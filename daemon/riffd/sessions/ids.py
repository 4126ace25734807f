"""Matches what the user typed with a file whose name may hold only the start of its session's id."""

import os
from collections.abc import Iterable

from riffd.agents import agent_of
from riffd.errors import RiffdError
from riffd.sessions.places import conversation_of, session_id_of, whole_id_of

_SHORT_ID = 8


def may_be_id_of(typed: str, path: str) -> bool:
    named = (agent := agent_of(path)).session_id_of(path)
    if not agent.has_short_id(path):
        return named.startswith(typed)
    if typed[:_SHORT_ID] not in os.path.basename(path):  # This spares reading the file.
        return False
    if whole_id_of(path) is not None:
        return session_id_of(path).startswith(typed)
    return named.startswith(typed) or (len(named) == _SHORT_ID and typed.startswith(named))


def path_named(paths: Iterable[str], wanted: str, cwd: str) -> str | None:
    as_path = os.path.realpath(os.path.join(cwd, wanted))
    found = {path for path in paths if path == as_path or (wanted and may_be_id_of(wanted, path))}
    found = {path for path in found if session_id_of(path) == wanted} or found
    if len({(conversation_of(path), session_id_of(path)) for path in found}) > 1:
        raise RiffdError(f"{wanted!r} matches {len(found)} sessions; give more of the id, or the path")
    return found.pop() if found else None
