"""Where Codex keeps its rollouts, and what their names tell."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from riffd.base.bounded import put
from riffd.base.files import PACKED, walk
from riffd.base.paths import is_below
from riffd.base.text import UUID
from riffd.transcript.agent import Kind
from riffd.transcript.summary import NO_SUMMARY, Summary

SESSIONS, ARCHIVED = "sessions", "archived_sessions"
_START = r"rollout-(?P<day>\d{4}-\d\d-\d\d)T\d\d-\d\d-\d\d-"
_CLAIMED = re.compile(_START)
_NAME = re.compile(rf"(?P<start>{_START})(?P<thread>{UUID})(?:_(?P<revert>{UUID}))?\.jsonl(?:\.zst)?")
_UNTIMED_NAME = re.compile(rf"rollout-\d{{4}}-\d\d-\d\d-(?P<thread>{UUID})\.jsonl?")
"""The earliest clients put no time in the name, and some of them wrote one JSON document."""
_DATED = re.compile(r"/\d{4}/\d\d/\d\d$")
_FINDS_KEPT = 10_000
_found: dict[tuple[str, str], str] = {}


def client_folder() -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex")))


def claims(path: str) -> bool:
    """Also a sync tool's copy of a rollout, whose name ends differently."""
    start = path.rfind("/") + 1
    return bool(_CLAIMED.match(path, start) or _UNTIMED_NAME.match(path, start))


def _parts_of(path: str) -> re.Match[str] | None:
    return _NAME.fullmatch(path, path.rfind("/") + 1)


def kind_of(path: str) -> Kind | None:
    return Kind.TRANSCRIPT if (name := name_of(path)).endswith(".jsonl") or _UNTIMED_NAME.fullmatch(name) else None


def name_of(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(PACKED)


def thread_id_of(path: str) -> str | None:
    return name["thread"] if (name := _parts_of(path)) else None


def session_id_of(path: str) -> str:
    name = _parts_of(path) or _UNTIMED_NAME.fullmatch(name_of(path))
    return name["thread"] if name else name_of(path).removesuffix(".jsonl")


def part_id_of(path: str) -> str:
    """A revert goes on in a file of its own, whose name adds an id to the thread's."""
    return name["revert"] if (name := _parts_of(path)) and name["revert"] else session_id_of(path)


def age_of(path: str) -> str:
    """Orders the files of one thread. A revert's id starts with the time, which unlike the name's has no time zone."""
    return (name["revert"] or "") if (name := _parts_of(path)) else ""


def latest_of(paths: Sequence[str]) -> list[str]:
    latest = max(map(age_of, paths), default="")
    return [path for path in paths if age_of(path) == latest]


def path_for(path: str, thread_id: str) -> str:
    """Of another thread, begun at the same time."""
    start = name["start"] if (name := _parts_of(path)) else datetime.now(UTC).strftime("rollout-%Y-%m-%dT%H-%M-%S-")
    return os.path.join(os.path.dirname(path), f"{start}{thread_id}.jsonl")


def root_of(path: str) -> str:
    """`sessions` or `archived_sessions`, for a file in its usual place."""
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


def as_client_sees(path: str) -> tuple[str, str] | None:
    """Its Codex home and its path below that, which a symlink may hide. None for a copy that lies anywhere else."""
    path, usual = os.path.abspath(path), str(client_folder())
    for resolve in (str, os.path.realpath):  # A scan asks for every file, and most need no look at the disk.
        for name in (SESSIONS, ARCHIVED):
            if is_below(path, root := resolve(f"{usual}/{name}")):
                return usual, name + path[len(root) :]
    home, name = os.path.split(root := root_of(path))
    is_in_place = name == ARCHIVED or (name == SESSIONS and root != os.path.dirname(path))
    return (home, name + path[len(root) :]) if is_in_place else None


def codex_home_of(path: str) -> str | None:
    return seen[0] if (seen := as_client_sees(path)) else None


def rollouts_around(path: str) -> Iterator[str]:
    """All those of its Codex home, or else of its folder."""
    if (home := codex_home_of(path)) is None:
        return filter(_parts_of, _listed(os.path.dirname(os.path.abspath(path))))
    roots = (os.path.realpath(os.path.join(home, name)) for name in (SESSIONS, ARCHIVED))
    return (file.path for root in roots for file in walk(root, lambda _: None) if _parts_of(file.path))


def find_part(near: str, part_id: str, *, everywhere: bool = True) -> str | None:
    """The rollout with this id, in the home of the one at `near`."""
    key = (os.path.dirname(near), part_id)
    if key in _found and os.path.lexists(_found[key]):
        return _found[key]
    for paths in (*map(_listed, _likely_folders(near, part_id)), rollouts_around(near) if everywhere else ()):
        if found := min((path for path in paths if part_id in path and part_id_of(path) == part_id), default=None):
            return put(_found, key, found, _FINDS_KEPT)
    return None


def _likely_folders(near: str, part_id: str) -> Iterator[str]:
    """An id starts with the time at which it was made, and a folder is named after that day in some time zone."""
    if (home := codex_home_of(near)) is None:
        yield os.path.dirname(os.path.abspath(near))
        return
    with suppress(ValueError, OverflowError):
        made = datetime.fromtimestamp(int(part_id[:13].replace("-", ""), 16) / 1000, UTC)
        for days in (0, -1, 1):
            yield os.path.realpath(f"{home}/{SESSIONS}/{made + timedelta(days):%Y/%m/%d}")
    yield from (os.path.dirname(near), os.path.realpath(f"{home}/{ARCHIVED}"))


def _listed(folder: str) -> Iterator[str]:
    with suppress(OSError):
        yield from (os.path.join(folder, name) for name in os.listdir(folder))


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    """Only its header tells that a rollout is a subagent's. A root that is gone gets a name that has its id."""
    root = summary.session_id or ""
    if not (summary.is_subagent and re.fullmatch(UUID, root)) or root == thread_id_of(path):
        return None
    return find_part(path, root, everywhere=False) or path_for(path, root)
