"""The interface between riffd and a coding agent, as one small class for each concern.

This module has the parts that deal with paths, which every command needs. The other parts are imported on first use.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from riffd.base.source import Source, chunks
from riffd.transcript.summary import NO_SUMMARY, Summary

if TYPE_CHECKING:
    from riffd.transcript.checker import Checker, Format
    from riffd.transcript.client import Client
    from riffd.transcript.conversation import Converter
    from riffd.transcript.external import ExternalState
    from riffd.transcript.issues import Rule
    from riffd.transcript.lookups import Tools
    from riffd.transcript.reading import Records
    from riffd.transcript.writer import Relocation, Writer


class FileKind(StrEnum):
    TRANSCRIPT = "transcript"
    SIDE_FILE = "side_file"


class SharedFiles(NamedTuple):
    """Files that sessions use and none owns, such as a project's memory."""

    topic: str
    name: str


BASE = "base"
"""The `SharedFiles.topic` for the transcript that another one names in its `Summary.base`."""


class Layout(ABC):
    """Where an agent keeps its files, and which session each belongs to."""

    @abstractmethod
    def folders(self) -> list[Path]:
        """Return the folders that hold the agent's transcripts."""

    def variables(self) -> dict[str, str]:
        """Return the environment variables that a service needs in order to find those folders."""
        return {}

    @abstractmethod
    def claims(self, path: str) -> bool:
        """Whether the path suggests that the file is this agent's. Only the agent's checker can prove it."""

    @abstractmethod
    def kind_of(self, path: str) -> FileKind | None: ...

    def owner_of(self, path: str, summary: Summary = NO_SUMMARY) -> str | None:
        """Return the main transcript that a subagent's transcript or a side file belongs to."""
        return None

    def session_id_of(self, path: str) -> str:
        return path.rpartition("/")[2].removesuffix(".jsonl")

    def part_id_of(self, path: str) -> str:
        """Return the id by which another transcript names this one in its `Summary.base`."""
        return self.session_id_of(path)

    def latest_of(self, paths: Sequence[str]) -> list[str]:
        """Return those of a session's transcripts that no other transcript has superseded."""
        return list(paths)

    def resumed_file_of(self, path: str) -> str:
        """Return the file that the client loads when it resumes this file's session, if several have the same id."""
        return path

    def side_folders(self, watched: str) -> list[str]:
        """Return the other folders in which the agent keeps files for the sessions of a watched folder."""
        return []

    def session_served_by(self, path: str) -> str | SharedFiles | None:
        """Return the session id or shared group of a file whose path does not identify its transcript."""
        return None

    def shared_by(self, path: str, summary: Summary) -> list[SharedFiles]:
        """Return the shared files that a main transcript's session uses."""
        return [SharedFiles(BASE, summary.base)] if summary.base else []

    def name_of(self, path: str) -> str:
        """Return a name for the file that is independent of its project and machine. `path_of` is the inverse."""
        return path.rpartition("/")[2]

    def path_of(self, name: str, watched: str, project_folder: str) -> str:
        return f"{watched}/{project_folder}/{name}"

    def home_of(self, path: str) -> str | None:
        """Return the home folder, if the file is in the agent's usual place below one."""
        return None

    def has_held_messages(self, path: str) -> bool:
        """Whether the files beside a transcript show that it once held messages."""
        return False

    @abstractmethod
    def resume_command(self, path: str, project: str | None) -> str: ...


