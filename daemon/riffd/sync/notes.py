"""What machines tell each other. All of it travels sealed."""

from msgspec import Struct

from riffd.sync.address import Address
from riffd.sync.history import History, streams_of


class Written(Struct, frozen=True, tag="written"):
    """What the sender has made of one file."""

    address: Address
    histories: tuple[History, ...]
    """The last is the file's. Any before it ended in a change that lost messages."""

    @property
    def streams(self) -> set[str]:
        return streams_of(edition for history in self.histories for edition in history.editions)


class Forget(Struct, frozen=True, tag="forget"):
    id: str
    address: Address


class Redact(Struct, frozen=True, tag="redact"):
    """Each machine has one for each redaction, and it stays."""

    id: str
    wrapped: bytes
    """The secret: only from the machine that was given it, and only until all are done."""
    is_done: bool
    streams: tuple[str, ...]
    """Those that the sender has erased, and sent again without it."""


class Wanted(Struct, frozen=True, tag="wanted"):
    """Streams that the sender could not get, and machines whose notes it could not, each with a rising number."""

    asks: dict[str, int]


class Withdrawn(Struct, frozen=True, tag="withdrawn"):
    pass


Body = Written | Forget | Redact | Wanted | Withdrawn


class Note(Struct, frozen=True):
    """A machine numbers its notes. Each replaces its earlier one on the same subject."""

    subject: str
    number: int
    body: Body


class Card(Struct, frozen=True, kw_only=True):
    """A machine's one row about itself, written with each batch of notes."""

    host: str
    count: int = 0
    """Rises with every write, so an older card is noticed."""
    last_note: int = 0
    notes_sum: int = 0
    """Of the numbers of all its notes. It is too high for a reader from whom one was held back."""
    has_read: dict[str, int] = {}
    """The last note that it has of each other machine."""
    to_take: int = 0
    open: tuple[str, ...] = ()
    """The conversations that a client has open there."""
    has_left: bool = False
    replaced_key: bool = False
