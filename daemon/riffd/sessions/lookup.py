"""Turns what the user typed into a transcript: a path, a session id, or the start of one."""

import os

from riffd.errors import RiffdError
from riffd.sessions.catalog import Catalog
from riffd.sessions.places import session_id_of
from riffd.sessions.scope import Scope
from riffd.transcript.agent import Kind

_MATCHES_LISTED = 10


def find_path(catalog: Catalog, scope: Scope, wanted: str, cwd: str) -> str:
    """It may be on disk, in the archive, or both. `cwd` is the user's, since the daemon has its own."""
    path = os.path.realpath(os.path.join(cwd, wanted))
    if "/" not in wanted and os.path.isdir(path) and os.path.isfile(f"{path}.jsonl"):
        return f"{path}.jsonl"  # In its project's folder, a session's id also names the folder of its side files.
    if wanted and (os.path.lexists(path) or catalog.at(path) is not None):
        return path
    if "/" in wanted or not wanted:
        raise RiffdError(f"there is no such file or folder: {wanted}")
    prefix = wanted.removesuffix(".jsonl")
    known = {entry.path for entry in catalog.sessions()}
    if not catalog.is_watched or not any(session_id_of(path).startswith(prefix) for path in known):
        known.update(file.path for file in scope.files())
    matches = sorted(p for p in known if session_id_of(p).startswith(prefix) and scope.kind_of(p) is Kind.TRANSCRIPT)
    matches = [path for path in matches if session_id_of(path) == prefix] or matches
    if not matches:
        raise RiffdError(f"{wanted!r} is neither a file nor a known session; `riffd sessions` lists them")
    if len(matches) > 1:
        listed = "".join(f"\n  {path}" for path in matches[:_MATCHES_LISTED])
        more = f"\n  and {len(matches) - _MATCHES_LISTED} more" if len(matches) > _MATCHES_LISTED else ""
        raise RiffdError(f"{wanted!r} matches {len(matches)} sessions; give more of the id, or the path:{listed}{more}")
    return matches[0]