class ProjectLayout:
    """How an agent's folders relate to the working directories of its sessions."""

    spells_project_in_folder = True
    """Whether `project_folder_for` depends only on the directory's path, and encodes all of it."""

    def project_folder_of(self, path: str) -> str | None:
        """Return the path of the folder that holds the files of this file's project."""
        return path.rpartition("/")[0]

    def project_folder_for(self, directory: str) -> str | None:
        """Return the name of a working directory's project folder, if the agent has one. This may read the disk."""
        return None

    def has_project_folder(self, path: str) -> bool:
        """If not, `project_folder_of` is a watched folder, and the file stays there when its project moves."""
        return True

    def project_at(self, path: str) -> str | None:
        """Return a transcript's working directory, if a marker file beside it or its first line names it."""
        return None

    def note_project(self, path: str, project: str) -> None:
        """Make the client associate the path's folder with this working directory, before a file is put there."""
        return

    def main_checkout_of(self, directory: str) -> str | None:
        """Return the project of which this working directory is a worktree."""
        return None

    def project_patterns(self, directory: str) -> Iterable[str]:
        """Return glob patterns for the files of a working directory, which may itself be a pattern."""
        return ()

    def is_named_folder(self, project_folder: str) -> bool:
        """Whether the user chose this folder's name. Its sessions must then stay in it, wherever their project is."""
        return False


class ShortIds:
    """Identifies the sessions of an agent whose file names hold only the start of a session's id."""

    are_used = False
    """Whether `has_short_id` is true of any file."""

    def has_short_id(self, path: str) -> bool:
        """Whether the file's name holds only the start of its session's id, so that its content must tell the rest."""
        return False

    def whole_id_in(self, source: Source) -> str | None:
        """Read the whole id of a file with a short id. A user-chosen id is made unique by the form `@ORIGIN/ID`."""
        return None

    def whole_id_at(self, path: str) -> str | None:
        """Read the whole id of the file that is now at this path. This is called often, so it should be cached."""
        return None

    def began_in_its_project(self, path: str) -> bool:
        """Whether the content of a file with a short id proves that it was not moved here from another project."""
        return False

    def parent_id_of(self, path: str) -> str | None:
        """Return the whole id of the file's session, if the file's path holds it and its owner's name does not."""
        return None

    def distinct_path(self, path: str, whole_id: str) -> str:
        """Return a path for a file with a short id whose own path another session has. `plain_name` is the inverse."""
        return path

    def plain_name(self, name: str) -> str:
        return name


class _Lazy:
    def __init__(self, reference: str) -> None:
        self._reference = reference

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, agent: object, owner: type) -> object:
        return vars(agent).setdefault(self._name, resolve_name(self._reference)())


def lazy(reference: str) -> Any:
    """Declare a part of an agent as `module:Class`. The module is imported when the part is first used."""
    return _Lazy(reference)


class Agent:
    """A subclass sets the attributes that have no default, and overrides the others as its client requires."""

    name: str
    title: str
    layout: Layout
    records: "Records"
    format: "Format"
    client: "Client"
    projects = ProjectLayout()
    short_ids = ShortIds()
    tools: "Tools" = lazy("riffd.transcript.lookups:Tools")
    writer: "Writer" = lazy("riffd.transcript.writer:Writer")
    relocation: "Relocation" = lazy("riffd.transcript.writer:Relocation")
    external: "ExternalState" = lazy("riffd.transcript.external:ExternalState")
    converter: "Converter | None" = None

    @property
    def program(self) -> str:
        """The name of the client's executable."""
        return self.name


# What this process knows about a path that neither the path nor its file can tell. The catalog fills both tables from
# its entries, and sync adds the paths that it is about to write. A value outlives its entry, so that a file that was
# just moved or erased can still be identified.
WHOLE_IDS: dict[str, str] = {}
"""The result of `ShortIds.whole_id_in` for each file whose name holds only the start of its session's id."""


SYNC_LABELS: dict[str, str] = {}
"""The label under which a file is synced, for each copy that has diverged from another on this machine."""


class Inspector(NamedTuple):
    """An agent with its enabled rules, from which checkers are created."""

    agent: Agent
    rules: "Sequence[Rule]"
    path: str | None = None
    """The transcript's path, if the checker should also look at the files around it."""

    def checker(self) -> "Checker":
        return (
            self.agent.format.checker(self.rules)
            if self.path is None
            else self.agent.format.checker_at(self.path, self.rules)
        )

    def read(self, source: Source) -> "Checker":
        checker = self.checker()
        for data in chunks(source):
            checker.feed(data)
        return checker
