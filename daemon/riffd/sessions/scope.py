"""The watched folders, less the excluded projects."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate

from riffd.agents import AGENTS
from riffd.durable import StrPath
from riffd.sessions.places import kind_of
from riffd.text import unicode_forms
from riffd.transcript.agent import Kind
from riffd.watch.tailer import walk


def _exclusion(entry: str) -> re.Pattern[str]:
    """An entry is read as a pattern and as a plain name, through its symlinks, and in each Unicode form."""
    names = unicode_forms(os.path.expanduser(entry).rstrip("/"))
    for name in [name for name in names if name.startswith("/")]:
        names.update(*(unicode_forms(os.path.realpath(each)) for each in (name, *glob.glob(name))))
    patterns = set()
    for name in names:
        for pattern in (name, name.replace("[", "[[]")):
            patterns |= {pattern, f"{pattern}/*", f"*/{pattern}/*"}
        if name.startswith("/"):  # It may be a working directory.
            patterns.update(*(agent.project_patterns(name) for agent in AGENTS))
    return re.compile("|".join(map(translate, sorted(patterns))))


class Scope:
    def __init__(self, folders: Iterable[StrPath], exclude: Iterable[str] = ()) -> None:
        self.folders = [os.fspath(folder) for folder in folders]
        self._exclusions = {entry: _exclusion(entry) for entry in exclude}

    def excludes(self, path: str) -> bool:
        return any(pattern.match(path) for pattern in self._exclusions.values())

    def excluded_files(self) -> dict[str, list[str]]:
        """What each entry of `exclude` matches on the disk now."""
        paths = [file.path for file in Scope(self.folders).files()] if self._exclusions else []
        return {entry: sorted(filter(pattern.match, paths)) for entry, pattern in self._exclusions.items()}

    def covers(self, path: str) -> bool:
        return any(path.startswith(os.path.join(folder, "")) for folder in self.folders) and not self.excludes(path)

    def kind_of(self, path: str) -> Kind | None:
        """As `kind_of`, but a watched folder is the user's own even inside a sync tool's."""
        roots = (folder for folder in self.folders if path.startswith(os.path.join(folder, "")))
        return kind_of(path, max(roots, key=len, default=""))

    def files(self, on_error: Callable[[OSError], None] = lambda _: None) -> Iterator[os.DirEntry[str]]:
        for folder in self.folders:
            if not any(folder.startswith(os.path.join(other, "")) and other != folder for other in self.folders):
                yield from (entry for entry in walk(folder, on_error) if not self.excludes(entry.path))
