"""The events that sync publishes about sessions. Memory files and plans raise an event only when they diverge."""

from riffd.storage.events import Event


class SessionSent(Event, frozen=True):
    """A session was pushed. This is published once its client has exited, and not for each append."""

    size: int


class SessionTaken(Event, frozen=True):
    """A session was pulled. This is published at most once a minute while the session is open on the other machine."""

    machine: str
    size: int
    placed: bool


class SessionDiverged(Event, frozen=True):
    machine: str
    copy: str
    """The local path of the other machine's version."""
