"""Reads a transcript's lines as records. For some agents, a line is not exactly one record."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Protocol

from riffd.base.source import Source, lines
from riffd.transcript.records import Record


class RecordRead(NamedTuple):
    key: int
    """An offset in the line that first held the record. It is unique to the record."""
    line: int
    record: Record
    """The record's latest content."""
    new_content: Record | None
    """A record with only the blocks that no earlier line held, under a uuid of its own."""

    @property
    def is_rewrite(self) -> bool:
        """Whether this record replaces the one that was read earlier with the same key."""
        return self.new_content is not self.record


class RecordReader(Protocol):
    def __call__(self, line: bytes, offset: int, number: int, value: object = None, /) -> Sequence[RecordRead]:
        """Read one line. Every line must be passed in order, and an unterminated line may be passed again.

        `value` is the line's JSON if the caller has already parsed it.
        """


class QueueStep(Enum):
    """What happens to a prompt that is typed while the agent works."""

    ADDED = auto()
    SENT = auto()
    """The prompt starts a turn, so a message holds it."""
    ABSORBED = auto()
    """The client passes the prompt to the model during the running turn, and writes no message for it."""
    ATTACHED = auto()
    """The client stores an absorbed prompt in a record that is not a message."""
    WITHDRAWN = auto()


class QueueEvent(NamedTuple):
    step: QueueStep
    prompt: Record | None
    """It is None if the line does not hold the text."""


class Notice(NamedTuple):
    """Text that the client wrote in the user's role, without its markup."""

    label: str
    text: str
    is_by_user: bool = False
    """Whether it is the user's own: a command for the client, or a reply to a tool call."""


class Records(ABC):
    """Turns an agent's lines into the records that the rest of riffd knows."""

    has_queue = False
    """Whether some prompts are only in the lines that `queue_event` reads."""
    warm_up_prompt: ClassVar[str | None] = None
    """The prompt of the subagents that the client starts only to fill the provider's cache."""
    unsearched_fields: ClassVar[Mapping[str, frozenset[str]]] = {}
    """For the key of an object, its fields that hold no text, a whole edited file, or a copy of a call or a result."""

    def boilerplate_start(self, result: str) -> int:
        """Return where the client's stock text starts in a tool's result, or the result's length if it has none."""
        return len(result)

    @abstractmethod
    def read_record(self, line: bytes, value: object = None) -> Record | None:
        """Returns None for metadata, and for a line that clients cannot read.

        `value` is the line's JSON if the caller has already parsed it, so that it need not be parsed again.
        """

    def reader(self) -> RecordReader | None:
        """Return a stateful reader if the agent writes a message several times, or several messages in one line."""
        return None

    def queue_event(self, line: bytes, value: object = None) -> QueueEvent | None:
        return None

    def split_reminders(self, result: str) -> tuple[str, list[str]]:
        """Separate a tool's own output from the reminders for the model that the client has put around it."""
        return result, []

    def notice_of(self, text: str) -> Notice | None:
        """Recognise the text of a tool result, or of a block that nobody typed."""
        return None


def one_record_per_line(read_record: Callable[[bytes, object], Record | None]) -> RecordReader:
    def read(line: bytes, offset: int, number: int, value: object = None) -> Sequence[RecordRead]:
        record = read_record(line, value)
        return () if record is None else (RecordRead(offset, number, record, record),)

    return read


def records_in(records: Records, source: Source) -> Iterator[tuple[int, Record]]:
    """Yield each record once, as it was last written, with the number of its first line."""
    read = reader_of(records)
    reads: Iterable[RecordRead] = (each for n, (at, line) in enumerate(lines(source), 1) for each in read(line, at, n))
    if records.reader() is not None:
        reads = {each.key: each for each in reads}.values()
    return ((each.line, each.record) for each in reads)


def reader_of(records: Records) -> RecordReader:
    return records.reader() or one_record_per_line(records.read_record)
