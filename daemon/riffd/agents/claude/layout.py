"""Where the client keeps a session's files, and which session each file belongs to."""

import os
import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from riffd.base.text import UUID, unicode_forms
from riffd.transcript.agent import FileKind, SharedFiles
from riffd.transcript.summary import NO_SUMMARY, Summary

_MAX_SLUG = 200
_SUPERSEDED_NAME = re.compile(r"(.+?)(\.orphaned-.*\.jsonl|\.jsonl\.superseded-.*)", re.DOTALL)
_SIDE_FOLDERS = ("/subagents/", "/tool-results/", "/workflows/")
# A watched tree can contain unrelated folders with these names. So a nested file matches only below a session id, or in
# a known path pattern.
_SESSION_SUBFOLDER = re.compile(
    rf"""(?<=[^/])(?:
      (?<=/{UUID})/(?:subagents|tool-results|workflows)/(?!(?:.*/)?projects/)
    | /(?:subagents|tool-results)/[^/]+$ | /subagents/workflows/
    | /(?:tool-results|workflows)/(?!(?:.*/)?projects/|.*\.jsonl$)
    )""",
    re.VERBOSE | re.DOTALL,
)
_SESSION_FOLDER = re.compile(rf"/(?:-|[A-Za-z]--)[^/]*/{UUID}(?=/(?!(?:.*/)?projects/))", re.DOTALL)
_MEMORY = re.compile(r"(.*/(?:-|[A-Za-z]--)[^/]*|(?!.*\.jsonl$).*?)/memory/(?!(?:.*/)?projects/)", re.DOTALL)
_CONFIG_SIDE_FOLDERS = ("file-history", "tasks", "todos", "plans")
_SESSION_SIDE_FILE = re.compile(rf"/(?:(?:file-history|tasks)/({UUID})/[^/]+(?<!\.jsonl)|todos/({UUID})-[^/]+\.json)$")
_PLAN = re.compile(r"/plans/([^/]+?)(?:-agent-[^/]+)?\.md$")
# A folder name derived from a working directory starts with a dash, or on Windows with a drive letter and two dashes.
_CHOSEN_NAME = re.compile(r"(?!-|[A-Za-z]--)[A-Za-z0-9_-]{1,64}")
_CONFIG, _PROJECT = "config/", "project/"


def client_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def home_of(path: str) -> str | None:
    home, found, _ = path.rpartition("/.claude/")
    return home if found else None


def side_folders(watched: str) -> list[str]:
    config, name = os.path.split(watched)
    return [os.path.join(config, each) for each in _CONFIG_SIDE_FOLDERS] if name == "projects" else []


@lru_cache(64)
def kind_of(path: str) -> FileKind | None:
    name = os.path.basename(path)
    if _SUPERSEDED_NAME.fullmatch(name) or session_served_by(path) is not None:
        return FileKind.SIDE_FILE
    if (owner := owner_of(path)) is None:
        return FileKind.TRANSCRIPT if name.endswith(".jsonl") else None
    is_subagent = path.startswith("/subagents/", len(owner) - len(".jsonl")) and name != "journal.jsonl"
    return FileKind.TRANSCRIPT if is_subagent and name.endswith(".jsonl") else FileKind.SIDE_FILE


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    return _owner_of(path, summary.session_id if summary.is_subagent else None)


@lru_cache(64)
def _owner_of(path: str, parent_id: str | None) -> str | None:
    """The result is cached, because following a file calls this a dozen times in a row."""
    folder, name = os.path.split(path)
    if match := _SUPERSEDED_NAME.fullmatch(name):
        return os.path.join(folder, f"{match[1]}.jsonl")
    if (position := _end_of_session_folder(path)) is not None:
        return f"{path[:position]}.jsonl"
    if parent_id and "/" not in parent_id:
        # Client 2.0 keeps a subagent's transcript in the same folder as its parent's.
        return os.path.join(folder, f"{parent_id.replace(chr(0), '')}.jsonl")
    return None


def _end_of_session_folder(path: str) -> int | None:
    starts = [position for side in _SIDE_FOLDERS if (position := path.find(side)) >= 0]
    if starts and (match := _SESSION_SUBFOLDER.search(path, min(starts))):
        return match.start()
    return match.end() if not path.endswith(".jsonl") and (match := _SESSION_FOLDER.search(path)) else None


