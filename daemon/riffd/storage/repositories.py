"""Finds the git repository of a folder, and tells whether a session belongs to a project.

It reads git's own files. Only a root commit needs the `git` program, and without that it stays unknown.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

from riffd.base.paths import is_below
from riffd.base.text import encodable, normalised_remote, unicode_forms
from riffd.transcript.summary import Summary

_GIT_SECONDS = 2
_MAX_CHILDREN = 500
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_ROOT_COMMITS: dict[tuple[str, int], str] = {}
"""The known root commits, by the path of git's folder and a time that changes if the repository is created again."""


class Checkout(NamedTuple):
    """A folder's location in one repository."""

    main: str
    """The main checkout, which all worktrees of a clone share. Empty if no clone is known on this machine."""
    remote: str
    """The normalised address of `origin`, which all clones share. Empty if there is none."""
    inside: str
    """The folder's path below `top`. It is empty or starts with a slash."""
    top: str = ""
    """The root folder of the worktree or main checkout."""
    root_commit: str = ""

    @property
    def name(self) -> str | None:
        return self.remote or self.root_commit or None

    @property
    def is_linked_worktree(self) -> bool:
        """A submodule is not one, although its `main` also differs from its `top`."""
        return self.main != self.top and "/.git/" not in self.main

    def with_root_commit(self) -> "Checkout":
        """This may run git, once for each repository."""
        return self if self.root_commit or not self.main else self._replace(root_commit=_root_commit(self._git_folder))

    def is_same_repository(self, other: "Checkout") -> bool:
        """Compare the remotes, or the root commits if they cannot tell. A fork is therefore another repository."""
        if (self.main and self.main == other.main) or (self.remote and self.remote == other.remote):
            return True
        if self.remote and other.remote and not _may_be_one_address(self.remote, other.remote):
            return False
        return bool(commit := self.with_root_commit().root_commit) and commit == other.with_root_commit().root_commit

    def contains(self, other: "Checkout") -> bool:
        return f"{other.inside}/".startswith(f"{self.inside}/") and self.is_same_repository(other)

    @property
    def _git_folder(self) -> Path:
        """A bare repository and a submodule have no `.git` folder, and their `main` is git's folder itself."""
        return dot_git if os.path.isdir(dot_git := Path(self.main, ".git")) else Path(self.main)

    def worktrees(self) -> list[str]:
        """Return the clone's linked worktrees, including deleted ones that git has not pruned yet."""
        found = []
        for link in sorted(self._git_folder.glob("worktrees/*/gitdir")) if self.main else ():
            with suppress(OSError, ValueError):
                found.append(os.path.dirname(os.path.realpath(link.parent / _text_of(link))))
        return found

    def former_worktree(self, directory: str, summary: Summary) -> "Checkout | None":
        """Return the location that a session's deleted working directory had in this repository, if it had one.

        After `git worktree remove`, git keeps only the branch. That counts as evidence if the session recorded the
        branch, and the deleted folder is named after the branch or the repository.
        """
        if top := next((each for each in self.worktrees() if is_below(directory, each)), None):
            return self._replace(top=top, inside=directory[len(top) :])
        if summary.remote and self.remote:
            is_known = summary.remote == self.remote
        else:
            is_known = self._is_named_like_worktree(directory, summary.branch) and self._has_branch(summary.branch)
        if not is_known:
            return None
        suffixes = (directory[slash.start() :] for slash in re.finditer("/", directory))
        inside = next((each for each in suffixes if os.path.isdir(self.top + each)), "")
        return self._replace(top=directory.removesuffix(inside), inside=inside)

    def _is_named_like_worktree(self, directory: str, branch: str | None) -> bool:
        if not (branch and self.main) or branch in _USUAL_BRANCHES:
            return False
        name, topic = os.path.basename(self.main).removesuffix(".git"), branch.rpartition("/")[2]
        deleted = (each.name for each in (Path(directory), *Path(directory).parents) if not os.path.isdir(each))
        return any(re.match(f"{re.escape(name)}[-_.]", each) or each.endswith(topic) for each in deleted)

    def _has_branch(self, branch: str | None) -> bool:
        with suppress(OSError, ValueError):
            folder, ref = self._git_folder, f"refs/heads/{branch}"
            return os.path.isfile(folder / ref) or f" {ref}\n" in _text_of(folder / "packed-refs") + "\n"
        return False


class _Session(Protocol):
    @property
    def summary(self) -> Summary: ...

    @property
    def checkout(self) -> Checkout | None: ...


class Project:
    """A folder with its subfolders, and the same folders in every worktree and clone of its repository."""

    def __init__(self, folder: str) -> None:
        self._spellings = [form.rstrip("/") or "/" for form in unicode_forms(folder)]
        self.checkout = checkout_of(folder) if os.path.isdir(folder) else None
        self._answers: dict[object, bool] = {}

    @classmethod
    def around(cls, folder: str, home: str) -> "Project":
        """Return the whole repository that a folder is in, unless that holds the home folder, as for dotfiles."""
        checkout = checkout_of(folder)
        return cls(checkout.top if checkout and not is_below(home, checkout.top) else folder)

    def contains(self, session: _Session) -> bool:
        summary = session.summary
        if (key := (summary.project, summary.branch, session.checkout)) not in self._answers:
            self._answers[key] = self._contains(summary.project or "", session)
        return self._answers[key]

    def _contains(self, directory: str, session: _Session) -> bool:
        if any(is_below(directory, each) for each in self._spellings):
            return True
        if self.checkout is None or not directory.startswith("/"):
            return False
        if session.checkout is not None and self.checkout.contains(session.checkout):
            return True
        if os.path.isdir(directory):
            found = None if session.checkout else checkout_of(directory)
        else:
            found = self.checkout.former_worktree(directory, session.summary)
        return found is not None and self.checkout.contains(found)


