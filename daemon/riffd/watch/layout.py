"""Which files in the watched folders are transcripts, and which belong to one."""

import glob
import os
import re
import struct
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from fnmatch import translate

from riffd.durable import StrPath
from riffd.errors import RiffdError
from riffd.watch.copies import trace

_MAX_SLUG = 200
_SIDE_FOLDERS = ("/subagents/", "/tool-results/")
_SET_ASIDE = re.compile(r"(.+?)(\.orphaned-.*\.jsonl|\.jsonl\.superseded-.*)", re.DOTALL)


class Kind(StrEnum):
    TRANSCRIPT = "transcript"
    SIDE_FILE = "side_file"


def kind_of(path: str, root: str = "") -> Kind | None:
    """`root` is a folder that the user chose: nothing in its own path makes a file a sync tool's."""
    root = root.rstrip("/")
    original, is_spare = trace(path[len(root) :])
    kind = None if is_spare else _kind_by_place(root + original)
    # A conflict copy may hold turns that exist nowhere else, so it is archived with its session.
    return Kind.SIDE_FILE if kind and root + original != path else kind


def original_of(path: str) -> str | None:
    """The file that a sync tool's copy is a copy of. A trash folder keeps no tree, so there only the name is sure."""
    original = trace(path)[0]
    return None if original == path else original


def _kind_by_place(path: str) -> Kind | None:
    name = os.path.basename(path)
    if name.startswith(".") and "riffd-" in name:
        return None
    if _SET_ASIDE.fullmatch(name):
        return Kind.SIDE_FILE
    in_side_folder = _owner_by_place(path) is not None
    if name.endswith(".jsonl") and not (in_side_folder and "/tool-results/" in path[-len(name) - 14 :]):
        return Kind.TRANSCRIPT
    return Kind.SIDE_FILE if in_side_folder else None


def owner_of(path: str) -> str | None:
    """The main transcript that a subagent's transcript, a side file or a conflict copy belongs to, by place alone."""
    original, is_spare = trace(path)
    if is_spare or original == path:
        return _owner_by_place(path)
    return _owner_by_place(original) or (original if original.endswith(".jsonl") else None)


def _owner_by_place(path: str) -> str | None:
    folder, name = os.path.split(path)
    if match := _SET_ASIDE.fullmatch(name):
        return os.path.join(folder, f"{match[1]}.jsonl")
    position = max(path.rfind(side) for side in _SIDE_FOLDERS)
    # Workflow agents are the deepest: subagents/workflows/<run>/<file>.
    is_side = position > 0 and (path.count("/", position) == 2 or path.startswith("/subagents/workflows/", position))
    return f"{path[:position]}.jsonl" if is_side else None


def session_id_of(path: str) -> str:
    """Records copied by a fork keep their old session id, so the file's name decides."""
    return os.path.basename(path).removesuffix(".jsonl")


def check_name(path: str) -> None:
    """The journal, the archive and the database hold names as UTF-8."""
    if not path.isprintable() and path != path.encode(errors="replace").decode():
        raise RiffdError("its name is not UTF-8, so it is left alone")


def has_subagents(path: str) -> bool:
    try:
        return bool(os.listdir(f"{path.removesuffix('.jsonl')}/subagents"))
    except OSError:
        return False


def project_slug(directory: str) -> str:
    """The name of the folder in which the client keeps a working directory's sessions."""
    if len(slug := _dashed(directory)) <= _MAX_SLUG:
        return slug
    code, digits = 0, ""
    for (unit,) in struct.iter_unpack("<H", directory.encode("utf-16-le", "surrogatepass")):
        code = (code * 31 + unit) % 2**32
    code = min(code, 2**32 - code)  # The size of a signed hash, in base 36.
    while code or not digits:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{slug[:_MAX_SLUG]}-{digits}"


def may_be_project_of(name: str, directory: str) -> bool:
    """Whether a project folder may be this directory's, whichever hash and Unicode form the client uses."""
    return any(_dashed(form)[:_MAX_SLUG] == name[:_MAX_SLUG] for form in _unicode_forms(directory))


def _dashed(text: str) -> str:
    """The client counts in UTF-16, where an emoji is two characters."""
    return re.sub(r"[^a-zA-Z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", text)


def _unicode_forms(text: str) -> set[str]:
    return {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}


def _exclusion(entry: str) -> re.Pattern[str]:
    """An entry is read as a pattern and as a plain name, through its symlinks, and in each Unicode form."""
    names = _unicode_forms(os.path.expanduser(entry).rstrip("/"))
    for name in [name for name in names if name.startswith("/")]:
        names.update(*(_unicode_forms(os.path.realpath(each)) for each in (name, *glob.glob(name))))
    patterns = set()
    for name in names:
        for pattern in (name, name.replace("[", "[[]")):
            patterns |= {pattern, f"{pattern}/*", f"*/{pattern}/*"}
        if name.startswith("/"):  # It may be a working directory, with subfolders and worktrees.
            for wildcard in (r"([*?])", r"([*?]|\[[^]]+\])"):
                parts = re.split(wildcard, name)
                slug = "".join(part if index % 2 else _dashed(part) for index, part in enumerate(parts))
                patterns |= {f"*/{slug}/*", f"*/{slug}-*/*", f"*/{slug[:_MAX_SLUG]}-*/*"}
    return re.compile("|".join(map(translate, sorted(patterns))))


def walk(folder: StrPath, on_error: Callable[[OSError], None]) -> Iterator[os.DirEntry[str]]:
    """Every regular file below a folder. Symlinks are not followed: they may lead anywhere."""
    folders = [os.fspath(folder)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        yield entry
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(error)


class Scope:
    """The watched folders, less the excluded projects."""

    def __init__(self, folders: Iterable[StrPath], exclude: Iterable[str] = ()) -> None:
        self.folders = [os.fspath(folder) for folder in folders]
        self._exclusions = {entry: _exclusion(entry) for entry in exclude}

    def excludes(self, path: str) -> bool:
        return any(pattern.match(path) for pattern in self._exclusions.values())

    def excluded_files(self) -> dict[str, list[str]]:
        """What each entry of `exclude` matches on the disk now."""
        paths = [file.path for file in Scope(self.folders).files(lambda _: None)] if self._exclusions else []
        return {entry: sorted(filter(pattern.match, paths)) for entry, pattern in self._exclusions.items()}

    def covers(self, path: str) -> bool:
        return any(path.startswith(os.path.join(folder, "")) for folder in self.folders) and not self.excludes(path)

    def kind_of(self, path: str) -> Kind | None:
        """As `kind_of`, but a watched folder is the user's own even inside a sync tool's."""
        roots = (folder for folder in self.folders if path.startswith(os.path.join(folder, "")))
        return kind_of(path, max(roots, key=len, default=""))

    def files(self, on_error: Callable[[OSError], None]) -> Iterator[os.DirEntry[str]]:
        for folder in self.folders:
            if not any(folder.startswith(os.path.join(other, "")) and other != folder for other in self.folders):
                yield from (entry for entry in walk(folder, on_error) if not self.excludes(entry.path))
