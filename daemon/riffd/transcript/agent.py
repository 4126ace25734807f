"""The seam between riffd and a coding agent: bytes in; neutral records, issues and splices out.

A method with a body here is optional, for an agent that subclasses its protocol.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypedDict

from riffd.errors import RiffdError
from riffd.transcript.issues import Issue, Report, Rule
from riffd.transcript.lookups import HookEvent, Lookup, Moment, Outcome, Output, tokens_in
from riffd.transcript.outline import Order, Outline
from riffd.transcript.outside import KnockOn, OutsideEdit
from riffd.transcript.reading import Read, RecordReader, one_a_line
from riffd.transcript.records import Call, Record, Result
from riffd.transcript.source import Patched, Source, Splice, chunks, lines
from riffd.transcript.summary import NO_PAST, NO_SUMMARY, Past, Summary


class Kind(StrEnum):
    TRANSCRIPT = "transcript"
    SIDE_FILE = "side_file"


class Shared(NamedTuple):
    """Files that sessions use and none owns, such as a project's memory."""

    topic: str
    name: str


BASE = "base"
"""The topic under which a transcript uses its `Summary.base`."""


class Evidence(Enum):
    RECENT_WRITE = auto()
    REGISTERED = auto()
    OTHER_PID_DOMAIN = auto()
    UNREGISTERED_PROCESS = auto()


@dataclass(frozen=True, slots=True)
class Liveness:
    """Why a transcript counts as live."""

    evidence: Evidence
    reason: str
    seconds_left: float = 0.0
    """Of the quiet period, for a recent write."""
    pid: int | None = None
    """The client on this machine, whose exit the daemon waits for."""


class LiveError(RiffdError):
    """A client may be writing the transcript."""


class Checker(Protocol):
    """One transcript's state. Any split of the same bytes gives the same. `source` holds all that was fed."""

    @property
    def is_open_ended(self) -> bool:
        """It ends in a partial line or a running call, and so reads differently once its client has gone."""
        return False

    @property
    def awaits_client(self) -> bool:
        """Whether `live` could change what a check finds."""
        return self.is_open_ended

    @property
    def is_finished(self) -> bool:
        """A partial last line has been taken for torn, so it can be fed no more."""
        return False

    def goes_on_plainly(self, *, live: bool) -> bool:
        """Whether all that was fed since the last check is what a healthy client writes, so that the next can wait."""
        return False

    def feed(self, data: bytes) -> None: ...

    def finish(self) -> None:
        """The writer has gone, so a partial last line is all there will be. A check that is not `live` does this."""
        return

    def save(self) -> Iterable[bytes]:
        """Its state, in parts without a newline. None if it cannot be saved, now or ever."""
        return ()

    def load(self, parts: Iterator[bytes]) -> None:
        """In place of being fed the bytes that they were saved after. Raises a ValueError if they make no sense."""
        raise ValueError("it has no checkpoints")

    def summarise(self, source: Source) -> Summary: ...

    def check(self, source: Source, *, live: bool = False, past: Past = NO_PAST, quick: bool = False) -> Report:
        """`quick` lets it skip the rules where what was fed since the last check plainly goes on healthily."""

    def outline(self, source: Source) -> Outline: ...

    def order(self, source: Source) -> Order:
        """Every first read asks for it, so an agent may have a quicker way."""
        outline = self.outline(source)
        compactions = [place for place in outline.places if place.role not in ("user", "assistant")]
        return Order(outline.places, outline.loaded, compactions)

    def count_loaded(self, source: Source) -> int:
        """How many messages a resume sends, less those that riffd made up."""
        return len(self.outline(source).loaded)

    def count_lost(self, earlier: Any) -> int:
        """How many of the messages that another checker was fed are missing here, other than by the client's will."""
        return 0

    def splices(self, source: Source, edits: Iterable[Any]) -> list[Splice]:
        return sorted(edits)


class HookSettings(TypedDict):
    settings: str
    changed: bool
    backup: str | None


class Hooks(Protocol):
    def read(self, payload: bytes) -> HookEvent | None: ...

    def advise(self, moment: Moment, text: str) -> str: ...

    def deny(self, text: str) -> str: ...

    def tell_user(self, text: str) -> str:
        """An answer that the client shows to its user, and not to the model."""
        return ""

    def set_command(self, command: str | None) -> HookSettings:
        """Put riffd's hook in the client's settings, or take it out."""


