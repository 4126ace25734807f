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
    from riffd.transcript.issues import Rule
    from riffd.transcript.lookups import Tools
    from riffd.transcript.outside import ExternalState
    from riffd.transcript.reading import Records
    from riffd.transcript.writer import Relocation, Writer


class Kind(StrEnum):
    TRANSCRIPT = "transcript"
    SIDE_FILE = "side_file"


class Shared(NamedTuple):
    """Files that sessions use and none owns, such as a project's memory."""

    topic: str
    name: str


BASE = "base"
"""The topic under which a transcript uses its `Summary.base`."""


class Layout(ABC):
    """Where an agent keeps its files, and which session each belongs to."""

    @abstractmethod
    def folders(self) -> list[Path]:
        """Where its transcripts are."""

    def variables(self) -> dict[str, str]:
        """What a service needs in its environment to find them."""
        return {}

    @abstractmethod
    def claims(self, path: str) -> bool:
        """By name and place. Only its checker can prove that a file is its own."""

    @abstractmethod
    def kind_of(self, path: str) -> Kind | None: ...

    def owner_of(self, path: str, summary: Summary = NO_SUMMARY) -> str | None:
        """The main transcript that a subagent's transcript or a side file belongs to."""
        return None

    def session_id_of(self, path: str) -> str:
        return path.rpartition("/")[2].removesuffix(".jsonl")

    def part_id_of(self, path: str) -> str:
        """What another transcript calls this one in its `Summary.base`."""
        return self.session_id_of(path)

    def latest_of(self, paths: Sequence[str]) -> list[str]:
        """Of a session's transcripts, those that no other has taken over from."""
        return list(paths)

    def side_folders(self, watched: str) -> list[str]:
        """Where it keeps more of the files of a watched folder's sessions."""
        return []

    def session_served_by(self, path: str) -> str | Shared | None:
        """For a file whose place does not tell its transcript: its session's id, or what it is a part of."""
        return None

    def shared_by(self, path: str, summary: Summary) -> list[Shared]:
        """What a main transcript's session uses."""
        return [Shared(BASE, summary.base)] if summary.base else []

    def name_of(self, path: str) -> str:
        """What a file is called in any project and on any machine. `path_of` is the way back."""
        return path.rpartition("/")[2]

    def path_of(self, name: str, watched: str, project_folder: str) -> str:
        return f"{watched}/{project_folder}/{name}"

    def home_of(self, path: str) -> str | None:
        """The home folder, if the file is in the agent's usual place below one."""
        return None

    def has_held_messages(self, path: str) -> bool:
        """Whether files beside a transcript show that it once did."""
        return False

    @abstractmethod
    def resume_command(self, path: str, project: str | None) -> str: ...


class ProjectLayout:
    """How an agent's folders relate to the working directories of its sessions."""

    spells_project_in_folder = True
    """Whether `project_folder_for` depends on nothing but the path, and spells all of it."""

    def project_folder_of(self, path: str) -> str | None:
        """The path of the folder that holds the files of this one's project."""
        return path.rpartition("/")[0]

    def project_folder_for(self, directory: str) -> str | None:
        """The name of a working directory's project folder, if the agent goes by that. It may ask the disk."""
        return None

    def has_project_folder(self, path: str) -> bool:
        """If not, `project_folder_of` is a watched folder, and the file stays there when its project moves."""
        return True

    def project_at(self, path: str) -> str | None:
        """A transcript's working directory, where a marker beside it or its first line tells."""
        return None

    def note_project(self, path: str, project: str) -> None:
        """Before a file is put at this path: see that the client takes its folder for that working directory's."""
        return

    def main_checkout_of(self, directory: str) -> str | None:
        """The project of which this working directory is a worktree."""
        return None

    def project_patterns(self, directory: str) -> Iterable[str]:
        """Patterns for the paths of the files of a working directory, which may be a pattern itself."""
        return ()

    def is_named_folder(self, project_folder: str) -> bool:
        """Whether the user chose this folder's name. Its sessions must then stay in it, wherever their project is."""
        return False


class ShortIds:
    """For an agent whose file names hold only the start of a session's id."""

    are_used = False
    """Whether `has_short_id` is true of any file."""

    def has_short_id(self, path: str) -> bool:
        """Whether the file's name holds only the start of its session's id, so that its content must tell the rest."""
        return False

    def whole_id_in(self, source: Source) -> str | None:
        """For a file with a short id. An id that the user chose has the form `@ORIGIN/ID`, which makes it unique."""
        return None

    def whole_id_at(self, path: str) -> str | None:
        """The same, for the file that is on the disk now. It is asked often, so it should be cached."""
        return None

    def began_in_its_project(self, path: str) -> bool:
        """For a file with a short id: whether its content proves that it was not moved here from another project."""
        return False

    def parent_id_of(self, path: str) -> str | None:
        """The whole id of the session that a file belongs to, if its path tells that and its owner's name does not."""
        return None

    def distinct_path(self, path: str, whole_id: str) -> str:
        """Where to put a file with a short id if another session has its path. `plain_name` is the way back."""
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
    """A part of an agent, named as `module:Class`. Its module is imported when the part is first used."""
    return _Lazy(reference)


class Agent:
    """A subclass sets the attributes without a value, and replaces those of the others that its client needs."""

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
    external: "ExternalState" = lazy("riffd.transcript.outside:ExternalState")


# What this process knows about a path that neither the path nor its file can tell. The catalog fills both tables from
# its entries, and sync adds the paths that it is about to write. A value outlives its entry, so that a file that was
# just moved or erased can still be identified.
WHOLE_IDS: dict[str, str] = {}
"""For a file whose name holds only the start of its session's id: the result of `Agent.whole_id_in`."""


BRANCHES: dict[str, str] = {}
"""For a copy of a file that has diverged from another copy on this machine: the label under which it is synced."""


class Inspector(NamedTuple):
    """An agent, and those of its rules that are in use."""

    agent: Agent
    rules: "Sequence[Rule]"
    path: str | None = None
    """Where the transcript is, if its surroundings count."""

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
