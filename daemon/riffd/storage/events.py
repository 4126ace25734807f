"""The events on the bus. Each event has the key of its entry, and holds no conversation text."""

from msgspec import Struct

from riffd.transcript.issues import Issue


class Event(Struct, frozen=True):
    key: str


class EntryChanged(Event, frozen=True):
    """The entry's state or its archived bytes have changed, or the entry was removed."""


class IssueOpened(Event, frozen=True):
    issue: Issue


class IssueResolved(Event, frozen=True):
    issue: Issue


class RepairApplied(Event, frozen=True):
    repair_id: str
    rules: list[str]
    undoes: str | None


class DuplicateFound(Event, frozen=True):
    event_id: str
    line: int
    stage: str


class ReadRepeated(Event, frozen=True):
    """A read was repeated needlessly. Legitimate repeats are counted, but not published."""

    call_id: str | None
    tool: str
    tokens: int
