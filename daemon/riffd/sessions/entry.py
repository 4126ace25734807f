"""What riffd knows of one file, beyond its bytes."""

import os
from collections.abc import Container

import msgspec

from riffd.agents import agent_of
from riffd.archive.manifest import Manifest, Version
from riffd.sessions.places import original_of, owner_of, session_id_of
from riffd.transcript.agent import Agent, Kind
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.summary import NO_PAST, Past, Summary
from riffd.watch.tailer import Stamp


class Entry(Manifest, omit_defaults=True, kw_only=True):
    kind: Kind
    stamp: Stamp | None = None
    """The file as it was last read in full."""
    on_disk: bool = True
    summary: Summary = Summary()
    issues: tuple[Issue, ...] = ()
    checked_with: str = ""
    """The release and the rules that found `issues`."""
    foreign: str | None = None
    awaits_client: bool = msgspec.field(default=False, name="unsettled")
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
    repeats_announced: int = 0
    """How many of its wasted reads have been on the bus."""

    @property
    def agent(self) -> Agent:
        return agent_of(self.path)

    @property
    def is_session(self) -> bool:
        return self.kind is Kind.TRANSCRIPT and bool(self.versions)

    @property
    def session_id(self) -> str:
        return session_id_of(self.path)

    @property
    def is_subagent(self) -> bool:
        """Lists ask this of thousands of entries, and only one without messages has nothing but its place to go by."""
        return self.summary.is_subagent or (not self.summary.messages and owner_of(self.path) is not None)

    @property
    def owner(self) -> str:
        """The path of the main transcript, which may be its own."""
        return owner_of(self.path, self.summary) or self.path

    @property
    def conversation(self) -> set[str | None]:
        """The paths by which `forget` reaches it: its own, its owner's, and those of what it is a copy of."""
        original = original_of(self.path)
        return {self.path, self.owner, original, original and owner_of(original)}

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

    def fuller_version(self, messages: int, repaired: Container[int]) -> int | None:
        """The archived version with the most messages, if it has more. What a repair rewrote may just hold copies."""
        fuller = [(v.messages, v.number) for v in self.versions if v.messages > messages and v.number not in repaired]
        return max(fuller)[1] if fuller else None
