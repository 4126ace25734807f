"""The machine-independent name of a synced file."""

from msgspec import Struct, field


class Address(Struct, frozen=True, omit_defaults=True):
    """Holds what another machine needs to choose its local path for a file."""

    agent: str
    name: str
    conversation: str
    folder: str
    """The name of the file's project folder on the sender."""
    project: str = ""
    home: str = ""
    aliases: tuple[str, ...] = ()
    """The paths that the project has on other machines, according to the sender's `sync.paths`."""
    is_gone: bool = False
    """Whether the sender had the file only in its archive."""
    session: str = ""
    """For a project's memory, the conversation of one of its sessions. It helps to find a project that has moved."""
    former_projects: tuple[str, ...] = ()
    """For a project's memory, the paths that the project had on the sender before `riffd move` renamed it."""
    sync_label: str = field(default="", name="branch")
    """A label that distinguishes copies of one file that have diverged on one machine."""
    other_folders: tuple[str, ...] = ()
    """The names that `folder` has on other machines, according to the sender's `sync.paths`.

    Only a forget sets it, because its address has no `project`.
    """
