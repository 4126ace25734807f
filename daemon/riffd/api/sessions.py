"""Finds sessions, repairs and missing projects, and converts them for results."""

import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

from riffd.api.feature import Divergence, Feature, RemoteClient
from riffd.api.results import ChangeView, MissingProject, Page, SessionCard, SessionView
from riffd.base.app import App
from riffd.base.errors import RiffdError, describe
from riffd.base.files import FileStamp
from riffd.storage.catalog import Catalog
from riffd.storage.copies import Copies
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Journal, Move
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind
from riffd.transcript.summary import Summary
from riffd.transcript.times import format_time, time_at

_CHOICES_LISTED = 50


class SessionPageCard(SessionCard):
    is_outdated: bool
    """The file has changed since it was last read, and no daemon runs."""
    is_repaired: bool
    argument: str


def time_view(seconds: float) -> str:
    return format_time(time_at(seconds))


def _move_view(move: Move, journal: Journal) -> ChangeView:
    """A move's view has the project's folder as its path, and no hashes."""
    reason = f"The project moved from {move.old} to {move.new}."
    return {
        "id": move.id,
        "kind": "undo" if move.undoes else "move",
        "path": move.new,
        "rules": ["move"],
        "at": format_time(move.at),
        "actor": "cli",
        "messages_back": 0,
        "undoes": move.undoes,
        "undone_by": journal.undone.get(move.id),
        "hash_before": "",
        "hash_after": "",
        "operations": [
            {"rule": "move", "line": 1, "reason": reason, "action": "move {} to {}".format(*transfer.files[0])}
            for transfer in move.transfers
        ],
    }


def _with_move_links(view: ChangeView, journal: Journal) -> ChangeView:
    """Show the edits of an undone move as undone, and those of its undo as undos, whatever the journal calls them."""
    from riffd.editing.move_edits import move_edits

    edits, change_id = move_edits(journal), view["id"] or ""
    if change_id in edits.undoes:
        return {**view, "kind": "undo", "undoes": view["undoes"] or edits.undoes[change_id]}
    if change_id in edits.undone_by:
        return {**view, "undone_by": edits.undone_by[change_id]}
    return view


def change_view(change: Change | Move, journal: Journal) -> ChangeView:
    if isinstance(change, Move):
        return _move_view(change, journal)
    view: ChangeView = {
        "id": change.id,
        "kind": change.kind,
        "path": change.path,
        "rules": change.rules,
        "at": format_time(change.at),
        "actor": change.actor,
        "messages_back": change.messages_back,
        "undoes": change.undoes,
        "undone_by": journal.undone.get(change.id),
        "hash_before": change.before.sha256,
        "hash_after": change.after.sha256,
        "operations": change.operations,
    }
    return _with_move_links(view, journal)