def session_served_by(path: str) -> str | SharedFiles | None:
    if (folder := _folder_of_memory(path)) is not None:
        return SharedFiles("memory", os.path.basename(folder))
    if path.endswith(".jsonl") or _end_of_session_folder(path) is not None:
        return None
    if match := _SESSION_SIDE_FILE.search(path):
        return match[1] or match[2]
    return SharedFiles("plan", match[1]) if (match := _PLAN.search(path)) else None


def _folder_of_memory(path: str) -> str | None:
    match = _MEMORY.match(path) if "/memory/" in path and _end_of_session_folder(path) is None else None
    return match[1] if match else None


def shared_by(path: str, summary: Summary) -> list[SharedFiles]:
    memory = SharedFiles("memory", os.path.basename(os.path.dirname(path)))
    return [memory, SharedFiles("plan", summary.plan)] if summary.plan else [memory]


def project_folder_of(path: str) -> str | None:
    if session_served_by(path) is not None:
        return _folder_of_memory(path)
    return os.path.dirname(owner_of(path) or path)


@lru_cache(64)
def name_of(path: str) -> str:
    if (folder := project_folder_of(path)) is not None:
        return _PROJECT + path[len(folder) :].lstrip("/")
    match = _SESSION_SIDE_FILE.search(path) or _PLAN.search(path)
    assert match is not None
    return _CONFIG + match[0][1:]


def path_of(name: str, watched: str, project_folder: str) -> str:
    if name.startswith(_CONFIG):
        return os.path.join(os.path.dirname(watched), name.removeprefix(_CONFIG))
    return os.path.join(watched, project_folder, name.removeprefix(_PROJECT))


def main_checkout_of(directory: str) -> str | None:
    project, found, _ = directory.partition("/.claude/worktrees/")
    return project if found else None


def has_subagents(path: str) -> bool:
    try:
        return bool(os.listdir(f"{path.removesuffix('.jsonl')}/subagents"))
    except OSError:
        return False


def project_slug(directory: str) -> str:
    """The name of the folder in which the client keeps a working directory's sessions."""
    if len(slug := _slugify(directory)) <= _MAX_SLUG:
        return slug
    code, digits = 0, ""
    for (unit,) in struct.iter_unpack("<H", directory.encode("utf-16-le", "surrogatepass")):
        code = (code * 31 + unit) % 2**32
    code = min(code, 2**32 - code)  # The suffix is the absolute value of the signed hash, in base 36.
    while code or not digits:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{slug[:_MAX_SLUG]}-{digits}"


def is_named_folder(project_folder: str) -> bool:
    """Return whether `CLAUDE_CODE_PROJECT_DIR_NAME` named the folder. The client then uses it from any directory.

    The variable is often set only for the client, so the form of the name is used as evidence wherever possible.
    """
    watched, name = os.path.split(project_folder)
    if not (_CHOSEN_NAME.fullmatch(name) or name == os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME")):
        return False
    return os.path.basename(watched) == "projects" or watched == os.path.realpath(client_folder() / "projects")


def may_be_project_of(name: str, directory: str) -> bool:
    """Return whether a project folder may belong to this directory, whichever hash and Unicode form the client uses."""
    return any(_slugify(form)[:_MAX_SLUG] == name[:_MAX_SLUG] for form in unicode_forms(directory))


def project_patterns(directory: str) -> Iterator[str]:
    """Yield glob patterns for the project folders of a directory, of its subfolders and of its worktrees."""
    for wildcard in (r"([*?])", r"([*?]|\[[^]]+\])"):
        slug = "".join(
            part if index % 2 else _slugify(part) for index, part in enumerate(re.split(wildcard, directory))
        )
        yield from (f"*/{slug}/*", f"*/{slug}-*/*", f"*/{slug[:_MAX_SLUG]}-*/*")


def _slugify(text: str) -> str:
    """The client counts UTF-16 code units, so an emoji becomes two dashes."""
    return re.sub(r"[^a-zA-Z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", text)
