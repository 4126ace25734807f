"""The messages that machines exchange through the relay: notes and peer statuses. All of them are encrypted."""

from msgspec import Struct, field

from riffd.features.sync.address import Address
from riffd.features.sync.history import FileHistory, streams_of
from riffd.storage.jobs import Job, Machine


class FileNote(Struct, frozen=True, tag="written"):
    """Describes the sender's changes to one file."""

    address: Address
    histories: tuple[FileHistory, ...]
    """The last history is the file's current one. Each earlier one ended in a change that lost messages."""

    @property
    def streams(self) -> set[str]:
        return streams_of(revision for history in self.histories for revision in history.revisions)


class JobNote(Struct, frozen=True, kw_only=True):
    """Forwards a shared erasure job and reports the sender's progress. Every machine posts one for each such job."""

    id: str
    job: Job | None = None
    """The job, listing the machines that the sender still waits for. The first release with sync did not send it."""
    is_done: bool = True
    note: str = ""
    """Explains what the sender has left unerased, and why."""
    streams: tuple[str, ...] = ()
    """The streams that contained the data that the job erases."""


class ForgetNote(JobNote, frozen=True, kw_only=True, tag="forget"):
    address: Address
    is_lifted: bool = False


class RedactedFile(Struct, frozen=True):
    key: str
    """The key of the sender's entry. A restored backup of that machine recognises the file by it."""
    address: Address | None
    """None if the file is not synced."""
    line: int
    """The number of the first line that contained the secret, or zero."""


class RedactNote(JobNote, frozen=True, kw_only=True, tag="redact"):
    wrapped: bytes
    """The wrapped secret. It is emptied once every machine has confirmed the job."""
    files: tuple[RedactedFile, ...] = ()


class ResendNote(Struct, frozen=True, tag="wanted"):
    """Asks the other machines to send data again.

    Each key of `requests` is a stream that the sender could not read, or a machine whose notes it could not read. Each
    value is the request's sequence number.
    """

    requests: dict[str, int] = field(name="asks")


class Withdrawn(Struct, frozen=True, tag="withdrawn"):
    pass


NoteBody = FileNote | ForgetNote | RedactNote | ResendNote | Withdrawn


class Note(Struct, frozen=True):
    """A message with a per-machine sequence number. It replaces that machine's earlier note on the same subject."""

    subject: str
    number: int
    body: NoteBody


class PeerStatus(Struct, frozen=True, kw_only=True):
    """The row in `sync_card` in which a machine describes itself. It is written with each batch of notes."""

    host: str
    origin: str = ""
    since: float = 0.0
    """The time at which the machine got its id. Of several ids with the same origin, only the latest is in use."""
    former: tuple[Machine, ...] = ()
    """The members of earlier groups that the machine knows of."""
    count: int = 0
    """A counter that increases with every write, so that readers detect a rolled-back status."""
    last_note: int = 0
    notes_sum: int = 0
    """The sum of the numbers of all the machine's notes. A reader that computes a lower sum is missing a note."""
    has_read: dict[str, int] = {}
    """The number of the last note that the machine has read from each other machine."""
    to_pull: int = field(default=0, name="to_take")
    open: tuple[str, ...] = ()
    """The conversations that a client has open on the machine."""
    has_left: bool = False
    replaced_key: bool = False
