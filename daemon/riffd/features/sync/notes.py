"""What machines tell each other. All of it travels sealed."""

from msgspec import Struct

from riffd.features.sync.address import Address
from riffd.features.sync.history import FileHistory, streams_of
from riffd.storage.jobs import Job, Machine


class Written(Struct, frozen=True, tag="written"):
    """What the sender has made of one file."""

    address: Address
    histories: tuple[FileHistory, ...]
    """The last is the file's. Any before it ended in a change that lost messages."""

    @property
    def streams(self) -> set[str]:
        return streams_of(edition for history in self.histories for edition in history.editions)


class JobNote(Struct, frozen=True, kw_only=True):
    """Every machine posts one for each shared erasure job. It passes the job on, and says how far that machine is."""

    id: str
    job: Job | None = None
    """With the machines that the sender still waits for. The first release with sync did not send it."""
    is_done: bool = True
    note: str = ""
    """What the sender has left, and why."""
    streams: tuple[str, ...] = ()
    """Those that held what the job erases."""


class Forget(JobNote, frozen=True, kw_only=True, tag="forget"):
    address: Address
    is_lifted: bool = False


class RedactedFile(Struct, frozen=True):
    key: str
    """Of the sender's entry, by which a backup of that machine recognises the file."""
    address: Address | None
    """None if the file is not synced."""
    line: int
    """The first that held the secret, or zero."""


class Redact(JobNote, frozen=True, kw_only=True, tag="redact"):
    wrapped: bytes
    """The secret, until every machine has confirmed the job."""
    files: tuple[RedactedFile, ...] = ()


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


class PeerStatus(Struct, frozen=True, kw_only=True):
    """A machine's one row about itself, written with each batch of notes."""

    host: str
    origin: str = ""
    since: float = 0.0
    """When it took its id. Of several ids with one origin, only the latest is in use."""
    former: tuple[Machine, ...] = ()
    """The members of earlier groups that it knows of."""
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
