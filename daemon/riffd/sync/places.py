"""From a file here to an address that holds anywhere, and from an address back to a path here."""

import os
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from riffd.agents import AGENTS, agent_of
from riffd.errors import RiffdError
from riffd.paths import rebased
from riffd.repair.tombstones import Target
from riffd.sessions.bases import built_on
from riffd.sessions.entry import Entry
from riffd.sessions.places import conversation_of, is_main, is_shared, original_of, split_place
from riffd.sessions.scope import place_in
from riffd.sync.address import Address
from riffd.sync.parts import Parts
from riffd.transcript.agent import Agent, Kind

SENT = "sent"
_SHELF = ".sync-conflict-riffd-"


class Spot(NamedTuple):
    path: str
    project: str | None
    """The working directory here, if there is one."""
    may_place: bool
    """Whether a file that has never been here belongs on the disk."""


def key_of(path: str) -> str:
    """The same for every copy of a file on this machine."""
    return f"{conversation_of(path)} {agent_of(path).name_of(path)}"


def beside(path: str, name: str) -> str:
    return os.path.join(os.path.dirname(path), name)


def shelf_path(path: str, label: str) -> str:
    """Where the archive alone holds other editions of a file. As a conflict copy, it is part of the session."""
    stem, suffix = os.path.splitext(path)
    return f"{stem}{_SHELF}{label}{suffix}"


def is_of_a_project(path: str) -> bool:
    """Whether only its project's folder tells it from others of its name, as with memory."""
    return is_shared(path) and agent_of(path).project_folder_of(path) is not None


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and "\0" not in part and "/" not in part


