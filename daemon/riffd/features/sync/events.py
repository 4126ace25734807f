"""What sync did to a session. Of other files, only memory and plans raise one, when they diverge."""

from riffd.storage.events import Event


class SessionSent(Event, frozen=True):
    """Not for each append: once its client has gone."""

    size: int


class SessionTaken(Event, frozen=True):
    """At most once a minute while a client has it open on the other machine."""

    machine: str
    size: int
    placed: bool


class SessionDiverged(Event, frozen=True):
    machine: str
    copy: str
    """The path of the other machine's version here."""