class FindClient(Protocol):
    def __call__(self, path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
        """The process that has this main transcript open. `force` overrules a guess; `fresh` uses no cached list."""


class Agent(Protocol):
    name: str
    title: str
    rules: Sequence[Rule]
    hooks: Hooks | None = None
    writes_before_a_prompt: bool = False
    """Its client makes a file at every start, which is no session until it has a message."""
    shortens_ids: bool = False
    """Whether `has_short_id` is true of any of its files."""
    spells_project_in_folder: bool = True
    """Whether `project_folder_for` depends on nothing but the path, and spells all of it."""

    def folders(self) -> list[Path]:
        """Where its transcripts are."""

    def variables(self) -> dict[str, str]:
        """What a service needs in its environment to find them."""
        return {}

    def claims(self, path: str) -> bool:
        """By name and place. Only its checker can prove that a file is its own."""

    def kind_of(self, path: str) -> Kind | None: ...

    def owner_of(self, path: str, summary: Summary = NO_SUMMARY) -> str | None:
        """The main transcript that a subagent's transcript or a side file belongs to."""
        return None

    def session_id_of(self, path: str) -> str:
        return path.rpartition("/")[2].removesuffix(".jsonl")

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

    def part_id_of(self, path: str) -> str:
        """What another transcript calls this one in its `Summary.base`."""
        return self.session_id_of(path)

    def latest_of(self, paths: Sequence[str]) -> list[str]:
        """Of a session's transcripts, those that no other has taken over from."""
        return list(paths)

    def side_folders(self, watched: str) -> list[str]:
        """Where it keeps more of the files of a watched folder's sessions."""
        return []

    def databases(self, home: str) -> list[str]:
        """The client's SQLite files, which its settings may have put outside its home."""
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

    def home_of(self, path: str) -> str | None:
        """The home folder, if the file is in the agent's usual place below one."""
        return None

    def main_checkout_of(self, directory: str) -> str | None:
        """The project of which this working directory is a worktree."""
        return None

    def relocate(self, source: Source, old: str, new: str) -> list[Splice]:
        """What must change in a transcript when its working directory moves."""
        return []

    def relocate_outside(self, path: str, old: str, new: str) -> list[OutsideEdit]:
        """The same, for what the client keeps of it elsewhere."""
        return []

    def localise(self, source: Source, project: str) -> list[Splice]:
        """What another machine's transcript needs for the client to find it in this working directory."""
        return []

    def renew(self, source: Source, at: float, watched: str) -> list[Splice]:
        """What a transcript that is put back with this mtime needs, if the client deletes by a date inside it."""
        return []

    def retention_seconds(self, watched: str) -> float:
        """How old a file may be before the client deletes it."""
        return float("inf")

    def project_patterns(self, directory: str) -> Iterable[str]:
        """Patterns for the paths of the files of a working directory, which may be a pattern itself."""
        return ()

    def has_held_messages(self, path: str) -> bool:
        """Whether files beside a transcript show that it once did."""
        return False

    def client_finder(self, watched: Sequence[Path]) -> FindClient: ...

    def checker(self, rules: Sequence[Rule]) -> Checker: ...

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        """One that may look at the file's name and at what lies around it."""
        return self.checker(rules)

    def lock(self, path: str) -> AbstractContextManager[object]:
        """Keeps clients out while riffd writes, or raises `LiveError`. This process may take it twice."""
        return nullcontext()

    def outside_edits(self, path: str, result: Patched, fixed: Sequence[Issue]) -> list[OutsideEdit]:
        """What must change with the file, which may itself stay as it is. For an undo, nothing is `fixed`."""
        return []

    def apply_outside(self, path: str, edits: Sequence[OutsideEdit]) -> None:
        """It runs again after a crash, so each edit applies only where its `before` holds."""
        return

    def knock_ons(self, path: str, result: Patched) -> list[KnockOn]:
        """For every transcript that this change would break, directly or through another."""
        return []

    def read_record(self, line: bytes) -> Record | None:
        """None for metadata, and for a line that clients cannot read."""

    def reader(self) -> RecordReader | None:
        """For an agent that writes a message several times, or several in one line."""
        return None

    def lookup_of(self, call: Call, directory: str | None) -> Lookup | None:
        return None

    def output_of(self, lookup: Lookup, result: Result) -> Output:
        return Output(Outcome.FAILED if result.failed else Outcome.DELIVERED, tokens_in(result.text), result.text)

    def edited_by(self, call: Call, directory: str | None) -> str | None:
        return None

    def resume_command(self, path: str, project: str | None) -> str: ...

    def write_samples(self) -> dict[Path, bool]:
        """Made-up sessions for the demo, each with whether the demo deletes it once it is archived."""
        return {}

    def keep_later_turns(self, repaired: Patched, current: Source) -> list[Splice]:
        """For an undo: what must change in the records that were written behind the repaired ones."""
        return []

    def only_branch(self, source: Source, leaf: str) -> Source:
        return source

    def as_new_session(self, path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterable[bytes]]:
        """The path and the bytes of a copy under another id, by default a fresh one."""
        raise RiffdError(f"riffd cannot make a new session of {self.title}")


class Inspector(NamedTuple):
    """An agent, and those of its rules that are in use."""

    agent: Agent
    rules: Sequence[Rule]
    path: str | None = None
    """Where the transcript is, if its surroundings count."""

    def checker(self) -> Checker:
        return self.agent.checker(self.rules) if self.path is None else self.agent.checker_at(self.path, self.rules)

    def read(self, source: Source) -> Checker:
        checker = self.checker()
        for data in chunks(source):
            checker.feed(data)
        return checker


def records_in(agent: Agent, source: Source) -> Iterator[tuple[int, Record]]:
    """Each once, as it was last written, with the number of its first line."""
    read = reader_of(agent)
    reads: Iterable[Read] = (each for n, (at, line) in enumerate(lines(source), 1) for each in read(line, at, n))
    if agent.reader() is not None:
        reads = {each.key: each for each in reads}.values()
    return ((each.line, each.record) for each in reads)


def reader_of(agent: Agent) -> RecordReader:
    return agent.reader() or one_a_line(agent.read_record)
