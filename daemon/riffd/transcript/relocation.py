"""An optional protocol for agents whose users can choose the name of a project folder."""

from typing import Protocol, runtime_checkable

from riffd.transcript.agent import Agent


@runtime_checkable
class HasNamedFolders(Protocol):
    def is_named_folder(self, project_folder: str) -> bool:
        """Whether the user chose the name of the project folder at this path, so that no working directory gives it."""


def is_named_folder(agent: Agent, project_folder: str) -> bool:
    """Whether the client looks for sessions in this folder wherever their project is, so that they must stay in it."""
    return isinstance(agent, HasNamedFolders) and agent.is_named_folder(project_folder)
