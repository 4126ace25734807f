"""From a file here to an address that holds anywhere, and from an address back to a path here."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from riffd.agents import AGENTS, agent_of
from riffd.base.errors import RiffdError
from riffd.base.paths import rebased
from riffd.features.sync.address import Address
from riffd.features.sync.files import TrackedFile
from riffd.features.sync.folders import ProjectFolders, respelled
from riffd.features.sync.parts import Parts
from riffd.features.sync.renames import Renames, was_restored_elsewhere
from riffd.features.sync.routing import route
from riffd.storage.bases import built_on
from riffd.storage.copies import Copies
from riffd.storage.entry import Entry
from riffd.storage.places import (
    conversation_of,
    has_short_id,
    is_main,
    is_shared,
    is_unique,
    original_of,
    portable_name,
    split_place,
)
from riffd.storage.scope import place_in
from riffd.storage.tombstones import Target
from riffd.transcript.agent import BRANCHES, WHOLE_IDS, Agent, Kind

SENT = "sent"
_SHELF = ".sync-conflict-riffd-"


class Destination(NamedTuple):
    path: str
    project: str | None
    """The working directory here, if there is one."""
    may_place: bool
    """Whether a file that has never been here belongs on the disk."""


def key_of(path: str, conversation: str | None = None) -> str:
    """The same for every copy of a file on this machine, until the copies diverge."""
    key = f"{conversation or conversation_of(path)} {portable_name(path)[1]}"
    return f"{key} #{BRANCHES[path]}" if path in BRANCHES else key


def identify_copies(file: TrackedFile) -> None:
    """The session that shows a diverged copy is looked up by a path beside the file, where it need not be."""
    for copy in file.copies:
        if copy.name and has_short_id(path := beside(file.path, copy.name)):
            WHOLE_IDS[path] = copy.id


def beside(path: str, name: str) -> str:
    return os.path.join(os.path.dirname(path), name)


def shelf_path(path: str, label: str) -> str:
    """Where the archive alone holds other editions of a file. As a conflict copy, it is part of the session."""
    stem, suffix = os.path.splitext(path)
    return f"{stem}{_SHELF}{label}{suffix}"


def is_of_a_project(path: str) -> bool:
    """Whether only its project's folder tells it from others of its name, as with memory."""
    return is_shared(path) and agent_of(path).projects.project_folder_of(path) is not None


def _are_beside(one: str, other: str) -> bool:
    return agent_of(one).projects.project_folder_of(one) == agent_of(other).projects.project_folder_of(other)


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and "\0" not in part and "/" not in part


