"""Where pi keeps its sessions, and what a file's path says about its session."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.paths import home, is_below
from riffd.transcript.agent import FileKind
from riffd.transcript.values import Json, parse, string_at

AGENT_FOLDER, FLAT_FOLDER = "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"

_TIMESTAMP_PREFIX = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d)-(\d{3})Z_")
_BELOW_A_PROJECT = re.compile(r"/sessions/--[^/]*--/")
_HEAD_BYTES = 1 << 16
_SIBLINGS_TRIED = 20


def client_folder() -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(AGENT_FOLDER) or "~/.pi/agent")))


def flat_folder() -> Path | None:
    """Return the single session folder for all projects, if pi is configured to use one.

    A relative folder is ignored because it differs by project. So is one that contains the home folder, which is too
    large to watch.
    """
    chosen = os.environ.get(FLAT_FOLDER) or string_at(_first_value(f"{client_folder()}/settings.json"), "sessionDir")
    folder = os.path.expanduser(chosen) if chosen and "\0" not in chosen else ""
    return Path(folder) if os.path.isabs(folder) and not is_below(home(), os.path.realpath(folder)) else None


def claims(path: str) -> bool:
    return is_named_by_pi(path) or _BELOW_A_PROJECT.search(path) is not None


def is_named_by_pi(path: str) -> bool:
    """Whether the file has a name that pi generates. `pi --session PATH` accepts any other name too."""
    return _TIMESTAMP_PREFIX.match(path, path.rfind("/") + 1) is not None


def has_project_folder(path: str) -> bool:
    name = os.path.basename(os.path.dirname(path))
    return name.startswith("--") and name.endswith("--")


def kind_of(path: str) -> FileKind | None:
    return (
        FileKind.TRANSCRIPT if path.endswith(".jsonl") and (is_named_by_pi(path) or has_project_folder(path)) else None
    )


def session_id_of(path: str) -> str:
    name = os.path.basename(path).removesuffix(".jsonl")
    return name[match.end() :] if (match := _TIMESTAMP_PREFIX.match(name)) else name


def path_beside(path: str, session_id: str) -> str:
    """Return the path for another session with the same folder and start time."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f"{match[0] if (match := _TIMESTAMP_PREFIX.match(name)) else ''}{session_id}.jsonl")


def path_of(name: str, watched: str, project_folder: str) -> str:
    flat = flat_folder()
    is_flat = flat is not None and os.path.realpath(flat) == os.path.realpath(watched)
    return (
        f"{watched}/{name}" if is_flat or not project_folder.startswith("--") else f"{watched}/{project_folder}/{name}"
    )


def home_of(path: str) -> str | None:
    home, found, _ = path.rpartition("/.pi/agent/")
    return home if found else None


def project_slug(directory: str) -> str:
    return f"--{_dashed(directory.removeprefix('/'))}--"


def project_patterns(directory: str) -> Iterator[str]:
    """The pattern also covers the directory's subfolders."""
    yield f"*/{project_slug(directory)[:-1]}*-/*"


def project_at(path: str) -> str | None:
    return _header_cwd(path) or (_project_of_folder(os.path.dirname(path)) if has_project_folder(path) else None)


def _header_cwd(path: str) -> str | None:
    return string_at(_first_value(path, first_line=True), "cwd")


def header_for(path: str) -> Json:
    """Return the fields of a lost header that can be derived from the file's path."""
    known: Json = {"id": session_id_of(path)}
    if match := _TIMESTAMP_PREFIX.match(os.path.basename(path)):
        known["timestamp"] = "{}:{}:{}.{}Z".format(*match.groups())
    if project := project_at(path):
        known["cwd"] = project
    return known


def _project_of_folder(folder: str) -> str | None:
    """A dash in the folder's name may stand for a slash, so only the disk or its sessions can identify the project."""
    name = os.path.basename(folder)
    if len(existing := list(islice(_folders_matching_slug("", name[2:-2]), 2))) == 1:
        return existing[0]
    siblings = map(_header_cwd, sorted(glob.glob(f"{glob.escape(folder)}/*.jsonl"))[-_SIBLINGS_TRIED:])
    named = {project for project in siblings if project and project_slug(project) == name}
    return named.pop() if len(named) == 1 else None


def _folders_matching_slug(above: str, rest: str) -> Iterator[str]:
    for dash in re.finditer("-|$", rest):
        if dash.start() and os.path.isdir(folder := f"{above}/{rest[: dash.start()]}"):
            yield from _folders_matching_slug(folder, rest[dash.end() :]) if dash[0] else [folder]


def _first_value(path: str, *, first_line: bool = False) -> object:
    with suppress(OSError, RiffdError, ValueError, RecursionError), open_file(os.path.realpath(path)) as file:
        head = file.read(0, _HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
        return parse(head.partition(b"\n")[0] if first_line else head)
    return None


def _dashed(text: str) -> str:
    return re.sub(r"[/\\:]", "-", text)
