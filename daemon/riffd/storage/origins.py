"""Relates project folders to working directories, to identify a moved session whose name is not a unique id."""

import os
from contextlib import suppress
from itertools import islice

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.transcript.agent import Agent
from riffd.transcript.reading import records_in

_RECORDS_TRIED = 20


def may_have_moved(old: str, new: str) -> bool:
    """Whether the transcript at `new` may be the one that left `old`, judged by its first working directory."""
    if os.path.basename(old) != os.path.basename(new) or os.path.lexists(old) or not os.path.lexists(new):
        return False
    agent, directory = agent_of(new), _first_directory(new)
    if (
        directory is None
        or not agent.projects.has_project_folder(old)
        or (folder := agent.projects.project_folder_for(directory)) is None
    ):
        return True
    # A synced session records the other machine's path, whose last component is usually the same as here.
    ends_like_old, ends_like_new = (_is_named_after(agent, path, directory) for path in (old, new))
    return folder == _folder_name(old) or (ends_like_old and not ends_like_new)


def _first_directory(path: str) -> str | None:
    agent = agent_of(path)
    with suppress(OSError, RiffdError), open_file(path) as file:
        records = islice(records_in(agent.records, file), _RECORDS_TRIED)
        return agent.projects.project_at(path) or next(
            (record.directory for _, record in records if record.directory), None
        )
    return None


def _folder_name(path: str) -> str:
    return os.path.basename(os.path.dirname(path))


def _is_named_after(agent: Agent, path: str, directory: str) -> bool:
    ending = agent.projects.project_folder_for(f"/{os.path.basename(directory)}") or ""
    return _folder_name(path).endswith(f"-{ending.lstrip('-')}")


def directory_named_by(agent: Agent, folder: str, above: str = "/") -> str | None:
    """Return the existing working directory whose path the project folder's name encodes."""
    try:
        with os.scandir(above) as listing:
            names = {each.path: agent.projects.project_folder_for(each.path) or "" for each in listing if each.is_dir()}
    except OSError:
        return None
    for path, name in sorted(names.items()):
        if name == folder:
            return path
        is_on_the_way = len(name) < len(folder) and folder.startswith(f"{name.rstrip('-')}-")
        if is_on_the_way and (found := directory_named_by(agent, folder, path)):
            return found
    return None
