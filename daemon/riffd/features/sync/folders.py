"""Relates the name of an agent's project folder to the working directory, on this machine and on others."""

import os

from riffd.agents import agent_of
from riffd.storage.entry import Entry
from riffd.storage.origins import directory_named_by
from riffd.storage.places import split_place
from riffd.storage.scope import Scope
from riffd.transcript.agent import Agent


def rebased_folder_name(agent: Agent, folder: str, old: str, new: str) -> str | None:
    """Return the name that a project folder gets when the directory `old`, which holds the project, becomes `new`."""
    if not (agent.projects.spells_project_in_folder and old):
        return None
    if folder == agent.projects.project_folder_for(old):
        return agent.projects.project_folder_for(new)
    before, after = (
        (agent.projects.project_folder_for(f"{each.rstrip('/')}/x") or "").rpartition("x")[0] for each in (old, new)
    )
    return after + folder.removeprefix(before) if before and folder.startswith(before) else None


class ProjectFolders:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def is_in_its_folder(self, main: Entry) -> bool:
        """Return whether the transcript's folder matches its working directory.

        One that was copied by hand still names the directory that it came from.
        """
        agent, project = main.agent, main.summary.project
        if not (project and agent.projects.spells_project_in_folder and agent.projects.has_project_folder(main.path)):
            return bool(project)
        return agent.projects.project_folder_for(project) in (None, self.name_of(main.path))

    def has_a_folder_elsewhere(self, main: Entry) -> bool:
        watched = split_place(main.path, self._scope.as_linked)[0]
        return os.path.isdir(f"{watched}/{main.agent.projects.project_folder_for(main.summary.project or '')}")

    def project_of_folder(self, main: Entry, *, is_strict: bool) -> str:
        """Return the working directory that the transcript's folder is named after.

        Unless `is_strict`, the fallback is the directory that the transcript records.
        """
        recorded = main.summary.project or ""
        if not recorded or self.is_in_its_folder(main):
            return recorded
        return directory_named_by(main.agent, self.name_of(main.path)) or ("" if is_strict else recorded)

    def name_of(self, path: str) -> str:
        return os.path.basename(agent_of(path).projects.project_folder_of(self._scope.as_linked(path)) or "") or "-"