class Places:
    def __init__(self, parts: Parts) -> None:
        self._catalog, self._scope = parts.catalog, parts.scope
        mapped = (
            (os.path.normpath(there), os.path.normpath(here)) for there, here in parts.settings.sync.paths.items()
        )
        self._mapped = sorted(mapped, key=lambda pair: -len(pair[0]))

    def _expanded(self, folder: str, home: str | None = None) -> str:
        return rebased(folder, "~", home or self._scope.home) or folder

    def is_synced(self, entry: Entry) -> bool:
        return bool(entry.versions) and self._scope.covers(entry.path) and original_of(entry.path) is None

    def entry_like(self, path: str) -> Entry | None:
        """Of the copies of a file, the one that sync follows: on the disk, and changed last."""
        synced = filter(self.is_synced, self._catalog.copies_at(path))
        return max(synced, key=lambda e: (e.on_disk, e.stamp.ctime_ns if e.stamp else 0), default=None)

    def holders_of(self, path: str) -> list[Entry]:
        """Every entry that may hold an edition of the file."""
        name = agent_of(path).name_of(path)
        related = self._catalog.in_conversation(conversation_of(path))
        shelves = (e for e in related if _SHELF in e.path and e.agent.name_of(original_of(e.path) or e.path) == name)
        return [*self._catalog.copies_at(path), *shelves]

    def sent_shelf(self, path: str) -> str | None:
        """Where the archive has the bytes that came, if the file here had to differ from them."""
        name = os.path.basename(shelf_path(path, SENT))
        return next((entry.path for entry in self.holders_of(path) if entry.name == name), None)

    def sessions_of(self, conversation: str) -> list[Entry]:
        """The main transcripts that a file serves, those on the disk first."""
        users = filter(self.is_synced, self._catalog.users_of(conversation))
        return sorted(users, key=lambda main: (not main.on_disk, not main.summary.project, -main.modified_at))

    def address_of(self, entry: Entry) -> Address | None:
        """None while no session claims a side file, since its project might be an excluded one."""
        itself = entry if entry.kind is Kind.TRANSCRIPT else None
        if (main := itself if entry.is_main else next(iter(self.sessions_of(entry.conversation)), itself)) is None:
            return None
        # One that names no working directory has that of the sessions beside it.
        beside_it = (other for shared in main.uses for other in self.sessions_of(shared))
        guide = main if main.summary.project else next((other for other in beside_it if other.summary.project), main)
        project = guide.summary.project or ""
        aliases = (rebased(project, os.path.realpath(self._expanded(here)), there) for there, here in self._mapped)
        return Address(
            agent=entry.agent.name,
            name=entry.agent.name_of(entry.path),
            conversation=entry.conversation,
            folder=self._folder_name(main.path),
            project=project,
            home=guide.home or self._scope.home,
            aliases=tuple(filter(None, aliases)),
            is_gone=not entry.on_disk or not (main.on_disk or is_shared(entry.path)),
            session=main.conversation if is_of_a_project(entry.path) else "",
        )

    def bare_address(self, path: str) -> Address:
        agent = agent_of(path)
        return Address(agent.name, agent.name_of(path), conversation_of(path), self._folder_name(path))

    def address_for(self, target: Target) -> Address:
        """How a forget names its target to the other machines. It does not reveal the project's path."""
        return replace(self.bare_address(target.path), conversation=target.conversation)

    def target_of(self, address: Address) -> Target:
        """What another machine's forget names on this machine."""
        path = self.path_of(address)
        return Target.at(self._catalog, entry.path if (entry := self.entry_like(path)) else path)

    def key_for(self, address: Address) -> str:
        """The key that sync's state has, or would have, for another machine's file."""
        return key_of(self.path_of(address))

    def _folder_name(self, path: str) -> str:
        return os.path.basename(agent_of(path).project_folder_of(self._scope.as_linked(path)) or "") or "-"

    def _candidates(self, address: Address) -> list[str]:
        project = address.project
        found = [
            *(
                rebased(project, self._expanded(there, address.home), self._expanded(here))
                for there, here in self._mapped
            ),
            *map(self._expanded, address.aliases),
            rebased(project, address.home, self._scope.home),
            project,
        ]
        return [each for each in found if each and each.startswith("/") and "\0" not in each]

    def project_for(self, address: Address) -> str | None:
        placed = (main.summary.project for main in self.sessions_of(address.session) if main.on_disk)
        candidates = chain(self._candidates(address), filter(None, placed))
        return next((os.path.realpath(each) for each in candidates if os.path.isdir(each)), None)

    def path_of(self, address: Address) -> str:
        """Raises unless it is a session's file in the agent's folder."""
        if (agent := next((each for each in AGENTS if each.name == address.agent), None)) is None:
            raise RiffdError(f"it is of an agent that this riffd does not know ({address.agent!r}); upgrade riffd")
        if not all(map(_is_plain, (address.folder, *address.name.split("/")))):
            raise RiffdError("its name could lead outside the agent's folder, so it is refused")
        project = self.project_for(address)
        folder = (agent.project_folder_for(project) if project else None) or address.folder
        return self._checked(agent, address.name, self._scope.watched_for(agent), folder)

    def excludes(self, address: Address) -> bool:
        """Under any of the paths that its project may have here."""
        folders = filter(None, (*self._candidates(address), self.project_for(address)))
        agents = [agent for agent in AGENTS if agent.name == address.agent and self._scope.has_exclusions]
        return any(self._scope.excludes_project(agent, folder) for folder in folders for agent in agents)

    def locate(self, address: Address) -> Spot | None:
        """None if its project is excluded here."""
        agent, project = agent_of(path := self.path_of(address)), self.project_for(address)
        if self.excludes(address):
            return None
        may_place = project is not None
        if not (is_main(path) or is_shared(path)) and (mains := self.sessions_of(conversation_of(path))):
            may_place = mains[0].on_disk
            if agent.project_folder_of(path) is not None:
                path = self._checked(agent, address.name, *split_place(mains[0].path, self._scope.as_linked))
        may_place = (may_place and not address.is_gone) or bool(built_on(self._catalog, path))
        return None if self._scope.excludes(path) else Spot(path, project, may_place)

    def _checked(self, agent: Agent, name: str, watched: str, folder: str) -> str:
        """With its symlinks resolved, it must be a file that riffd would archive, under the very name that came."""
        path = place_in(agent, name, watched, folder)
        is_known = self._scope.contains(path) and self._scope.kind_of(path) is not None and agent_of(path) is agent
        if not is_known or original_of(path) is not None or agent.name_of(path) != name:
            raise RiffdError("its name is not that of a session's file in the agent's folder, so it is refused")
        return path
