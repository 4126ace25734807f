"""Where riffd keeps its files, and how one path relates to another."""

import os
import shlex
from pathlib import Path

import platformdirs
from platformdirs.unix import Unix


def data_folder() -> Path:
    return platformdirs.user_data_path("riffd")


def config_files() -> list[Path]:
    """Where settings may be, the one that takes precedence first. Only macOS has two such places."""
    folders = (platformdirs.user_config_path("riffd"), Unix("riffd").user_config_path)
    return [folder / "config.toml" for folder in dict.fromkeys(folders)]


def config_file() -> Path:
    """The file to edit."""
    return next(filter(Path.exists, files := config_files()), files[0])


def shipped_file(folder: str, name: str) -> Path:
    """A file from the top of the repository. The wheel has a copy, and an editable install does not."""
    packaged = Path(__file__).parents[1] / "data" / name
    return packaged if packaged.is_file() else Path(__file__).parents[3] / folder / name


def home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def is_below(path: str, folder: str) -> bool:
    """Or the folder itself."""
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in "/" or folder == "/")


def rebased(path: str, old: str, new: str) -> str | None:
    """The same path below `new` as it is below `old`. None if it is not below that."""
    return os.path.normpath(f"{new.rstrip('/')}/{path[len(old) :]}") if old and is_below(path, old) else None


def moved(path: str, old: str, new: str) -> str | None:
    """Where a path is once the folder `old` is `new`. None if that does not affect it."""
    return None if is_below(new, old) and is_below(path, new) else rebased(path, old, new)


def run_in(project: str | None, command: str) -> str:
    """A shell command that first goes to the project's folder, if that may be there."""
    if project is None or not project.startswith("/") or _was_removed(project):
        return command
    return f"cd {shlex.quote(project)} && {command}"


def _was_removed(folder: str) -> bool:
    """Not merely out of reach, as one on another machine or on a disk that is not mounted is."""
    return not os.path.isdir(folder) and (is_below(folder, home()) or os.path.isdir(os.path.dirname(folder)))


SOCKET_NAME = "control.sock"
"""In the data folder. `hook.py` repeats it, since it imports nothing."""
