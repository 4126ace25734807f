"""One entry of the setting `exclude`, and what it matches."""

import glob
import os
import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cached_property

from riffd.agents import AGENTS
from riffd.base.text import unicode_forms
from riffd.storage.repositories import Checkout, checkouts_below, checkouts_of


class ExcludeRule:
    """An entry matches both as a glob and as a literal name, through its symlinks, and in each Unicode form."""

    def __init__(self, entry: str) -> None:
        self.entry = entry
        names = unicode_forms(os.path.expanduser(os.path.expandvars(entry.strip())).rstrip("/")) - {""}
        names |= unicode_forms(os.path.expanduser(entry)) if os.path.isdir(os.path.expanduser(entry)) else set()
        names = {os.path.normpath(name) for name in names}
        folders = {os.path.realpath(each) for name in names if name[0] == "/" for each in (name, *glob.glob(name))}
        names.update(*map(unicode_forms, folders))
        patterns = {spelling for name in names for spelling in (name, name.replace("[", "[[]"))}
        self._path = _any_of(form for each in patterns for form in (each, f"{each}/*", f"*/{each}/*"))
        absolute = [name for name in names if name[0] == "/"]
        self._folder_name = _any_of(
            each for name in absolute for a in AGENTS for each in a.projects.project_patterns(name)
        )
        self._folders = sorted(folders)
        self._checkouts = [each for folder in self._folders if (each := next(checkouts_of(folder), None))]

    @cached_property
    def clones(self) -> list[Checkout]:
        """The repositories that the entry is in, and those that are in the first two levels of its folders."""
        return [*self._checkouts, *(each for folder in self._folders for each in checkouts_below(folder, 2))]

    def matches_path(self, path: str) -> bool:
        """Whether the entry names this file of an agent, or a folder that it is in."""
        return self._path.match(path) is not None

    def matches_directory(self, directory: str, checkouts: Iterable[Checkout]) -> bool:
        """Whether the entry covers a working directory, directly or as a worktree or clone of its repository."""
        return any(map(self.matches_path, (directory, f"{directory}/"))) or any(map(self.covers_checkout, checkouts))

    def covers_checkout(self, checkout: Checkout) -> bool:
        is_named = bool(checkout.main) and self.matches_path(f"{checkout.main}{checkout.inside}/")
        return is_named or any(each.contains(checkout) for each in self._checkouts)

    def may_match_folder(self, path: str) -> bool:
        """Guess from the name of the file's project folder, which cannot distinguish `acme/blog` from `acme-blog`."""
        return self._folder_name.match(path) is not None


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, sorted(set(patterns)))) or "(?!)")
