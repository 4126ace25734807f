"""The sync state of each file: its local history, and what still has to be uploaded or written."""

from typing import NamedTuple

from msgspec import Struct, field

from riffd.features.sync.adaptation import Adaptation
from riffd.features.sync.address import Address
from riffd.features.sync.history import ByteRun, FileHistory, Revision, WriterState


class DivergedCopy(Struct):
    """Another machine's version of a file that was also changed on this machine."""

    id: str
    history: FileHistory
    name: str = ""
    """The name of the sibling file that holds this version. It is empty unless the user opens files of this kind."""
    written_sha256: str = field(default="", name="shown")
    """The hash of the revision from which the sibling file was last written."""


class Upload(NamedTuple):
    revision: Revision
    start: int
    end: int


class TrackedFile(Struct, kw_only=True, omit_defaults=True):
    subject: str
    """The subject of the file's note."""
    path: str
    address: Address
    first_entry: str = ""
    """The key of the local copy that sync followed first. That copy keeps the history if the local copies diverge."""
    history: FileHistory | None = field(default=None, name="own")
    """The history of the local file, as opposed to those of its diverged copies."""
    seen: list[str] = []
    """The hashes of the archived versions that `history` accounts for."""
    posted_histories: list[FileHistory] = field(default_factory=list, name="written")
    local_stream_end: ByteRun | None = field(default=None, name="own_end")
    local_writer_state: WriterState | None = field(default=None, name="own_stage")
    """This machine's latest change. It is valid only while `local_stream_end` is set, which a new machine id clears."""
    uploads: list[Upload] = []
    pulling: FileHistory | None = field(default=None, name="taking")
    """The history that is being pulled.

    It is saved before the file is written, so that the write is not mistaken for a local change after a crash.
    """
    missing: list[Revision] = field(default_factory=list, name="lacking")
    """The earlier revisions that could not be downloaded yet."""
    remote_versions: list[Revision] = field(default_factory=list, name="shelved")
    """The revisions that the archive holds in remote-version entries, beside the file's own versions."""
    copies: list[DivergedCopy] = []
    copy_of: str = ""
    """If this file only mirrors a `DivergedCopy`, the name of the original file. The user's first change clears it."""
    copy_hashes: tuple[str, ...] = ()
    """The hashes of the contents that sync has written to that mirror, or is about to write."""
    is_unplaced: bool = False
    """Whether the file came from another machine and has never been on this disk."""
    is_withheld: bool = False
    """Whether the file's note was withdrawn because its project is excluded."""
    adaptations: list[Adaptation] = []
    """The revisions that the archive holds only with this machine's folder in their records."""

    def adaptation_of(self, revision: Revision) -> Adaptation | None:
        return next((each for each in reversed(self.adaptations) if each.revision == revision), None)

    def as_local(self, revision: Revision) -> Revision:
        """Return the size and the hash that a revision has on this machine."""
        return adaptation.local if (adaptation := self.adaptation_of(revision)) else revision

    def keep_adaptation(self, new: Adaptation) -> None:
        """Add an adaptation whose bytes are archived, and drop those that it makes redundant."""
        needed = (each for each in self.adaptations if any(map(each.revision.shared_with, self.revisions)))
        self.adaptations = [*(each for each in needed if not new.revision.extends(each.revision)), new]

    @property
    def histories(self) -> list[FileHistory]:
        return [*self.posted_histories, *(copy.history for copy in self.copies), *filter(None, [self.history])]

    @property
    def revisions(self) -> list[Revision]:
        """All the revisions that the archive should hold."""
        known = (revision for history in self.histories for revision in history.revisions)
        return [revision for revision in dict.fromkeys([*known, *self.remote_versions]) if revision not in self.missing]
