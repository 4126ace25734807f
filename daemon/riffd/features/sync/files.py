"""What sync remembers of each file: its history here, and what is still to be sent or shown."""

from typing import NamedTuple

from msgspec import Struct

from riffd.features.sync.address import Address
from riffd.features.sync.history import ByteRun, FileHistory, Revision, WriterState


class DivergedCopy(Struct):
    """Another machine's way on from a file that went on here too."""

    id: str
    history: FileHistory
    name: str = ""
    """Of the file beside it that shows this, if it is of a kind that the user opens."""
    shown: str = ""
    """The hash of the edition that that file was last made from."""


class Upload(NamedTuple):
    edition: Revision
    start: int
    end: int


class TrackedFile(Struct, kw_only=True, omit_defaults=True):
    subject: str
    """Of its note."""
    path: str
    address: Address
    first_entry: str = ""
    """The key of the copy here that it followed first. That copy keeps the history if the copies diverge."""
    own: FileHistory | None = None
    """Of the file that has its name here."""
    seen: list[str] = []
    """The hashes of the archived versions that `own` accounts for."""
    written: list[FileHistory] = []
    own_end: ByteRun | None = None
    own_stage: WriterState | None = None
    """This machine's latest change. It counts only while `own_end` does, which a new machine id clears."""
    uploads: list[Upload] = []
    taking: FileHistory | None = None
    """On record before it is written, so that it is not taken for a local change after a crash."""
    lacking: list[Revision] = []
    """Earlier editions that could not be had yet."""
    shelved: list[Revision] = []
    """Those that the archive holds beside the file's own versions."""
    copies: list[DivergedCopy] = []
    copy_of: str = ""
    """If it only shows a `DivergedCopy`, the name of the file that has it. The user's first change ends that."""
    copy_hashes: tuple[str, ...] = ()
    """What sync has put in it then, or is about to."""
    is_unplaced: bool = False
    """It came from elsewhere, and has never been on this disk."""

    @property
    def histories(self) -> list[FileHistory]:
        return [*self.written, *(copy.history for copy in self.copies), *filter(None, [self.own])]

    @property
    def editions(self) -> list[Revision]:
        """All that the archive should hold."""
        known = (edition for history in self.histories for edition in history.editions)
        return [edition for edition in dict.fromkeys([*known, *self.shelved]) if edition not in self.lacking]
