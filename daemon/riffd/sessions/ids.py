"""Matches what the user typed with a file whose name may hold only the start of its session's id."""

import os
from collections.abc import Iterable

from riffd.errors import RiffdError
from riffd.sessions.places import conversation_of, session_id_of


def may_be_id_of(typed: str, path: str) -> bool:
    named = session_id_of(path)
    return named.startswith(typed) or (len(named) == 8 and typed.startswith(f"{named}-"))


def path_named(paths: Iterable[str], wanted: str, cwd: str) -> str | None:
    as_path = os.path.realpath(os.path.join(cwd, wanted))
    found = {path for path in paths if path == as_path or (wanted and may_be_id_of(wanted, path))}
    if len({(conversation_of(path), session_id_of(path)) for path in found}) > 1:
        raise RiffdError(f"{wanted!r} matches {len(found)} sessions; give more of the id, or the path")
    return found.pop() if found else None
