"""Translates a local file into a machine-independent address, and an address back into a local path."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from riffd.agents import AGENTS, agent_of
from riffd.base.errors import RiffdError
from riffd.base.paths import rebased
from riffd.features.sync.address import Address
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.folders import ProjectFolders, rebased_folder_name
from riffd.features.sync.matching import folders_for, with_repository
from riffd.features.sync.renames import Renames, was_restored_elsewhere
from riffd.features.sync.routing import route
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.bases import built_on
from riffd.storage.copies import Copies
from riffd.storage.entry import Entry
from riffd.storage.origins import directory_named_by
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
from riffd.storage.repositories import checkout_of
from riffd.storage.scope import place_in
from riffd.storage.tombstones import ForgetTarget
from riffd.transcript.agent import SYNC_LABELS, WHOLE_IDS, Agent, FileKind

AS_RECEIVED = "sent"
_REMOTE_VERSION_INFIX = ".sync-conflict-riffd-"


class Destination(NamedTuple):
    path: str
    project: str | None
    """The local working directory, if it exists."""
    may_place: bool
    """Whether a file that has never been on this machine may be written to the disk."""
    project_there: str = ""
    """The working directory on the sender."""


def key_of(path: str, conversation: str | None = None) -> str:
    """Return the file's key in the sync state. All local copies of a file share it until they diverge."""
    key = f"{conversation or conversation_of(path)} {portable_name(path)[1]}"
    return f"{key} #{SYNC_LABELS[path]}" if path in SYNC_LABELS else key


def identify_copies(file: TrackedFile) -> None:
    """Register the session id of each diverged copy, because it is looked up by a sibling path that may not exist."""
    for copy in file.copies:
        if copy.name and has_short_id(path := sibling_path(file.path, copy.name)):
            WHOLE_IDS[path] = copy.id


def sibling_path(path: str, name: str) -> str:
    return os.path.join(os.path.dirname(path), name)


def remote_version_path(path: str, label: str) -> str:
    """Return the path of a remote-version entry, which holds other revisions of a file in the archive only.

    The path has the form of a conflict copy, so the entry counts as part of the session.
    """
    stem, suffix = os.path.splitext(path)
    return f"{stem}{_REMOTE_VERSION_INFIX}{label}{suffix}"


def is_project_scoped(path: str) -> bool:
    """Return whether only its project folder distinguishes the file from others of the same name, as with memory."""
    return is_shared(path) and agent_of(path).projects.project_folder_of(path) is not None


def _share_project_folder(one: str, other: str) -> bool:
    return agent_of(one).projects.project_folder_of(one) == agent_of(other).projects.project_folder_of(other)


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and "\0" not in part and "/" not in part


def _absolute(paths: Iterable[str | None]) -> list[str]:
    return [each for each in paths if each and each.startswith("/") and "\0" not in each]


