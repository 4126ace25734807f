"""Where the client keeps a session's files, and which project and session each belongs to."""

import os
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from riffd.agents.gemini.header import header_at
from riffd.base import durable, system
from riffd.base.text import UUID
from riffd.transcript.agent import WHOLE_IDS, FileKind
from riffd.transcript.summary import NO_SUMMARY, Summary
from riffd.transcript.values import parse, string_at, value_at

SHORT_ID = 8
_MARKER = ".project_root"
_NAME = r"session-\d{4}-\d\d-\d\dT\d\d-\d\d-(?:\d+-)?(?P<id>[\w-]{1,8})\.jsonl?"
_MAIN = re.compile(rf"(?:^|/)(?:{_NAME}|(?<=/chats/)session-[^/]*?(?P<other>\w{{1,8}})\.jsonl?)\Z")
_CLEANUP_NAME = re.compile(r"session-.*-(?P<id>[a-zA-Z0-9]{8})\.jsonl?")
# The client numbers the files of one minute from 1, so a number with a leading zero is riffd's.
_NUMBER = re.compile(
    r"(?<![^/])session-(?:\d{4}-\d\d-\d\dT\d\d-\d\d-)?(?P<riffds>0\d{9}-?)?(?=(?P<own>\d+-[\w-]{8}\.)?[^/]*\Z)"
)
_SUBAGENT = re.compile(rf"/chats/(?P<id>{UUID})/[^/]+\.jsonl?\Z")
_BACKUP = re.compile(r"/chats/session-[^/]*-(?P<id>\w{8})\.jsonl?(?:(?:\.\d+)?\.bak|\.unreadable-\d+)\Z")
_SIDE_FILE = re.compile(rf"/(?:tool-outputs/session-|(?=[^/]+/(?:plans|tasks|tracker)/))(?P<id>{UUID})/")


def home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("GEMINI_CLI_HOME") or "~"))


def projects_folder() -> str:
    return os.path.join(home(), ".gemini", "tmp")


def projects_folders() -> list[str]:
    """In its macOS sandbox the client keeps its sessions below `~/.cache`, and its settings where they always are."""
    sandboxed = [os.path.join(home(), ".cache", ".gemini", "tmp")] if system.has_seatbelt() else []
    return [projects_folder(), *sandboxed]


def settings_files(watched: str) -> list[str]:
    """Return the user's settings file, and then that of each project that the watched folder knows."""
    own = re.sub(r"/\.cache(?=/\.gemini\Z)", "", os.path.dirname(watched))
    projects = {*_registered_projects(watched), *(owner for _, owner in _marked_folders(watched))}
    return [f"{own}/settings.json", *(f"{project}/.gemini/settings.json" for project in sorted(projects))]


@lru_cache(8)
def _resolved_projects_folder(home: str | None, override: str | None) -> str:
    return os.path.realpath(projects_folder()) + "/"


def _is_in_client_folder(path: str) -> bool:
    return "/.gemini/tmp/" in path or path.startswith(
        _resolved_projects_folder(*map(os.environ.get, ("HOME", "GEMINI_CLI_HOME")))
    )


def claims(path: str) -> bool:
    if _is_in_client_folder(path):
        return True
    return ("session-" in path and _MAIN.search(path) is not None) or (
        "/chats/" in path and bool(_SUBAGENT.search(path))
    )


def kind_of(path: str) -> FileKind | None:
    """The prompt log, the shell history and the checkpoints have no kind, since they belong to no single session."""
    if _MAIN.search(path) or _SUBAGENT.search(path):
        return FileKind.TRANSCRIPT
    return FileKind.SIDE_FILE if _match_session_file(path) else None


def session_id_of(path: str) -> str:
    """A main transcript's name holds only the start of its session id. A subagent's name holds its whole id."""
    match = _MAIN.search(path)
    return match["id"] or match["other"] if match else os.path.splitext(os.path.basename(path))[0]


