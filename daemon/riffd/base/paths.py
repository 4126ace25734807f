"""Where riffd keeps its files, and how one path relates to another."""

import os
import shlex
from pathlib import Path

import platformdirs
from platformdirs.unix import Unix


def data_folder() -> Path:
    return platformdirs.user_data_path("riffd")


def config_files() -> list[Path]:
    """Return the possible config files, highest precedence first. Only macOS has two."""
    folders = (platformdirs.user_config_path("riffd"), Unix("riffd").user_config_path)
    return [folder / "config.toml" for folder in dict.fromkeys(folders)]


def config_file() -> Path:
    """Return the config file that the user should edit."""
    return next(filter(Path.exists, files := config_files()), files[0])


def shipped_file(folder: str, name: str) -> Path:
    """Locate a file from the top of the repository. The wheel has a copy, and an editable install does not."""
    packaged = Path(__file__).parents[1] / "data" / name
    return packaged if packaged.is_file() else Path(__file__).parents[3] / folder / name


def home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def is_below(path: str, folder: str) -> bool:
    """Whether the path is inside the folder, or is the folder itself."""
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in "/" or folder == "/")


def rebased(path: str, old: str, new: str) -> str | None:
    """Replace the path's leading folder `old` with `new`. Return None if the path is not below `old`."""
    return os.path.normpath(f"{new.rstrip('/')}/{path[len(old) :]}") if old and is_below(path, old) else None


def moved(path: str, old: str, new: str) -> str | None:
    """Return the path after the folder `old` has moved to `new`, or None if the move does not affect it."""
    return None if is_below(new, old) and is_below(path, new) else rebased(path, old, new)


def run_in(project: str | None, command: str) -> str:
    """Prefix a shell command with a `cd` to the project's folder, unless that is unknown or was removed."""
    if project is None or not project.startswith("/") or _was_removed(project):
        return command
    return f"cd {shlex.quote(project)} && {command}"


def _was_removed(folder: str) -> bool:
    """Whether the folder was deleted, as opposed to being on another machine or on an unmounted disk."""
    return not os.path.isdir(folder) and (is_below(folder, home()) or os.path.isdir(os.path.dirname(folder)))


SOCKET_NAME = "control.sock"
"""The daemon's socket in the data folder. `hook.py` repeats this name, since it imports nothing of riffd."""