class Places:
    def __init__(self, parts: Parts) -> None:
        self._catalog, self._scope = parts.catalog, parts.scope
        self.copies = Copies(parts.catalog, parts.scope)
        self._folders = ProjectFolders(parts.scope)
        self._renames = Renames(parts.catalog, parts.journal)
        mapped = (
            (os.path.normpath(there), os.path.normpath(here)) for there, here in parts.settings.sync.paths.items()
        )
        self._mapped = sorted(mapped, key=lambda pair: -len(pair[0]))

    def _expanded(self, folder: str, home: str | None = None) -> str:
        return rebased(folder, "~", home or self._scope.home) or folder

    def is_synced(self, entry: Entry) -> bool:
        return bool(entry.versions) and self._scope.covers(entry.path) and original_of(entry.path) is None

    def copies_in_branch(self, path: str) -> list[Entry]:
        """The copies of a file that sync takes for one."""
        branch = BRANCHES.get(path, "")
        return [copy for copy in self._catalog.copies_at(path) if copy.branch == branch and self.is_synced(copy)]

    def entry_like(self, path: str) -> Entry | None:
        """Of the copies of a file, the one that sync follows: on the disk, not an older version, and changed last."""
        if len(copies := self.copies_in_branch(path)) < 2:
            return next(iter(copies), None)
        copies, is_behind = [copy for copy in copies if copy.on_disk] or copies, self.copies.is_behind
        ahead = [one for one in copies if not any(is_behind(one, e) and not is_behind(e, one) for e in copies)]
        latest = max(ahead or copies, key=lambda copy: copy.stamp.ctime_ns if copy.stamp else 0)
        identical = (copy for copy in copies if copy.versions[-1].sha256 == latest.versions[-1].sha256)
        return min(identical, key=lambda copy: (copy.first_seen_at, copy is not latest))

    def holders_of(self, path: str) -> list[Entry]:
        """Every entry that may hold an edition of the file."""
        name = portable_name(path)
        related = self._catalog.in_conversation(conversation_of(path))
        shelves = (e for e in related if _SHELF in e.path and portable_name(original_of(e.path) or e.path) == name)
        return [*self._catalog.copies_at(path), *shelves]

    def existing_shelf(self, path: str, label: str) -> str | None:
        name, branch = os.path.basename(shelf_path(path, label)), BRANCHES.get(path, "")
        return next((each.path for each in self.holders_of(path) if (each.name, each.branch) == (name, branch)), None)

    def sent_shelf(self, path: str) -> str | None:
        """Where the archive has the bytes that came, if the file here had to differ from them."""
        return self.existing_shelf(path, SENT)

    def sessions_of(self, conversation: str) -> list[Entry]:
        """The main transcripts that a file serves, those on the disk first."""
        users = filter(self.is_synced, self._catalog.users_of(conversation))
        return sorted(users, key=lambda main: (not main.on_disk, not main.summary.project, -main.modified_at))

    def _sessions_around(self, path: str, conversation: str, branch: str) -> list[Entry]:
        """The same, but first the copy that a side file at this path lies beside, and then those of its branch."""
        mains = self.sessions_of(conversation)
        if not any(main.branch for main in mains):
            return mains
        return sorted(mains, key=lambda main: (not _are_beside(main.path, path), main.branch != branch))

    def address_of(self, entry: Entry) -> Address | None:
        """None while no session claims a side file, since its project might be an excluded one."""
        itself = entry if entry.kind is Kind.TRANSCRIPT else None
        mains = [entry] if entry.is_main else self._sessions_around(entry.path, entry.conversation, entry.branch)
        if (main := next(iter(mains), itself)) is None:
            return None
        # One that names no working directory has that of the sessions beside it.
        beside_it = (other for shared in main.uses for other in self.sessions_of(shared))
        guide = main if main.summary.project else next((other for other in beside_it if other.summary.project), main)
        project, member = guide.summary.project or "", None
        if is_of_a_project(entry.path):
            guide = next(filter(self._folders.is_in_its_folder, mains), guide)
            project = self._folders.project_of_folder(guide, is_strict=self._folders.has_a_folder_elsewhere(guide))
            members = (each for each in mains if each.summary.project == project and not was_restored_elsewhere(each))
            member = next(members, None)
        elif guide is main and (main.branch or len(self._catalog.copies_of(main)) > 1):
            project = self._folders.project_of_folder(main, is_strict=bool(main.branch))
        aliases = (rebased(project, os.path.realpath(self._expanded(here)), there) for there, here in self._mapped)
        return Address(
            agent=entry.agent.name,
            name=portable_name(entry.path)[1],
            conversation=entry.conversation,
            folder=self._folders.name_of(main.path),
            project=project,
            home=guide.home or self._scope.home,
            aliases=tuple(filter(None, aliases)),
            is_gone=not entry.on_disk or not (main.on_disk or is_shared(entry.path)),
            session=member.conversation if member else "",
            former_projects=self._renames.former_names(member) if member else (),
            branch=entry.branch,
        )

    def bare_address(self, path: str) -> Address:
        return Address(*portable_name(path), conversation_of(path), self._folders.name_of(path))

    def address_for(self, target: Target) -> Address:
        """How a forget names its target to the other machines. It reveals no more of the project than its folder."""
        address = replace(self.bare_address(target.path), conversation=target.conversation)
        if is_unique(target.conversation):
            return address
        pairs = ((os.path.realpath(self._expanded(here)), self._expanded(there)) for there, here in self._mapped)
        folders = (respelled(agent_of(target.path), address.folder, here, there) for here, there in pairs)
        return replace(address, home=self._scope.home, other_folders=tuple(filter(None, folders)))

    def target_of(self, address: Address) -> Target:
        """What another machine's forget names on this machine."""
        path = self.path_of(address)
        if not (is_unique(address.conversation) or address.project):
            path = next(self._paths_by_folder(address), path)
        copies = [*filter(None, [self.entry_like(path)]), *self._catalog.copies_at(path)]
        return Target.at(self._catalog, copies[0].path if copies else path)

    def _paths_by_folder(self, address: Address) -> Iterator[str]:
        """The files here for an address that only its folder's name identifies, which differs between machines."""
        agent = agent_of(self.path_of(address))
        mapped = ((self._expanded(there, address.home), self._expanded(here)) for there, here in self._mapped)
        folders = (
            *(respelled(agent, address.folder, there, here) for there, here in mapped),
            *address.other_folders,
            *(
                respelled(agent, each, address.home, self._scope.home)
                for each in (*address.other_folders, address.folder)
            ),
            address.folder,
        )
        for folder in filter(_is_plain, filter(None, folders)):
            path = self._checked(agent, address.name, self._scope.watched_for(agent), folder)
            if os.path.lexists(path) or self._catalog.at(path) is not None:
                yield path
            yield from (entry.path for entry in list(self._catalog.entries.values()) if path in entry.former_paths)

    def key_for(self, address: Address) -> str:
        """The key that sync's state has, or would have, for another machine's file."""
        return key_of(self.path_of(address))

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
        candidates: Iterable[str] = self._candidates(address)
        if address.session:
            candidates = self._projects_for_memory(address)
        return next((os.path.realpath(each) for each in candidates if os.path.isdir(each)), None)

    def _projects_for_memory(self, address: Address) -> Iterator[str]:
        """Besides the project's own paths, those that either side has renamed it from or to. The surest come first."""
        present = self._candidates(address)
        former = (replace(address, project=project, aliases=()) for project in address.former_projects)
        paths = [*present, *chain.from_iterable(map(self._candidates, former))]
        known = {*paths, *map(os.path.realpath, paths)}

        def projects_of(mains: Iterable[Entry]) -> Iterator[str]:
            for main in filter(self._folders.is_in_its_folder, mains):
                if not known.isdisjoint((project := main.summary.project or "", *self._renames.former_names(main))):
                    yield project

        guides = [main for main in self.sessions_of(address.session) if main.on_disk]
        # If the session is in the project that the path names, or in several, no rename has to be looked for.
        if not {main.summary.project for main in guides} & {*map(os.path.realpath, present)}:
            yield from projects_of(guides)
        yield from present
        yield from projects_of(self._renames.moved_sessions(address.agent))
        yield from paths
        yield from (main.summary.project or "" for main in guides if self._renames.is_stand_in(main))

    def path_of(self, address: Address) -> str:
        """Raises unless it is a session's file in the agent's folder."""
        if (agent := next((each for each in AGENTS if each.name == address.agent), None)) is None:
            raise RiffdError(f"it is of an agent that this riffd does not know ({address.agent!r}); upgrade riffd")
        if not all(map(_is_plain, (address.folder, *address.name.split("/")))):
            raise RiffdError("its name could lead outside the agent's folder, so it is refused")
        project = self.project_for(address)
        folder = (agent.projects.project_folder_for(project) if project else None) or address.folder
        if agent.projects.is_named_folder(f"{self._scope.watched_for(agent)}/{address.folder}"):
            folder = address.folder
        path = self._checked(agent, address.name, self._scope.watched_for(agent), folder)
        return route(self._catalog, path, address)

    def excludes(self, address: Address) -> bool:
        """Under any of the paths that its project may have here."""
        folders = filter(None, (*self._candidates(address), self.project_for(address)))
        agents = [agent for agent in AGENTS if agent.name == address.agent and self._scope.has_exclusions]
        return any(self._scope.excludes_project(agent, folder) for folder in folders for agent in agents)

    def locate(self, address: Address) -> Destination | None:
        """None if its project is excluded here."""
        agent, project = agent_of(path := self.path_of(address)), self.project_for(address)
        if self.excludes(address):
            return None
        may_place = project is not None
        if not (is_main(path) or is_shared(path)) and (
            mains := self._sessions_around(path, conversation_of(path), address.branch)
        ):
            is_in_a_project = agent.projects.project_folder_of(path) is not None
            # If its own copy of the session has not arrived yet, it goes where that will.
            if not is_in_a_project or mains[0].branch == address.branch or _are_beside(mains[0].path, path):
                may_place = mains[0].on_disk
                if is_in_a_project:
                    path = self._checked(agent, address.name, *split_place(mains[0].path, self._scope.as_linked))
                    path = route(self._catalog, path, address)
        elif project is not None and address.branch and agent.projects.has_project_folder(path):
            may_place = agent.projects.project_folder_for(project) in (None, self._folders.name_of(path))
        may_place = (may_place and not address.is_gone) or bool(built_on(self._catalog, path))
        return None if self._scope.excludes(path, project or address.project) else Destination(path, project, may_place)

    def _checked(self, agent: Agent, name: str, watched: str, folder: str) -> str:
        """With its symlinks resolved, it must be a file that riffd would archive, under the very name that came."""
        path = place_in(agent, name, watched, folder)
        is_known = self._scope.contains(path) and self._scope.kind_of(path) is not None and agent_of(path) is agent
        if not is_known or original_of(path) is not None or agent.layout.name_of(path) != name:
            raise RiffdError("its name is not that of a session's file in the agent's folder, so it is refused")
        return path