class AddressResolver:
    def __init__(self, deps: SyncDependencies) -> None:
        self._catalog, self._scope, self._clones = deps.catalog, deps.scope, deps.clones
        self.copies = Copies(deps.catalog, deps.scope)
        self._folders = ProjectFolders(deps.scope)
        self._renames = Renames(deps.catalog, deps.journal)
        mapped = ((os.path.normpath(there), os.path.normpath(here)) for there, here in deps.settings.sync.paths.items())
        self._mapped = sorted(mapped, key=lambda pair: -len(pair[0]))

    def _expanded(self, folder: str, home: str | None = None) -> str:
        return rebased(folder, "~", home or self._scope.home) or folder

    def is_synced(self, entry: Entry) -> bool:
        return bool(entry.versions) and self._scope.covers(entry.path) and original_of(entry.path) is None

    def is_excluded(self, file: TrackedFile) -> bool:
        """Return whether a file has left sync because its project is excluded. It may have moved to that project."""
        if not self._scope.has_exclusions:
            return False
        paths = {file.path, *(copy.path for copy in self._catalog.copies_at(file.path))}
        return any(map(self._scope.excludes, paths)) and self.synced_entry(file.path) is None

    def copies_with_label(self, path: str) -> list[Entry]:
        """Return the copies of a file that sync treats as one file."""
        sync_label = SYNC_LABELS.get(path, "")
        return [
            copy for copy in self._catalog.copies_at(path) if copy.sync_label == sync_label and self.is_synced(copy)
        ]

    def synced_entry(self, path: str) -> Entry | None:
        """Return the copy of a file that sync follows.

        It prefers one that is on disk, then one that is not an older version of another, and then the one that changed
        last.
        """
        if len(copies := self.copies_with_label(path)) < 2:
            return next(iter(copies), None)
        copies, is_behind = [copy for copy in copies if copy.on_disk] or copies, self.copies.is_behind
        ahead = [one for one in copies if not any(is_behind(one, e) and not is_behind(e, one) for e in copies)]
        latest = max(ahead or copies, key=lambda copy: copy.stamp.ctime_ns if copy.stamp else 0)
        identical = (copy for copy in copies if copy.versions[-1].sha256 == latest.versions[-1].sha256)
        return min(identical, key=lambda copy: (copy.first_seen_at, copy is not latest))

    def revision_entries(self, path: str) -> list[Entry]:
        """Return every entry that may hold a revision of the file."""
        name = portable_name(path)
        related = self._catalog.in_conversation(conversation_of(path))
        remote_versions = (
            e
            for e in related
            if _REMOTE_VERSION_INFIX in e.path and portable_name(original_of(e.path) or e.path) == name
        )
        return [*self._catalog.copies_at(path), *remote_versions]

    def find_remote_version(self, path: str, label: str) -> str | None:
        name, sync_label = os.path.basename(remote_version_path(path, label)), SYNC_LABELS.get(path, "")
        return next(
            (each.path for each in self.revision_entries(path) if (each.name, each.sync_label) == (name, sync_label)),
            None,
        )

    def as_received_path(self, path: str) -> str | None:
        """Return where the archive keeps the bytes as they were received, if the local file had to be adapted."""
        return self.find_remote_version(path, AS_RECEIVED)

    def sessions_of(self, conversation: str) -> list[Entry]:
        """Return the main transcripts that use a conversation's files, with those on disk first."""
        users = filter(self.is_synced, self._catalog.users_of(conversation))
        return sorted(users, key=lambda main: (not main.on_disk, not main.summary.project, -main.modified_at))

    def _sessions_around(self, path: str, conversation: str, sync_label: str) -> list[Entry]:
        """Like `sessions_of`, but order the copy beside the side file at `path` first, then those with the label."""
        mains = self.sessions_of(conversation)
        if not any(main.sync_label for main in mains):
            return mains
        return sorted(
            mains, key=lambda main: (not _share_project_folder(main.path, path), main.sync_label != sync_label)
        )

    def address_of(self, entry: Entry) -> Address | None:
        """Return the entry's address.

        It is None for a side file that no session claims yet, because its project might be excluded.
        """
        itself = entry if entry.kind is FileKind.TRANSCRIPT else None
        mains = [entry] if entry.is_main else self._sessions_around(entry.path, entry.conversation, entry.sync_label)
        if (main := next(iter(mains), itself)) is None:
            return None
        # A session that names no working directory uses that of the sessions beside it.
        beside_it = (other for shared in main.uses for other in self.sessions_of(shared))
        reference = (
            main if main.summary.project else next((other for other in beside_it if other.summary.project), main)
        )
        project, member = reference.summary.project or "", None
        if is_project_scoped(entry.path):
            reference = next(filter(self._folders.is_in_its_folder, mains), reference)
            project = self._folders.project_of_folder(
                reference, is_strict=self._folders.has_a_folder_elsewhere(reference)
            )
            members = (each for each in mains if each.summary.project == project and not was_restored_elsewhere(each))
            member = next(members, None)
        elif reference is main and (main.sync_label or len(self._catalog.copies_of(main)) > 1):
            project = self._folders.project_of_folder(main, is_strict=bool(main.sync_label))
        aliases = (rebased(project, os.path.realpath(self._expanded(here)), there) for there, here in self._mapped)
        address = Address(
            agent=entry.agent.name,
            name=portable_name(entry.path)[1],
            conversation=entry.conversation,
            folder=self._folders.name_of(main.path),
            project=project,
            home=reference.home or self._scope.home,
            aliases=tuple(filter(None, aliases)),
            is_gone=not entry.on_disk or not (main.on_disk or is_shared(entry.path)),
            session=member.conversation if member else "",
            former_projects=self._renames.former_names(member) if member else (),
            sync_label=entry.sync_label,
        )
        if project != reference.summary.project or reference.checkout is None:
            return address
        if is_project_scoped(entry.path):
            return with_repository(replace(address, is_memory=True), reference.checkout)
        return with_repository(address, reference.checkout, reference.git_branch)

    def bare_address(self, path: str) -> Address:
        """Return the part of an address that the path alone tells, without the project or the home."""
        return Address(*portable_name(path), conversation_of(path), self._folders.name_of(path))

    def address_for(self, target: ForgetTarget) -> Address:
        """Return the address by which a forget names its target. It reveals no path of the project."""
        address = replace(self.bare_address(target.path), conversation=target.conversation)
        if is_unique(target.conversation):
            return address
        pairs = ((os.path.realpath(self._expanded(here)), self._expanded(there)) for there, here in self._mapped)
        folders = (rebased_folder_name(agent_of(target.path), address.folder, here, there) for here, there in pairs)
        address = replace(address, home=self._scope.home, other_folders=tuple(filter(None, folders)))
        agent = agent_of(target.path)
        directory = directory_named_by(agent, address.folder) if agent.projects.spells_project_in_folder else None
        checkout = checkout_of(directory or "")
        return replace(with_repository(address, checkout and checkout.with_root_commit()), main_checkout="")

    def target_of(self, address: Address) -> ForgetTarget:
        """Return the local target of another machine's forget."""
        path = self.path_of(address)
        if not (is_unique(address.conversation) or address.project):
            path = next(self._paths_by_folder(address), path)
        copies = [*filter(None, [self.synced_entry(path)]), *self._catalog.copies_at(path)]
        return ForgetTarget.at(self._catalog, copies[0].path if copies else path)

    def _paths_by_folder(self, address: Address) -> Iterator[str]:
        """Yield the local paths for an address that only its machine-specific folder name identifies."""
        agent = agent_of(self.path_of(address))
        mapped = ((self._expanded(there, address.home), self._expanded(here)) for there, here in self._mapped)
        folders = (
            *(rebased_folder_name(agent, address.folder, there, here) for there, here in mapped),
            *address.other_folders,
            *(
                rebased_folder_name(agent, each, address.home, self._scope.home)
                for each in (*address.other_folders, address.folder)
            ),
            address.folder,
            self._folder_in_clone(agent, address),
        )
        for folder in filter(_is_plain, filter(None, folders)):
            path = self._checked(agent, address.name, self._scope.watched_for(agent), folder)
            if os.path.lexists(path) or self._catalog.at(path) is not None:
                yield path
            yield from (entry.path for entry in self._catalog.entries.values() if path in entry.former_paths)

    def _folder_in_clone(self, agent: Agent, address: Address) -> str | None:
        """Return the project folder that holds the address's file, if exactly one worktree of its repository has it."""
        clones = self._clones.matching(address.checkout) if address.checkout else []
        tops = {top for clone in clones for top in (clone.top, *clone.worktrees())}
        folders = filter(_is_plain, filter(None, (agent.projects.project_folder_for(t + address.inside) for t in tops)))
        watched = self._scope.watched_for(agent)
        used = [each for each in folders if self._catalog.at(self._checked(agent, address.name, watched, each))]
        return used[0] if len(used) == 1 else None

    def key_for(self, address: Address) -> str:
        """Return the key that the sync state has, or would have, for another machine's file."""
        return key_of(self.path_of(address))

    def _mapped_paths(self, project: str, address: Address) -> list[str]:
        pairs = ((self._expanded(there, address.home), self._expanded(here)) for there, here in self._mapped)
        aliases = map(self._expanded, address.aliases if project == address.project else ())
        return _absolute([*(rebased(project, there, here) for there, here in pairs), *aliases])

    def _same_paths(self, project: str, address: Address) -> list[str]:
        return _absolute([rebased(project, address.home, self._scope.home), project])

    def _candidates(self, address: Address) -> list[str]:
        """Return the folders that may be the project's, best first. The last stand in for a missing worktree."""
        project, in_main = address.project, address.main_checkout + address.inside
        found = self._mapped_paths(project, address)
        found += folders_for(address, self._same_paths(project, address), self._clones)
        if address.main_checkout and not address.is_memory:
            found += self._mapped_paths(in_main, address)
            found += folders_for(address, self._same_paths(in_main, address), self._clones)
        return found

    def project_for(self, address: Address) -> str | None:
        candidates: Iterable[str] = self._candidates(address)
        if address.session:
            candidates = self._projects_for_memory(address)
        return next((os.path.realpath(each) for each in candidates if os.path.isdir(each)), None)

    def _projects_for_memory(self, address: Address) -> Iterator[str]:
        """Yield the project's paths, and those that either machine has renamed it from or to, most certain first."""
        present = self._candidates(address)
        former = (replace(address, project=project, aliases=()) for project in address.former_projects)
        paths = [*present, *chain.from_iterable(map(self._candidates, former))]
        known = {*paths, *map(os.path.realpath, paths)}

        def projects_of(mains: Iterable[Entry]) -> Iterator[str]:
            for main in filter(self._folders.is_in_its_folder, mains):
                if not known.isdisjoint((project := main.summary.project or "", *self._renames.former_names(main))):
                    yield project

        references = [main for main in self.sessions_of(address.session) if main.on_disk]
        # If the session is in the project that the path names, or in several, there is no need to look for a rename.
        if not {main.summary.project for main in references} & {*map(os.path.realpath, present)}:
            yield from projects_of(references)
        yield from present
        yield from projects_of(self._renames.moved_sessions(address.agent))
        yield from paths
        yield from (
            main.summary.project or "" for main in references if self._renames.is_restored_to_empty_project(main)
        )

    def path_of(self, address: Address) -> str:
        """Return the local path for an address. Raise unless it is a session's file in the agent's folder."""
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
        """Return whether the project is excluded under any path that it may have here, or by its repository."""
        if not self._scope.has_exclusions:
            return False
        place, checkout = self.project_for(address), address.checkout
        if checkout and self._scope.exclusion.excludes_checkout(checkout, has_place=place is not None):
            return True
        folders = [*self._candidates(address), *filter(None, [place])]
        in_main = address.main_checkout and address.main_checkout + address.inside
        for project in filter(None, (address.project, in_main)):
            folders += [*self._mapped_paths(project, address), *self._same_paths(project, address)]
        agents = [agent for agent in AGENTS if agent.name == address.agent]
        return any(self._scope.excludes_project(agent, folder) for folder in folders for agent in agents)

    def locate(self, address: Address) -> Destination | None:
        """Return the file's local destination, or None if its project is excluded here."""
        agent, project = agent_of(path := self.path_of(address)), self.project_for(address)
        if self.excludes(address):
            return None
        may_place = project is not None
        if not (is_main(path) or is_shared(path)) and (
            mains := self._sessions_around(path, conversation_of(path), address.sync_label)
        ):
            is_in_a_project = agent.projects.project_folder_of(path) is not None
            # If its own copy of the session has not arrived yet, the file goes where that copy will be placed.
            if (
                not is_in_a_project
                or mains[0].sync_label == address.sync_label
                or _share_project_folder(mains[0].path, path)
            ):
                may_place = mains[0].on_disk
                if is_in_a_project:
                    path = self._checked(agent, address.name, *split_place(mains[0].path, self._scope.as_linked))
                    path = route(self._catalog, path, address)
        elif project is not None and address.sync_label and agent.projects.has_project_folder(path):
            may_place = agent.projects.project_folder_for(project) in (None, self._folders.name_of(path))
        may_place = (may_place and not address.is_gone) or bool(built_on(self._catalog, path))
        if self._scope.excludes(path, project or address.project):
            return None
        return Destination(path, project, may_place, address.project)

    def _checked(self, agent: Agent, name: str, watched: str, folder: str) -> str:
        """Build the local path.

        With symlinks resolved, it must be a file that riffd would archive, under exactly the name that was received.
        """
        path = place_in(agent, name, watched, folder)
        is_known = self._scope.contains(path) and self._scope.kind_of(path) is not None and agent_of(path) is agent
        if not is_known or original_of(path) is not None or agent.layout.name_of(path) != name:
            raise RiffdError("its name is not that of a session's file in the agent's folder, so it is refused")
        return path
