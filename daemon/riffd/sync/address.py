"""How a file is named between machines."""

from msgspec import Struct


class Address(Struct, frozen=True, omit_defaults=True):
    """Enough for another machine to find its own place for a file."""

    agent: str
    name: str
    conversation: str
    folder: str
    """The name of its project folder on the sender."""
    project: str = ""
    home: str = ""
    aliases: tuple[str, ...] = ()
    """Where the sender's `sync.paths` says that other machines have the project."""
    is_gone: bool = False
    """The sender had it only in its archive."""
    session: str = ""
    """For a file that sessions share, the conversation of one. It tells the project after either side has moved it."""
