"""Resolves what the user typed: a transcript's path, a session id or its prefix, or a project's folder."""

import os

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.storage.catalog import Catalog
from riffd.storage.copies import Copies
from riffd.storage.places import conversation_of, may_be_id_of, session_id_of
from riffd.storage.recognising import recognise
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind

_MATCHES_LISTED = 10


def find_path(catalog: Catalog, scope: Scope, copies: Copies, wanted: str, cwd: str) -> str:
    """The transcript may be on the disk, in the archive, or both. `cwd` is the user's, not the daemon's."""
    path = os.path.realpath(os.path.join(cwd, wanted))
    if "/" not in wanted and os.path.isdir(path) and os.path.isfile(f"{path}.jsonl"):
        return f"{path}.jsonl"  # In its project's folder, a session's id also names the folder of its side files.
    if wanted and (os.path.lexists(path) or catalog.at(path) is not None):
        recognise(path)
        return path
    if "/" in wanted or not wanted:
        if wanted and (entry := next((e for e in catalog.entries.values() if path in e.former_paths), None)):
            return entry.path
        raise RiffdError(f"there is no such file or folder: {wanted}")
    prefix = wanted.removesuffix(".jsonl")
    known = {entry.path for entry in catalog.sessions() if entry.session_id.startswith(prefix)}
    if not catalog.is_watched or not all(map(os.path.lexists, known)) or not known:
        known.update(file.path for file in scope.files() if may_be_id_of(prefix, file.path))
    found = sorted(path for path in known if scope.kind_of(path) is FileKind.TRANSCRIPT)
    by_session: dict[tuple[str, str], list[str]] = {}
    for path in [path for path in found if session_id_of(path) == prefix] or found:
        by_session.setdefault((_conversation(catalog, path), session_id_of(path)), []).append(path)
    matches = sorted(path for paths in by_session.values() for path in _resumed(copies.choose(paths)))
    if not matches:
        raise RiffdError(f"{wanted!r} is neither a file nor a known session; `riffd sessions` lists them")
    if len(matches) > 1:
        listed = "".join(f"\n  {path}" for path in matches[:_MATCHES_LISTED])
        more = f"\n  and {len(matches) - _MATCHES_LISTED} more" if len(matches) > _MATCHES_LISTED else ""
        advice = "more of the id, or the path" if len(by_session) > 1 else "the path, since their id is the same"
        raise RiffdError(f"{wanted!r} matches {len(matches)} sessions; give {advice}:{listed}{more}")
    return matches[0]


def _resumed(paths: list[str]) -> list[str]:
    """Of several files with one id in one folder, keep the one that the client resumes."""
    return paths if len(paths) == 1 else list({agent_of(path).layout.resumed_file_of(path) for path in paths})


def _conversation(catalog: Catalog, path: str) -> str:
    return entry.conversation if (entry := catalog.at(path)) else conversation_of(path)


def folder_spellings(typed: str, cwd: str) -> list[str]:
    """Return the paths that a client may have recorded for a folder that is now gone or has become a symlink."""
    folder, name = os.path.split(absolute := os.path.abspath(os.path.join(cwd, os.path.expanduser(typed))))
    return list(dict.fromkeys((os.path.join(os.path.realpath(folder), name), absolute, os.path.realpath(absolute))))


def new_folder(typed: str, cwd: str) -> str:
    """Return a working directory as a client will record it. The folder need not exist yet."""
    folder = os.path.realpath(os.path.join(cwd, os.path.expanduser(typed)))
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise RiffdError(f"{folder} is not a folder")
    return folder