def has_short_id(path: str) -> bool:
    return "session-" in path and bool(_MAIN.search(path) or _BACKUP.search(path))


def distinct_path(path: str, whole_id: str) -> str:
    """Number the file's name, which two machines may give to different sessions. The client still finds the file."""
    if (match := _NUMBER.search(path := plain_name(path))) is None:
        return path
    number = f"0{zlib.crc32(whole_id.encode()) % 10**9:09}{'' if match['own'] else '-'}"
    return path[: match.end()] + number + path[match.end() :]


def plain_name(name: str) -> str:
    match = _NUMBER.search(name)
    return name[: match.start("riffds")] + name[match.end() :] if match and match["riffds"] else name


def _recorded_id(path: str) -> str | None:
    return header.session_id if (header := header_at(path)) else None


def _match_session_file(path: str) -> re.Match[str] | None:
    return None if _MAIN.search(path) else _SUBAGENT.search(path) or _SIDE_FILE.search(path) or _BACKUP.search(path)


def parent_id_of(path: str) -> str | None:
    return match["id"] if (match := _match_session_file(path)) else None


def whole_parent_id_of(path: str) -> str | None:
    return parent if (parent := parent_id_of(path)) and len(parent) > SHORT_ID else None


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    """The owner's name includes its start minute, which only the disk knows. A missing owner gets a name without it."""
    if (match := _match_session_file(path)) is None:
        return None
    undated = f"{path[: match.start()]}/chats/session--{match['id'][:SHORT_ID]}.jsonl"
    wanted, ids = (
        whole_parent_id_of(path) or _recorded_id(path),
        {p: _recorded_id(p) for p in files_with_same_short_id(undated)},
    )
    own = [each for each, found in ids.items() if wanted in (found, None)]
    return max(own or [each for each, found in ids.items() if found is None], key=_size, default=undated)


def files_with_same_short_id(path: str) -> list[str]:
    """Return the other files with the same short id, which the client deletes along with this one."""
    folder, own = os.path.split(path)
    try:
        changed_at, now = os.stat(folder).st_mtime, time.time()
        # A folder can change twice within one tick of its mtime, so a recent listing is not reused.
        names = _names_in(folder, changed_at if changed_at < now - 2 else now)
    except OSError:
        return []
    return [f"{folder}/{name}" for name in names.get(session_id_of(path), ()) if name != own]


@lru_cache(16)
def _names_in(folder: str, changed_at: float) -> dict[str, list[str]]:
    """Group the file names by short id. The cache lets a check of all a project's sessions list the folder once."""
    names: dict[str, list[str]] = {}
    for match in filter(None, map(_CLEANUP_NAME.fullmatch, sorted(os.listdir(folder)))):
        names.setdefault(match["id"], []).append(match[0])
    return names


def _size(path: str) -> tuple[bool, int]:
    try:
        return path.endswith(".jsonl"), os.path.getsize(path)
    except OSError:
        return False, 0


def project_folder_of(path: str) -> str:
    if (match := _match_session_file(path)) is not None:
        return path[: match.start()]
    return os.path.dirname(path).removesuffix("/chats")


def name_of(path: str) -> str:
    return f"chats/{os.path.basename(path)}" if _MAIN.search(path) else path[len(project_folder_of(path)) :].lstrip("/")


def home_of(path: str) -> str | None:
    above, found, _ = path.rpartition("/.gemini/tmp/")
    return above.removesuffix("/.cache") if found else None


