"""What riffd knows of one file, beyond its bytes."""

import os
import re
import time
from collections.abc import Container

import msgspec
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.base.files import Stamp
from riffd.storage.manifest import Manifest, Version
from riffd.storage.places import conversation_of, original_of, owner_of, project_of, session_id_of, shared_id
from riffd.transcript.agent import Agent, Kind
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary

LIVE_SECONDS = 600


class Entry(Manifest, frozen=True, omit_defaults=True, kw_only=True):
    """Only the catalog changes an entry, through the methods of `EntryUpdates`."""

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
    past: ArchivedHistory = NO_HISTORY
    outgrown: tuple[int, ...] = ()
    """The versions whose messages are all in a later one."""
    repeats_announced: int = 0
    """How many of its wasted reads have been on the bus."""

    home: str = ""
    """The home folder of the user who had the session's project at its path."""
    is_named: bool = False
    """It is in no agent's usual folder: the user named its own."""
    moved_to: str | None = None
    """The project that riffd has put the session in."""
    former_paths: tuple[str, ...] = ()
    gone_at: float = 0.0
    """When it was found to be gone, while it is."""
    mode: int = 0o600
    restored: tuple[int, float] | None = None
    """The mtime that a restore gave it, in nanoseconds, and when it had really last changed."""
    recognised_as: str | None = None
    """Its agent, if only its content told that."""
    whole_id: str = ""
    """Its session's id, if its name holds only the start of that."""
    branch: str = ""
    """The label under which it is synced, if it has diverged from another copy on this machine."""
    first_seen_at: float = 0.0
    """A time at which the file is known to have been on this machine. Earlier releases did not record it."""
    is_received: bool = False
    """Sync has put it on the disk."""

    @property
    def agent(self) -> Agent:
        return agent_of(self.path)

    @property
    def is_session(self) -> bool:
        return self.kind is Kind.TRANSCRIPT and bool(self.versions)

    @property
    def is_plain_text(self) -> bool:
        """Whether it is a side file that holds no JSON. Some side files are transcripts, such as conflict copies."""
        return self.kind is Kind.SIDE_FILE and not re.search(r"\.jsonl?(\.|$)", self.name)

    @property
    def is_live(self) -> bool:
        """Whether a client has written to it lately, so that more is likely to come."""
        return self.seen_active and time.time() - self.modified_at < LIVE_SECONDS

    @property
    def session_id(self) -> str:
        return self.whole_id.rpartition("/")[2] or session_id_of(self.path, self.summary)

    @property
    def is_subagent(self) -> bool:
        """Lists ask this of thousands of entries, and only one without messages has nothing but its place to go by."""
        return self.summary.is_subagent or (not self.summary.messages and owner_of(self.path) is not None)

    @property
    def owner(self) -> str:
        """The path of the main transcript, which may be its own."""
        return owner_of(self.path, self.summary) or self.path

    @property
    def is_main(self) -> bool:
        return self.kind is Kind.TRANSCRIPT and not self.is_subagent

    @property
    def conversation(self) -> str:
        if self.whole_id:
            return f"{agent_of(original_of(self.path) or self.path).name}:{self.whole_id}"
        return conversation_of(self.path, self.summary)

    @property
    def uses(self) -> list[str]:
        """The shared files of a main transcript's session, each kind by its `conversation`."""
        return self._used_at(self.path)

    @property
    def once_used(self) -> list[str]:
        """The same, in the projects that it has left."""
        return [shared for path in self.former_paths for shared in self._used_at(path)]

    def _used_at(self, path: str) -> list[str]:
        shared = self.agent.layout.shared_by(path, self.summary) if self.is_main else []
        return [shared_id(self.agent.name, each) for each in shared]

    def placed(self, summary: Summary) -> Summary:
        """With the project that the session is in now."""
        project = project_of(self.path, summary, self.moved_to)
        return summary if project == summary.project else replace(summary, project=project)

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def modified_at(self) -> float:
        if self.restored and self.stamp and self.stamp.mtime_ns == self.restored[0]:
            return self.restored[1]
        return self.stamp.mtime_ns / 1e9 if self.stamp else self.versions[-1].saved_at if self.versions else 0.0

    @property
    def health(self) -> str:
        found = {issue.severity for issue in self.issues}
        return next((severity.value for severity in Severity if severity in found), "healthy")

    @property
    def held_messages(self) -> bool:
        return any(version.messages for version in self.versions)

    def is_only_copy(self, version: Version) -> bool:
        """Whether it is the newest, or holds messages that no version after it does."""
        if version.messages and version.number not in self.outgrown:
            return True
        return all(later.messages < version.messages for later in self.versions if later.number > version.number)

    @property
    def best_version(self) -> Version | None:
        """The newest that holds messages, or else the newest."""
        return next((version for version in reversed(self.versions) if version.messages), self.current)

    def chosen_version(self, number: int | None) -> Version:
        if (version := self.best_version if number is None else self.version(number)) is None:
            numbers = ", ".join(str(each.number) for each in self.versions)
            raise RiffdError(f"the archive has no version {number} of {self.path}; it has {numbers}")
        return version

    def fuller_version(self, messages: int, repaired: Container[int]) -> int | None:
        """The archived version with the most messages, if it has more. What a repair rewrote may just hold copies."""
        fuller = [(v.messages, v.number) for v in self.versions if v.messages > messages and v.number not in repaired]
        return max(fuller)[1] if fuller else None
