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
    """For a project's memory, the conversation of one of its sessions. It helps to find a project that has moved."""
    former_projects: tuple[str, ...] = ()
    """For a project's memory, the paths that the project had on the sender before `riffd move` renamed it."""
    branch: str = ""
    """Tells apart the copies of one file that have diverged on one machine."""
    other_folders: tuple[str, ...] = ()
    """In a forget, which has no `project`: what the sender's `sync.paths` makes of `folder` on other machines."""
