"""Finds the git repositories that a folder is in. It reads git's files, so it works without git installed."""

import configparser
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_REMOTE = re.compile(
    r"(?:[a-z+]+://(?:[^/]*@)?(?P<url_host>[^/:]+)(?::\d*)?/|(?:[^/]*@)?(?P<host>[^/:]+):)(?P<path>.+)"
)


class Checkout(NamedTuple):
    """A folder's location in one repository."""

    main: str
    """The main checkout, which all worktrees of a clone share."""
    remote: str
    """The normalised address of `origin`, which all clones share. Empty if there is none."""
    inside: str
    """The folder's path below the root of its checkout. It is empty or starts with a slash."""

    def contains(self, other: "Checkout") -> bool:
        is_same = self.main == other.main or (bool(self.remote) and self.remote == other.remote)
        return is_same and f"{other.inside}/".startswith(f"{self.inside}/")


def checkouts_of(directory: str) -> Iterator[Checkout]:
    """Yield the checkouts that contain the directory, innermost first. A folder in a submodule is in several."""
    for root in (Path(directory), *Path(directory).parents):
        with suppress(OSError, ValueError):
            if (root / ".git").exists():
                common = _common_folder(root / ".git")
                main = common.parent if common.name == ".git" else common
                yield Checkout(str(main), _remote(common / "config"), directory[len(str(root).rstrip("/")) :])


def _common_folder(dot_git: Path) -> Path:
    """In a worktree, `.git` is a file that names a folder, whose `commondir` leads to the main repository."""
    if dot_git.is_file():
        dot_git = dot_git.parent / os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()
    if (common := dot_git / "commondir").is_file():
        dot_git /= os.fsdecode(common.read_bytes()).strip()
    return Path(os.path.realpath(dot_git))


def _remote(config: Path) -> str:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    with suppress(OSError, configparser.Error):
        parser.read_string("\n".join(map(str.strip, os.fsdecode(config.read_bytes()).splitlines())))
    return normalised_remote(parser.get('remote "origin"', "url", fallback="") or "")


def normalised_remote(url: str) -> str:
    """Return an address without credentials that is the same for the SSH and HTTPS forms of a URL."""
    if (match := _REMOTE.fullmatch(url.strip('"').lower())) is None:
        return ""
    return f"{match['url_host'] or match['host']}/{match['path'].strip('/').removesuffix('.git')}"