def checkouts_of(directory: str) -> Iterator[Checkout]:
    """Yield the checkouts that contain the directory, innermost first. A folder in a submodule is in several."""
    for top in (Path(directory), *Path(directory).parents):
        with suppress(OSError, ValueError):
            if (top / ".git").exists():
                common = _common_folder(top / ".git")
                main = common.parent if common.name == ".git" else common
                inside = directory[len(str(top).rstrip("/")) :]
                yield Checkout(*map(encodable, (str(main), _remote(common / "config"), inside, str(top))))


def checkout_of(directory: str) -> Checkout | None:
    return next(checkouts_of(directory), None) if directory.startswith("/") else None


def checkouts_below(folder: str, levels: int) -> Iterator[Checkout]:
    """Yield the checkouts whose root is at most `levels` folders below this one."""
    children: list[str] = []
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        children = sorted(each.path for each in islice(entries, _MAX_CHILDREN) if each.is_dir(follow_symlinks=False))
    for child in children:
        if os.path.lexists(f"{child}/.git"):
            yield from islice(checkouts_of(child), 1)
        elif levels > 1:
            yield from checkouts_below(child, levels - 1)


def checkouts_near(deleted: str) -> Iterator[Checkout]:
    """Yield the checkouts beside a deleted folder, which is where most people add worktrees."""
    parent = next((each for each in Path(deleted).parents if os.path.isdir(each)), None)
    return checkouts_below(str(parent), 1) if parent else iter(())


def branch_at(top: str) -> str:
    """Return the branch that a worktree has checked out, or an empty string if its HEAD is detached."""
    with suppress(OSError, ValueError):
        branch = _text_of(_private_folder(Path(top, ".git")) / "HEAD").partition("ref: refs/heads/")[2]
        return "" if branch == ".invalid" else encodable(branch)  # A repository with a reftable has this placeholder.
    return ""


def _text_of(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _private_folder(dot_git: Path) -> Path:
    """In a worktree, `.git` is a file that names a folder, whose `commondir` leads to the main repository."""
    return dot_git.parent / _text_of(dot_git).removeprefix("gitdir:").strip() if dot_git.is_file() else dot_git


def _common_folder(dot_git: Path) -> Path:
    if (common := (folder := _private_folder(dot_git)) / "commondir").is_file():
        folder /= _text_of(common)
    return Path(os.path.realpath(folder))


def _remote(config: Path) -> str:
    """Return the normalised address of `origin`, or else of the first remote."""
    with suppress(OSError):
        urls = dict(reversed(list(_remote_urls(_text_of(config).splitlines()))))
        return normalised_remote(urls.get("origin") or next(reversed(urls.values()), ""))
    return ""


def _remote_urls(config: Iterable[str]) -> Iterator[tuple[str, str]]:
    remote = None
    for line in map(str.strip, config):
        if line.startswith("["):
            remote = re.match(r'(?i)\[remote\s+"(.*)"\]', line)
        elif remote and (url := re.match(r'(?i)url\s*=\s*(?:"(.*?)"|(.*?)\s*(?:[#;]|$))', line)):
            yield remote[1], url[1] or url[2] or ""


def _may_be_one_address(one: str, other: str) -> bool:
    """Whether one remote's path ends with the other's, whatever their hosts.

    The host may be an alias from `~/.ssh/config`, and git's `insteadOf` may abbreviate the start of the path too.
    """
    shorter, longer = sorted((f"/{each.partition('/')[2]}" for each in (one, other)), key=len)
    return longer.endswith(shorter)


def _root_commit(git_folder: Path) -> str:
    """Return the first commit of the main line. Return an empty string if git cannot tell it quickly."""
    try:
        key = str(git_folder), os.stat(git_folder / "config").st_ctime_ns
    except (OSError, ValueError):
        return ""
    if key not in _ROOT_COMMITS and _has_whole_history(git_folder):
        import subprocess

        command = ["git", f"--git-dir={git_folder}", "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--"]
        environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_NO_LAZY_FETCH": "1"}
        found = b""
        with suppress(OSError, subprocess.TimeoutExpired):
            ran = subprocess.run(command, input=b"", capture_output=True, timeout=_GIT_SECONDS, env=environment)
            found = ran.stdout
        _ROOT_COMMITS[key] = found.decode().strip() if re.fullmatch(rb"[0-9a-f]{40,64}\n", found) else ""
    return _ROOT_COMMITS.get(key, "")


def _has_whole_history(git_folder: Path) -> bool:
    """A shallow clone lacks its first commit, and a new repository has none yet."""
    has_commits = any(any(git_folder.glob(pattern)) for pattern in ("refs/heads/*", "packed-refs", "reftable"))
    return has_commits and not os.path.exists(git_folder / "shallow")
