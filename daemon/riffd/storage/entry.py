"""The catalog's record of one file: everything that riffd knows about it apart from its bytes."""

import re
import time
from collections.abc import Container

import msgspec
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp
from riffd.storage.manifest import Manifest, Version
from riffd.storage.places import conversation_of, original_of, owner_of, project_of, session_id_of, shared_id
from riffd.storage.repositories import Checkout
from riffd.transcript.agent import Agent, FileKind
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary
from riffd.transcript.times import epoch_seconds

LIVE_SECONDS = 600
_CLOCK_SKEW_SECONDS = 300
PULLS_IN_PROGRESS: dict[str, tuple[str, int]] = {}
"""For each path that sync is writing now, the machine that sent the bytes and the number of messages before them."""


class Entry(Manifest, frozen=True, omit_defaults=True, kw_only=True):
    """Only the catalog changes an entry, through the methods of `EntryUpdates`."""

    kind: FileKind
    stamp: FileStamp | None = None
    """The file's stamp when it was last read to its end."""
    on_disk: bool = True
    summary: Summary = Summary()
    issues: tuple[Issue, ...] = ()
    checked_with: str = ""
    """Identifies the build and the rules that found `issues`."""
    foreign: str | None = None
    awaits_client: bool = msgspec.field(default=False, name="unsettled")
    """The file was checked as live, and needs another check once its client has exited."""
    seen_active: bool = False
    """The file has changed while a daemon was running."""
    edges_only: bool = False
    """The last append was verified only by the edges of the earlier bytes, so their middle may have changed."""
    client_inode: int | None = None
    """The file's inode when a client on this machine was last seen using it."""
    open_until: float = 0.0
    """Until this time, an unfinished end is not an issue, because a client may be running on another machine."""
    past: ArchivedHistory = NO_HISTORY
    outgrown: tuple[int, ...] = ()
    """The versions whose messages are all in a later one."""
    repeats_announced: int = 0
    """How many of the session's wasted reads have been published on the bus."""

    home: str = ""
    """The home folder of the user who had the session's project at its path."""
    is_named: bool = False
    """The file is outside the agents' default folders, in a folder that the user named."""
    moved_to: str | None = None
    """The project that riffd has put the session in."""
    former_paths: tuple[str, ...] = ()
    gone_at: float = 0.0
    """When the file was found to be gone, or zero while it exists."""
    mode: int = 0o600
    restored: tuple[int, float] | None = None
    """The mtime that a restore gave the file, in nanoseconds, and the time of its last real change."""
    recognised_as: str | None = None
    """The file's agent, if it was recognised only by the content."""
    whole_id: str = ""
    """The session's id, if the file name holds only the start of it."""
    sync_label: str = msgspec.field(default="", name="branch")
    """The label under which the file is synced, if it has diverged from another copy on this machine."""
    first_seen_at: float = 0.0
    """A time at which the file is known to have been on this machine. Earlier releases did not record it."""
    is_received: bool = False
    """Sync wrote the file to the disk."""
    checkout: Checkout | None = None
    """The session's place in a git repository, as last seen. It outlives the worktree."""
    seen_branch: str = ""
    """The git branch that was checked out when the session last changed, for an agent whose records name none."""
    written_on: tuple[str, int] | None = None
    """Another machine that added messages to the session, and how many the session then had."""

    @property
    def repository(self) -> str | None:
        """The normalised remote of the session's repository, or else its root commit."""
        return (self.checkout.name if self.checkout else None) or self.summary.remote

    @property
    def git_branch(self) -> str | None:
        return self.summary.branch or self.seen_branch or None

    @property
    def other_machine(self) -> str | None:
        """The name of the machine that wrote the last message, unless that is this machine."""
        if (pull := PULLS_IN_PROGRESS.get(self.path)) and pull[1] != self.summary.messages:
            return pull[0]
        return self.written_on[0] if self.written_on and self.written_on[1] == self.summary.messages else None

    @property
    def agent(self) -> Agent:
        return agent_of(self.path)

    @property
    def is_session(self) -> bool:
        return self.kind is FileKind.TRANSCRIPT and bool(self.versions)

    @property
    def is_plain_text(self) -> bool:
        """Whether it is a side file that holds no JSON. Some side files are transcripts, such as conflict copies."""
        return self.kind is FileKind.SIDE_FILE and not re.search(r"\.jsonl?(\.|$)", self.name)

    @property
    def is_live(self) -> bool:
        """Whether a client has written to the file recently, so that more is likely to follow."""
        return self.seen_active and time.time() - self.modified_at < LIVE_SECONDS

    @property
    def session_id(self) -> str:
        return self.whole_id.rpartition("/")[2] or session_id_of(self.path, self.summary)

    @property
    def is_subagent(self) -> bool:
        """Listings call this for thousands of entries, so the path is examined only for an entry without messages."""
        return self.summary.is_subagent or (not self.summary.messages and owner_of(self.path) is not None)

    @property
    def owner(self) -> str:
        """The path of the session's main transcript, which may be this entry's own path."""
        return owner_of(self.path, self.summary) or self.path

    @property
    def is_main(self) -> bool:
        return self.kind is FileKind.TRANSCRIPT and not self.is_subagent

    @property
    def conversation(self) -> str:
        if self.whole_id:
            return f"{agent_of(original_of(self.path) or self.path).name}:{self.whole_id}"
        return conversation_of(self.path, self.summary)

    @property
    def uses(self) -> list[str]:
        """The conversation ids of the shared files that a main transcript's session uses."""
        return self._used_at(self.path)

    @property
    def formerly_used(self) -> list[str]:
        """Like `uses`, for the projects that the session has left."""
        return [shared for path in self.former_paths for shared in self._used_at(path)]

    def _used_at(self, path: str) -> list[str]:
        shared = self.agent.layout.shared_by(path, self.summary) if self.is_main else []
        return [shared_id(self.agent.name, each) for each in shared]

    def placed(self, summary: Summary) -> Summary:
        """Return the summary with the project that the session is in now."""
        project = project_of(self.path, summary, self.moved_to)
        return summary if project == summary.project else replace(summary, project=project)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def modified_at(self) -> float:
        if self.restored and self.stamp and self.stamp.mtime_ns == self.restored[0]:
            return self.restored[1]
        return self.stamp.mtime_ns / 1e9 if self.stamp else self.versions[-1].saved_at if self.versions else 0.0

    @property
    def active_at(self) -> float:
        """The time of the last message, which a copy of the file keeps. A time in the future is not believed."""
        last = epoch_seconds(self.summary.last_message_at or self.summary.last_active_at)
        return last if last is not None and last <= time.time() + _CLOCK_SKEW_SECONDS else self.modified_at

    @property
    def recency(self) -> tuple[float, float]:
        """The key by which lists sort sessions."""
        return self.active_at, self.modified_at

    @property
    def health(self) -> str:
        found = {issue.severity for issue in self.issues}
        return next((severity.value for severity in Severity if severity in found), "healthy")

    @property
    def held_messages(self) -> bool:
        return any(version.messages for version in self.versions)

    def is_only_copy(self, version: Version) -> bool:
        """Whether the version is the newest, or holds messages that no later version does."""
        if version.messages and version.number not in self.outgrown:
            return True
        return all(later.messages < version.messages for later in self.versions if later.number > version.number)

    @property
    def best_version(self) -> Version | None:
        """The newest version that holds messages, or else the newest."""
        return next((version for version in reversed(self.versions) if version.messages), self.current)

    def chosen_version(self, number: int | None) -> Version:
        if (version := self.best_version if number is None else self.version(number)) is None:
            numbers = ", ".join(str(each.number) for each in self.versions)
            raise RiffdError(f"the archive has no version {number} of {self.path}; it has {numbers}")
        return version

    def fuller_version(self, messages: int, repaired: Container[int]) -> int | None:
        """Return the archived version with the most messages, if it has more than `messages`.

        Versions that a repair rewrote are skipped, because their extra messages may just be duplicates.
        """
        fuller = [(v.messages, v.number) for v in self.versions if v.messages > messages and v.number not in repaired]
        return max(fuller)[1] if fuller else None
