"""What the archive knows about one file. It is stored as `index.json` beside that file's versions."""

import os

from msgspec import Struct

from riffd.rules.rule import Issue, Severity
from riffd.transcript.past import NO_PAST, Past
from riffd.transcript.summary import Summary
from riffd.watch.clients import main_transcript
from riffd.watch.layout import Kind, owner_of, session_id_of
from riffd.watch.tailer import Stamp


class Version(Struct, frozen=True):
    """The file's bytes from one rewrite to the next, as a run of zstd frames in `<number>.zst`."""

    number: int
    size: int
    stored: int
    """How much of the `.zst` file counts. A crash can leave more."""
    sha256: str
    saved_at: float
    messages: int = 0
    marks: tuple[tuple[int, int], ...] = ()
    """Places to start reading: an offset in the file, and the offset of the frame that starts there."""


class Entry(Struct, omit_defaults=True):
    key: str
    """Its folder's name. It stays the same when the file moves."""
    path: str
    kind: Kind
    versions: list[Version] = []
    last_number: int = 0
    stamp: Stamp | None = None
    """The file as it was last read in full."""
    on_disk: bool = True
    summary: Summary = Summary()
    issues: tuple[Issue, ...] = ()
    checked_with: str = ""
    """The release and the rules that found `issues`."""
    foreign: str | None = None
    unsettled: bool = False
    """It was judged as live, and needs another look once its client has gone."""
    seen_active: bool = False
    """It has changed under a running daemon."""
    edges_only: bool = False
    """Its last bytes were taken as an append on the evidence of its edges, so its middle may have changed."""
    client_inode: int | None = None
    """Which file it was when a client on this machine was last seen with it."""
    open_until: float = 0.0
    """Until then, its unfinished end is left to a client that may be running on another machine."""
    past: Past = NO_PAST
    outgrown: tuple[int, ...] = ()
    """The versions whose messages are all in a later one."""
    verified_at: float = 0.0
    """When its versions were last read back."""

    @property
    def current(self) -> Version | None:
        return self.versions[-1] if self.versions else None

    @property
    def is_session(self) -> bool:
        return self.kind is Kind.TRANSCRIPT and bool(self.versions)

    @property
    def session_id(self) -> str:
        return session_id_of(self.path)

    @property
    def is_subagent(self) -> bool:
        """Lists ask this of thousands of entries, so most paths are passed over without being taken apart."""
        return self.summary.is_subagent or ("/subagents/" in self.path and owner_of(self.path) is not None)

    @property
    def owner(self) -> str:
        """The path of the main transcript, which may be its own."""
        return main_transcript(self.path, self.summary)

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def modified_at(self) -> float:
        return self.stamp.mtime_ns / 1e9 if self.stamp else self.versions[-1].saved_at if self.versions else 0.0

    @property
    def health(self) -> str:
        found = {issue.severity for issue in self.issues}
        return next((severity.value for severity in Severity if severity in found), "healthy")

    def version(self, number: int) -> Version | None:
        return next((version for version in self.versions if version.number == number), None)

    @property
    def held_messages(self) -> bool:
        return any(version.messages for version in self.versions)

    def is_only_copy(self, version: Version) -> bool:
        """Whether it is the newest, or holds more messages than any version after it."""
        return all(later.messages < version.messages for later in self.versions if later.number > version.number)

    @property
    def best_version(self) -> Version | None:
        """The newest that holds messages, or else the newest."""
        return next((version for version in reversed(self.versions) if version.messages), self.current)