@dataclass
class SessionDirectory:
    """Finds the known sessions, and builds their rows for listings."""

    catalog: Catalog
    journal: Journal
    scope: Scope
    copies: Copies
    _app: App

    def __post_init__(self) -> None:
        self._names: tuple[object, Counter[str]] = None, Counter()
        """How many listed sessions have each file name.

        A page needs this for every row, so it is cached for a second.
        """

    def path_of(self, wanted: str, cwd: str) -> str:
        self.refuse_excluded(path := self.path_even_if_excluded(wanted, cwd))
        return path

    def path_even_if_excluded(self, wanted: str, cwd: str) -> str:
        """`export`, `restore` and `forget` use this to reach what was archived before its project was excluded."""
        from riffd.storage.lookup import find_path

        return find_path(self.catalog, self.scope, self.copies, wanted, cwd)

    def refuse_excluded(self, path: str) -> None:
        if self.scope.has_exclusions and (rule := next(self.scope.exclusion.rules_for(path), None)):
            raise RiffdError(
                f"{path} is in an excluded project, by the entry {rule.entry!r} of `exclude`. "
                "Only `riffd export`, `restore`, `forget` and `redact` reach it"
            )

    def listed(self) -> list[Entry]:
        """Return each session once, without the excluded ones."""
        return self.scope.included(self.copies.listed())

    def divergence_of(self, entry: Entry) -> Divergence | None:
        found = (feature.divergence_of(entry) for feature in self.features if entry.is_main)
        return next(filter(None, found), None)

    def own_side(self, path: str) -> str:
        """Return the path of this machine's side, if the session is another machine's side of a divergence."""
        found = self.divergence_of(entry) if (entry := self.catalog.at(path)) else None
        return found.other.path if found and not found.is_own_side and found.other.on_disk else path

    def open_elsewhere(self, entry: Entry) -> RemoteClient | None:
        return next(filter(None, (feature.open_elsewhere(entry) for feature in self.features)), None)

    @cached_property
    def features(self) -> list[Feature]:
        return self._app.extensions(Feature)

    def damaged(self) -> list[Entry]:
        return self.scope.included(entry for entry in self.catalog.entries.values() if entry.issues)

    def entry(self, key: str) -> Entry | None:
        """Return the entry, or None if it is unknown or excluded."""
        entry = self.catalog.entries.get(key)
        return None if entry is None or self.scope.excludes(entry.path) else entry

    def trail(self) -> Iterator[Change | Move]:
        """Return the audit trail, newest first, without the changes that concern only excluded sessions."""
        changes = reversed(self.journal.trail.values())
        return filterfalse(self._is_hidden, changes) if self.scope.has_exclusions else changes

    def change_named(self, wanted: str) -> Change | Move:
        if isinstance(change := self.journal.find(wanted), Change):
            self.refuse_excluded(self._path_now(change))
        return change

    def _path_now(self, change: Change) -> str:
        return entry.path if (entry := self.catalog.entries.get(change.key)) else change.path

    def _is_hidden(self, change: Change | Move) -> bool:
        if isinstance(change, Move):
            return all(self.scope.excludes(each.files[0][1], each.new_project) for each in change.transfers)
        return self.scope.excludes(self._path_now(change))

    def named(self, wanted: str) -> list[Entry]:
        """Return the sessions with this key, id or id prefix. The copies and parts of one session count once."""
        if (entry := self.entry(wanted)) is not None:
            return [entry] if entry.is_session else []
        start = wanted.strip().lower().removesuffix(".jsonl")
        alike = [entry for entry in self.catalog.sessions() if start and entry.session_id.lower().startswith(start)]
        alike = self.scope.included([entry for entry in alike if entry.session_id.lower() == start] or alike)
        folded = {copy.key for entry in alike for copy in self.copies.copies_represented_by(entry)}
        alike = [entry for entry in alike if entry.key not in folded]
        if len({(entry.agent, entry.session_id) for entry in alike}) != 1:
            return alike
        latest = (layout := alike[0].agent.layout).latest_of([entry.path for entry in alike])
        if len(latest) > 1 and set(resumed := list(map(layout.resumed_file_of, latest))) <= set(latest):
            latest = resumed
        return [entry for entry in alike if entry.path in latest]

    def files_named(self, wanted: str) -> list[Entry]:
        """Like `named`, but a key may also be that of a side file."""
        return [entry] if (entry := self.entry(wanted)) and entry.versions else self.named(wanted)

    def choices(self, found: list[Entry]) -> Page:
        """Return the values of the page for a name that matches several sessions, or none."""
        newest = sorted(found, key=lambda entry: entry.recency, reverse=True)[:_CHOICES_LISTED]
        return {"choices": list(map(self.card, newest)), "total": len(found)}

    def placed(self, path: str, summary: Summary) -> Summary:
        """Return the summary with the project that the session is in now."""
        return (self.catalog.at(path) or Entry(key="", path=path, kind=FileKind.TRANSCRIPT)).placed(summary)

    def missing_projects(self, only: str | None = None) -> list[MissingProject]:
        """Projects with a known new location come first.

        This reads the user's folders, so call it off the event loop.
        """
        from riffd.storage.projects import Projects, is_gone

        by_project: dict[str, list[Entry]] = {only: []} if only else {}
        for entry in self.catalog.sessions():
            if (project := entry.summary.project) and (project == only if only else entry.on_disk) and entry.is_main:
                by_project.setdefault(project, []).append(entry)
        gone = {}
        for project in filter(is_gone, sorted(by_project)):
            if (entries := [e for e in by_project[project] if only or self.scope.covers(e.path)]) or only:
                gone[project] = entries
        moved = self._app.get(Projects).new_locations(gone)
        checkouts = {project: self._other_checkout(gone[project]) for project in gone if project not in moved}
        places = moved | {project: place for project, place in checkouts.items() if place}
        return [
            {
                "project": project,
                "sessions": len(gone[project]),
                "moved_to": places.get(project),
                "command": shlex.join(["riffd", "move", project, places[project]]) if project in places else None,
                "is_worktree": project in places and project not in moved,
            }
            for project in sorted(gone, key=lambda project: project not in places)
        ]

    def _other_checkout(self, sessions: list[Entry]) -> str | None:
        """Return the one folder of the same repository in which the sessions of a deleted folder can continue."""
        kinds = {(e.checkout, e.git_branch, e.summary.remote): e for e in sessions if e.repository or e.git_branch}
        if not kinds:
            return None
        from riffd.storage.clones import Clones

        places: list[str] = next(filter(None, map(self._app.get(Clones).places_for, kinds.values())), [])
        return places[0] if len(places) == 1 else None

    def new_place(self, project: str | None) -> str | None:
        return next((each["moved_to"] for each in self.missing_projects(project)), None) if project else None

    def move_command(self, project: str | None) -> str | None:
        return next((each["command"] for each in self.missing_projects(project)), None) if project else None

    def fuller_version(self, entry: Entry | None, messages: int) -> int | None:
        return entry.fuller_version(messages, self.journal.rewritten(entry.key)) if entry else None

    def view(self, entry: Entry) -> SessionView:
        best, client, divergence = entry.best_version, self.open_elsewhere(entry), self.divergence_of(entry)
        return {
            "id": entry.session_id,
            "agent": entry.agent.name,
            "path": entry.path,
            "project": entry.summary.project,
            "title": entry.summary.title,
            "messages": entry.summary.messages or (best.messages if best else 0),
            "modified_at": time_view(entry.modified_at),
            "last_message_at": time_view(entry.active_at),
            "health": entry.health,
            "is_subagent": entry.is_subagent,
            "on_disk": self.catalog.is_on_disk(entry),
            "archive_only": self.catalog.is_archive_only(entry),
            "versions": [
                {"version": v.number, "size": v.size, "messages": v.messages, "saved_at": time_view(v.saved_at)}
                for v in entry.versions
            ],
            "copies": [copy.path for copy in self.copies.copies_represented_by(entry)],
            "open_on": client.host if client and not client.is_silent else None,
            "repository": entry.repository,
            "branch": entry.git_branch,
            "machine": entry.other_machine or self._app.settings.host_name,
            "from_elsewhere": entry.other_machine is not None,
            "diverged_from": divergence.other.session_id if divergence else None,
        }

    def card(self, entry: Entry) -> SessionPageCard:
        main, repairs = self._main_of(entry), len(self.journal.repairs_in_effect(entry.key))
        return {
            **self.view(entry),
            "key": entry.key,
            "issues_open": len(entry.issues),
            "repairs": repairs,
            "command": self._command(entry, main),
            "resume": f"riffd resume {self.argument(main)}" if main and main.held_messages else None,
            "snippets": [],
            "is_repaired": bool(self.journal.cures_in_effect(entry.key)),
            "argument": self.argument(entry),
            "is_outdated": not self.catalog.is_watched and _has_changed(entry),
        }

    def _main_of(self, entry: Entry) -> Entry | None:
        """Return the session that a client can resume. It is None for a subagent whose parent riffd does not have."""
        main = self.catalog.at(entry.owner)
        if not entry.is_subagent:
            return main or entry
        return main if main and main.is_session and main.is_main else None

    def _command(self, entry: Entry, main: Entry | None) -> str:
        """Return the command that restores the transcript, or else resumes its session, or else prints it."""
        if missing := next((each for each in (main, entry) if each and self.catalog.is_archive_only(each)), None):
            return f"riffd restore {'--force ' * os.path.lexists(missing.path)}{self.argument(missing)}"
        if main is None:
            return f"riffd export --format markdown {self.argument(entry)}"
        return main.agent.layout.resume_command(main.path, main.summary.project)

    def argument(self, entry: Entry) -> str:
        """Return the session's argument for a command: its id, or its path if the id is ambiguous or like an option."""
        is_clear = self._times_listed(entry) == 1 and not entry.name.startswith("-")
        return shlex.quote(entry.session_id if is_clear else entry.path)

    def _times_listed(self, entry: Entry) -> int:
        state = (len(self.catalog.entries), self.journal.chain.head, int(time.monotonic()))
        if self._names[0] != state:
            self._names = state, Counter([entry.name for entry in self.copies.listed()])
        return self._names[1][entry.name]

    def with_diff(self, change: Change | Move) -> ChangeView:
        from riffd.editing.diff import unified_diff
        from riffd.editing.editor import replay

        if isinstance(change, Move):
            return {**change_view(change, self.journal), "diff": ""}
        try:
            with replay(self.catalog, change) as result:
                return {**change_view(change, self.journal), "diff": "\n".join(unified_diff(change.path, result))}
        except RiffdError as error:
            return {**change_view(change, self.journal), "diff": None, "diff_error": describe(error)}


def _has_changed(entry: Entry) -> bool:
    with suppress(OSError):
        return entry.stamp != FileStamp.of(os.lstat(entry.path))
    return False


def linked(row: Mapping[str, object], entry: Entry | None) -> Page:
    """Add the fields with which a page links to the row's session. Another machine's session has no page here."""
    if entry is None:
        return {**row, "key": None, "title": None}
    names = {"key": entry.key, "id": entry.session_id, "title": entry.summary.title}
    return {**row, **names, "agent": entry.agent.name, "is_subagent": entry.is_subagent}