def read_json(path: str) -> Any:
    try:
        return parse(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None


def _read_marker(folder: str) -> str | None:
    with suppress(OSError, ValueError):
        return Path(folder, _MARKER).read_text("utf-8-sig").strip() or None
    return None


def _registered_projects(watched: str) -> dict[str, str]:
    """Map each working directory in `projects.json` to the name of its project folder."""
    projects = value_at(read_json(os.path.join(os.path.dirname(watched), "projects.json")), "projects")
    return {key: slug for key, slug in projects.items() if isinstance(slug, str)} if isinstance(projects, dict) else {}


def project_hash(directory: str) -> str:
    return sha256(os.fsencode(directory)).hexdigest()


def project_at(path: str) -> str | None:
    """Older clients named the folder by the hash of the working directory."""
    watched, name = os.path.split(folder := project_folder_of(path))
    if marked := _read_marker(folder):
        return marked
    return next((key for key, slug in _registered_projects(watched).items() if name in (slug, project_hash(key))), None)


def began_in_its_project(path: str) -> bool:
    header, project = header_at(path), project_at(path)
    return header is not None and project is not None and header.project_hash == project_hash(project)


def project_folder_for(directory: str) -> str:
    """Return the folder name that the client uses for this directory, or else an unused name."""
    registered = _registered_projects(watched := projects_folder())
    known = registered.get(directory, "")
    if re.fullmatch("[a-z0-9-]+", known) and _read_marker(f"{watched}/{known}") in (directory, None):
        return known
    slug = re.sub("[^a-z0-9]+", "-", os.path.basename(directory).lower()).strip("-") or "project"
    if found := next((name for name, owner in _marked_folders(watched, slug) if owner == directory), None):
        return found
    owners = {_read_marker(f"{os.path.dirname(watched)}/{each}/{slug}") for each in ("tmp", "history")}
    is_taken = slug in registered.values() or not owners <= {None, directory}
    # The client would append a counter, but two projects with the same name that move together need a folder each.
    return f"{slug}-{project_hash(directory)[:6]}" if is_taken else slug


def _marked_folders(watched: str, start: str = "") -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        names = (name for name in sorted(os.listdir(watched)) if name.startswith(start))
        yield from ((name, owner) for name in names if (owner := _read_marker(f"{watched}/{name}")))


def note_project(path: str, project: str) -> None:
    """The client finds a folder by its marker file, and then adds the folder to `projects.json` itself."""
    if not os.path.lexists(marker := os.path.join(folder := project_folder_of(path), _MARKER)):
        durable.make_private_folder(folder)
        durable.write_durably(marker, [os.fsencode(project)], replace=False)


def project_patterns(directory: str) -> Iterator[str]:
    """The patterns cover the projects at or below the directory that the client currently knows."""
    for watched in projects_folders():
        for name, owner in (
            *_marked_folders(watched),
            *((slug, key) for key, slug in _registered_projects(watched).items()),
        ):
            if any(fnmatchcase(owner, pattern) for pattern in (directory, f"{directory}/*")):
                yield from (f"{watched}/{folder}/*" for folder in (name, project_hash(owner)))


def id_for_lost_header(path: str) -> str:
    """Recover the session's id from the archive, the prompt log or a side folder, or derive one that fits the name."""
    if known := WHOLE_IDS.get(path):
        return known.rpartition("/")[2]
    start, folder = session_id_of(path), project_folder_of(path)
    entries = read_json(f"{folder}/logs.json")
    logged = [string_at(entry, "sessionId") or "" for entry in entries] if isinstance(entries, list) else []
    sides = (
        name.removeprefix("session-") for each in ("chats", "tool-outputs") for name in _list_folder(f"{folder}/{each}")
    )
    named = [*logged, *(name for name in sides if re.fullmatch(UUID, name))]
    fitting = list(dict.fromkeys(each for each in named if each[:SHORT_ID] == start and each.isascii()))
    is_random = re.fullmatch("[0-9a-f]{8}", start) is not None
    if len(fitting) > 1 or not is_random:
        chats = os.path.dirname(path)
        taken = {_recorded_id(f"{chats}/{name}") for name in _list_folder(chats) if start in name}
        fitting = [each for each in fitting if each not in taken]
    # Many sessions may share the start of a name that the user chose, and each needs an id of its own.
    made_up = str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(start if is_random else path)))
    return fitting[0] if fitting else start + made_up[len(start) :]


def _list_folder(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
