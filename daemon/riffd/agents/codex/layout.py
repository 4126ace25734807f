"""Where Codex keeps its rollouts, and what their file names encode."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from riffd.base.dictionaries import put
from riffd.base.files import COMPRESSED_SUFFIX, walk
from riffd.base.paths import is_below
from riffd.base.text import UUID
from riffd.transcript.agent import FileKind
from riffd.transcript.summary import NO_SUMMARY, Summary

SESSIONS, ARCHIVED = "sessions", "archived_sessions"
_START = r"rollout-(?P<day>\d{4}-\d\d-\d\d)T\d\d-\d\d-\d\d-"
_CLAIMED = re.compile(_START)
_NAME = re.compile(rf"(?P<start>{_START})(?P<thread>{UUID})(?:_(?P<revert>{UUID}))?\.jsonl(?:\.zst)?")
_UNTIMED_NAME = re.compile(rf"rollout-\d{{4}}-\d\d-\d\d-(?P<thread>{UUID})\.jsonl?")
"""The earliest clients put no time in the name, and some of them wrote one JSON document."""
_DATED = re.compile(r"/\d{4}/\d\d/\d\d$")
_PART_CACHE_SIZE = 10_000
_part_cache: dict[tuple[str, str], str] = {}


def client_folder() -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex")))


def claims(path: str) -> bool:
    """This also matches a sync tool's copy of a rollout, whose name has a different ending."""
    start = path.rfind("/") + 1
    return bool(_CLAIMED.match(path, start) or _UNTIMED_NAME.match(path, start))


def _match_name(path: str) -> re.Match[str] | None:
    return _NAME.fullmatch(path, path.rfind("/") + 1)


def kind_of(path: str) -> FileKind | None:
    return FileKind.TRANSCRIPT if (name := name_of(path)).endswith(".jsonl") or _UNTIMED_NAME.fullmatch(name) else None


def name_of(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(COMPRESSED_SUFFIX)


def thread_id_of(path: str) -> str | None:
    return name["thread"] if (name := _match_name(path)) else None


def session_id_of(path: str) -> str:
    name = _match_name(path) or _UNTIMED_NAME.fullmatch(name_of(path))
    return name["thread"] if name else name_of(path).removesuffix(".jsonl")


def part_id_of(path: str) -> str:
    """Return the id of this file within its thread. A revert continues in a new file, whose name adds a second id."""
    return name["revert"] if (name := _match_name(path)) and name["revert"] else session_id_of(path)


def sort_key_of(path: str) -> str:
    """Return a key that orders the files of one thread from oldest to newest.

    A revert's id starts with a timestamp. Unlike the time in the file name, it does not depend on the time zone.
    """
    return (name["revert"] or "") if (name := _match_name(path)) else ""


def latest_of(paths: Sequence[str]) -> list[str]:
    latest = max(map(sort_key_of, paths), default="")
    return [path for path in paths if sort_key_of(path) == latest]


def path_for(path: str, thread_id: str) -> str:
    """Return the path of another thread's rollout with the same folder and start time."""
    start = name["start"] if (name := _match_name(path)) else datetime.now(UTC).strftime("rollout-%Y-%m-%dT%H-%M-%S-")
    return os.path.join(os.path.dirname(path), f"{start}{thread_id}.jsonl")


def root_of(path: str) -> str:
    """Return the `sessions` or `archived_sessions` folder of a file that is in its usual place."""
    return _DATED.sub("", os.path.dirname(path))


def path_of(name: str, watched: str, project_folder: str) -> str:
    if project_folder == ARCHIVED and os.path.basename(watched) == SESSIONS:
        watched = os.path.join(os.path.dirname(watched), ARCHIVED)
    start = _CLAIMED.match(name)
    is_flat = start is None or os.path.basename(watched) == ARCHIVED
    return os.path.join(watched, *(start["day"].split("-") if start and not is_flat else ()), name)


def home_of(path: str) -> str | None:
    home, found, _ = path.rpartition("/.codex/")
    return home if found else None


def split_at_home(path: str) -> tuple[str, str] | None:
    """Return the file's Codex home and its path relative to that home, even if a symlink hides them.

    Return None for a copy that is outside any Codex home.
    """
    path, usual = os.path.abspath(path), str(client_folder())
    # A scan calls this for every file, and most paths match without disk access.
    for resolve in (str, os.path.realpath):
        for name in (SESSIONS, ARCHIVED):
            if is_below(path, root := resolve(f"{usual}/{name}")):
                return usual, name + path[len(root) :]
    home, name = os.path.split(root := root_of(path))
    is_in_place = name == ARCHIVED or (name == SESSIONS and root != os.path.dirname(path))
    return (home, name + path[len(root) :]) if is_in_place else None


def codex_home_of(path: str) -> str | None:
    return seen[0] if (seen := split_at_home(path)) else None


def rollouts_near(path: str) -> Iterator[str]:
    """Return every rollout in the file's Codex home, or in the file's folder if it has no home."""
    if (home := codex_home_of(path)) is None:
        return filter(_match_name, _paths_in(os.path.dirname(os.path.abspath(path))))
    roots = (os.path.realpath(os.path.join(home, name)) for name in (SESSIONS, ARCHIVED))
    return (file.path for root in roots for file in walk(root, lambda _: None) if _match_name(file.path))


def find_part(near: str, part_id: str, *, everywhere: bool = True) -> str | None:
    """Return the rollout with this id, from the same Codex home as the file `near`."""
    key = (os.path.dirname(near), part_id)
    if key in _part_cache and os.path.lexists(_part_cache[key]):
        return _part_cache[key]
    for paths in (*map(_paths_in, _likely_folders(near, part_id)), rollouts_near(near) if everywhere else ()):
        if found := min((path for path in paths if part_id in path and part_id_of(path) == part_id), default=None):
            return put(_part_cache, key, found, _PART_CACHE_SIZE)
    return None


def _likely_folders(near: str, part_id: str) -> Iterator[str]:
    """An id starts with its creation time, and its rollout's folder is named after that day in some time zone."""
    if (home := codex_home_of(near)) is None:
        yield os.path.dirname(os.path.abspath(near))
        return
    with suppress(ValueError, OverflowError):
        made = datetime.fromtimestamp(int(part_id[:13].replace("-", ""), 16) / 1000, UTC)
        for days in (0, -1, 1):
            yield os.path.realpath(f"{home}/{SESSIONS}/{made + timedelta(days):%Y/%m/%d}")
    yield from (os.path.dirname(near), os.path.realpath(f"{home}/{ARCHIVED}"))


def _paths_in(folder: str) -> Iterator[str]:
    with suppress(OSError):
        yield from (os.path.join(folder, name) for name in os.listdir(folder))


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    """Return the root session's file for a subagent's rollout, which only its header identifies as one.

    If the root's file is gone, the result is a made-up path that contains the root's id.
    """
    root = summary.session_id or ""
    if not (summary.is_subagent and re.fullmatch(UUID, root)) or root == thread_id_of(path):
        return None
    return find_part(path, root, everywhere=False) or path_for(path, root)
