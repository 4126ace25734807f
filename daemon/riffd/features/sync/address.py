"""The machine-independent name of a synced file."""

from msgspec import Struct, field

from riffd.storage.repositories import Checkout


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
    remote: str = ""
    """The normalised remote of the project's git repository. Earlier releases send none of the fields from here on."""
    root_commit: str = ""
    inside: str = ""
    """The project's path below the root of its worktree."""
    main_checkout: str = ""
    """The sender's main checkout, if the project is in a linked worktree."""
    git_branch: str = ""
    is_memory: bool = False

    @property
    def checkout(self) -> Checkout | None:
        """The project's place in its repository, without the sender's paths."""
        is_plain = self.inside[:1] in ("", "/") and "\0" not in self.inside and ".." not in self.inside.split("/")
        if is_plain and (self.remote or self.root_commit):
            return Checkout("", self.remote, self.inside, root_commit=self.root_commit)
        return None
